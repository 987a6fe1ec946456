"""In which parameters a property's value is monotone throughout a region."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from parametric.errors import Error
from parametric.language.properties import Property
from parametric.statespace.model import Model
from parametric.statespace.region_syntax import Region
from parametric.support.arrays import Mask
from parametric.support.progress import Progress
from parametric.support.text import list_names
from regions.analysis import Analysis
from regions.boxes import Box, Boxes
from regions.driver import Budget, Stop, Task, drive
from regions.search.narrowing import narrowed
from regions.search.objective import Objective, require_number
from regions.search.optimization import describe_point
from regions.search.trends import Trends

_PRECISION = 1e-9
_MOST_SAMPLED_NUMBERS = 2**21
_SAMPLED_LINES = 64
_NUMBERS_PER_BATCH = 2**14
_LANES = 16
# Lifting alone settles easy cases before solution functions have paid for themselves.
_CHECKS_WITHOUT_FUNCTIONS = 32
# Samples are all there is to go by without derivatives.
_MOST_CHECKS_BY_SAMPLES = 1000


class Trend(StrEnum):
    """`increasing` and `decreasing` are not strict. `neither` is proved too: the value both rises and falls."""

    INCREASING = "increasing"
    DECREASING = "decreasing"
    CONSTANT = "constant"
    NEITHER = "neither"
    UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class Monotonicity(Mapping[str, Trend]):
    """The trend for each parameter. `stopped` explains an `unknown`."""

    trends: dict[str, Trend]
    region: Box
    property_text: str
    stopped: Stop

    def __getitem__(self, name: str) -> Trend:
        return self.trends[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.trends)

    def __len__(self) -> int:
        return len(self.trends)

    def __str__(self) -> str:
        groups = {trend: [name for name in self if self[name] is trend] for trend in Trend}
        reason = "" if self.stopped is Stop.DONE else f" (stopped early: {self.stopped})"
        return "; ".join(f"{trend} in {list_names(names)}" for trend, names in groups.items() if names) + reason

    def __repr__(self) -> str:
        return f"<Monotonicity of {self.property_text:.120}: {self}>"


class _Survey:
    """Splits the boxes that stand in the way of a trend which no two samples have refuted.

    Tables over two directions have falling first and rising second, as `Doubts` has.
    """

    def __init__(self, objective: Objective) -> None:
        self._objective, self._analysis = objective, objective.analysis
        self._trends = None if objective.values is None else Trends(objective.values)
        self._random = np.random.default_rng(0)
        whole = Boxes.whole(self._analysis.region)
        self._seen = np.zeros((2, len(whole.region)), np.bool_)
        # Boxes and their doubts change together, so an interrupt cannot tear them.
        self._open = whole, np.tile(whole.widths > 0, (2, 1, 1))
        self.checks = 0

    def trends(self) -> list[Trend]:
        may_fall, may_rise = self._open[1].any(axis=1) | self._seen
        conditions = [~may_fall & ~may_rise, ~may_fall, ~may_rise, self._seen.all(axis=0)]
        kinds = [Trend.CONSTANT, Trend.INCREASING, Trend.DECREASING, Trend.NEITHER, Trend.UNKNOWN]
        return [kinds[kind] for kind in np.select(conditions, range(4), 4).tolist()]

    def step(self, budget: Budget) -> Stop | None:
        boxes, doubts = self._open
        unknown = np.array([trend is Trend.UNKNOWN for trend in self.trends()], np.bool_)
        blocking = self._unrefuted(doubts) & unknown
        chosen = np.flatnonzero(blocking.any(axis=1) & boxes.splittable.any(axis=1))
        if not len(chosen) or (self.checks >= _MOST_CHECKS_BY_SAMPLES and not self._has_derivatives(boxes[chosen])):
            return Stop.DEPTH
        if (room := budget.boxes - self.checks) < 2:
            return Stop.BOXES
        most = min(self._analysis.batch_size // 2, max(_NUMBERS_PER_BATCH // len(unknown) ** 2, 1), room // 2)
        count = int(min(max(_LANES, self.checks // 2), most))
        chosen = chosen[np.argsort(boxes[chosen].depths(), kind="stable")[:count]]
        parts, inherited = boxes[chosen], doubts[:, chosen]
        if self.checks:
            widths = parts.widths * self._axes(parts)
            parts, inherited = (
                parts.split(np.argmax(widths + parts.splittable, axis=1)),
                np.repeat(inherited, 2, axis=1),
            )
        self._require_valid(parts)
        if self._trends is not None:
            inherited &= np.stack(self._trends.doubts(parts, self.checks >= _CHECKS_WITHOUT_FUNCTIONS))
        self._sample(parts, self._unrefuted(inherited) & unknown)
        kept = np.asarray(self._unrefuted(doubts).any(axis=1))
        kept[chosen] = False
        self._open = Boxes.join([boxes[kept], parts]), np.concatenate([doubts[:, kept], inherited], axis=1)
        self.checks += len(parts)
        return None

    def _unrefuted(self, doubts: Mask) -> Mask:
        """By box and axis, whether there is a doubt that no samples have borne out."""
        return np.asarray((doubts & ~self._seen[:, None]).any(axis=0))

    def _axes(self, boxes: Boxes) -> Mask:
        values = self._objective.values
        return (
            np.ones(boxes.low.shape, np.bool_) if values is None else values.axes | values.domain.unsettled_axes(boxes)
        )

    def _has_derivatives(self, boxes: Boxes) -> bool:
        parts = [] if self._trends is None else self._trends.smooth_parts(boxes[:_LANES].centres())
        return any(not gradients.has_only_signs for _, gradients in parts)

    def _require_valid(self, boxes: Boxes) -> None:
        centres = boxes.centres()
        if len(invalid := centres[self._analysis.domain.validity(centres)[1]]):
            raise Error(
                f"the model is not valid at {describe_point(invalid.exact(0).centre)}; "
                "monotonicity needs a region in which it is valid throughout"
            )

    def _sample(self, boxes: Boxes, wanted: Mask) -> None:
        """Compare the ends and the middle of some lines through the boxes."""
        lines = self._random.permutation(np.argwhere(wanted))
        box, axis = lines[: min(max(_SAMPLED_LINES, wanted.shape[1]), _MOST_SAMPLED_NUMBERS // wanted.shape[1] + 1)].T
        if not len(box):
            return
        boxes, line = boxes[box], np.arange(len(box))
        places = np.tile(self._random.integers(boxes.low, boxes.high, endpoint=True), (3, 1, 1))
        places[0, line, axis], places[2, line, axis] = boxes.low[line, axis], boxes.high[line, axis]
        points = boxes.points(places.reshape(-1, places.shape[2]))
        lower, upper = (self._objective.bound(points, upper=end, precision=_PRECISION) for end in (False, True))
        lower[~self._analysis.domain.validity(points)[0] | self._objective.is_undefined(points)] = np.nan
        upper[np.isnan(lower)] = np.nan
        lower, upper = lower.reshape(3, -1), upper.reshape(3, -1)
        self._seen[0, axis[(lower[:-1] > upper[1:]).any(axis=0)]] = True
        self._seen[1, axis[(upper[:-1] < lower[1:]).any(axis=0)]] = True


def monotonicity(
    model: Model,
    property: str | Property,
    region: Region | None = None,
    *,
    time_limit: float | None = 60.0,
    max_boxes: int | None = 20_000,
) -> Monotonicity:
    """Prove for each parameter how the value changes as it grows, on all of the closed region.

    A limit or Ctrl-C leaves the parameters that are still open `unknown`, with the reason in `.stopped`.
    """
    budget = Budget(time_limit, None, max_boxes)
    given = Analysis(model, property, region)
    require_number(given.property, "can rise or fall")
    region, trends = given.region, [Trend.UNKNOWN] * len(given.region)

    def steps() -> Task:
        nonlocal region, trends
        analysis = narrowed(given)
        region, survey = analysis.region, _Survey(Objective(analysis, analysis.node, 1))
        while Trend.UNKNOWN in (trends := survey.trends()):
            yield survey.checks
            if stop := survey.step(budget):
                return stop
        return Stop.DONE

    stopped = drive(steps(), budget, Progress("Proving monotonicity", unit="boxes"))
    return Monotonicity(dict(zip(region, trends, strict=True)), region, given.property.text, stopped)
