"""Policy maps: a region cut into boxes on each of which one policy of an MDP is proved optimal."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from parametric.algebra.numbers import Number, enclose
from parametric.algebra.rational import RationalFunction
from parametric.checking.policy import Policy
from parametric.errors import Error
from parametric.language.properties import Property
from parametric.statespace.model import Model
from parametric.statespace.points import read_point
from parametric.statespace.region_syntax import Region
from parametric.support.calls import check_cancelled
from parametric.support.progress import Progress
from parametric.support.showing import show
from regions.analysis import Verdict
from regions.driver import DEFAULT_SECONDS, Budget, Stop, Task, drive
from regions.optimality import Optimality
from regions.partitioning import BoxList, read_coverage
from regions.refinement import Goal, Leaves, Refinement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BOXES_PER_BATCH = 2048


@dataclass(frozen=True, eq=False)
class PolicyRegion:
    """At every point of the boxes, `policy` is optimal from the initial state and `value` is the optimum."""

    policy: Policy | None  # None where being optimal takes memory.
    value: RationalFunction | float  # A float is an infinity.
    boxes: BoxList

    def __repr__(self) -> str:
        return f"<PolicyRegion: {self.value!s:.120} on {self.boxes.share:.2%} of the region>"


class Pieces:
    """Where each policy is optimal. `stopped` says why the last refinement ended."""

    def __init__(self, optimality: Optimality) -> None:
        self._optimality = optimality
        self._refinement = Refinement.start(optimality.region)
        self._lock = threading.Lock()
        self.property_text = optimality.property_text
        self.region = optimality.region
        self.stopped = Stop.DONE

    @property
    def coverage(self) -> float:
        """The share of the region's volume that has a policy or is invalid, rounded down."""
        return enclose(self._refinement.coverage)[0]

    @property
    def parts(self) -> list[PolicyRegion]:
        """One for each policy, the largest first."""
        leaves = self._refinement.leaves()
        leaves = leaves[leaves.verdict == Verdict.SAFE.code]
        parts = [
            PolicyRegion(*answer, BoxList(Leaves.unknown(boxes)))
            for number, answer in enumerate(self._optimality.answers)
            if len(boxes := leaves.boxes[leaves.lower == number])
        ]
        return sorted(parts, key=lambda part: -part.boxes.share)

    def _boxes(self, verdict: Verdict) -> BoxList:
        leaves = self._refinement.leaves()
        return BoxList(leaves[leaves.verdict == verdict.code])

    @property
    def invalid(self) -> BoxList:
        return self._boxes(Verdict.INVALID)

    @property
    def unknown(self) -> BoxList:
        return self._boxes(Verdict.UNKNOWN)

    def at(self, point: Mapping[str, Number] | None = None, /, **values: Number) -> PolicyRegion | None:
        """A part that holds the point, or None if the point is invalid or undecided."""
        numbers = read_point(self.region.names, values if point is None else point)
        if not all(low <= number <= high for number, (low, high) in zip(numbers, self.region.sides, strict=True)):
            raise Error(f"the point lies outside the map's region, {self.region!s:.200}")
        return next((part for part in self.parts if part.boxes.boxes.containing(numbers).any()), None)

    def refine(
        self,
        coverage: Number = 0.99,
        *,
        time_limit: float | None = DEFAULT_SECONDS,
        max_depth: int | None = None,
        max_boxes: int | None = None,
    ) -> Self:
        """Go on, in place, until `coverage` or a limit is reached. Ctrl-C keeps the work done."""
        return self._refine(Goal(read_coverage(coverage)), Budget(time_limit, max_depth, max_boxes))

    def _refine(self, goal: Goal, budget: Budget) -> Self:
        progress = Progress("Mapping policies", 100 * float(goal.coverage), "%")
        self.stopped = drive(self._steps(goal, budget), budget, progress)
        return self

    def _steps(self, goal: Goal, budget: Budget) -> Task:
        judge = partial(self._optimality.judge, budget=budget)
        with self._lock:
            while not self._refinement.meets(goal):
                yield 100 * float(min(self._refinement.coverage, goal.coverage))
                if isinstance(step := self._refinement.step(judge, goal, budget, _BOXES_PER_BATCH), Stop):
                    return step
                check_cancelled()
                self._refinement = step
        return Stop.DONE

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the policy map. Options: `fix`, `log`, `outlines`, `title` and `legend`."""
        return show("regions.plots.policy_maps.plot_pieces", self, ax, **options)

    def _repr_html_(self) -> str:
        return show("regions.plots.summaries.pieces_html", self)

    def __repr__(self) -> str:
        count = len(self.parts)
        reason = "" if self.stopped is Stop.DONE else f"; stopped early: {self.stopped}"
        policies = f"{count:,} polic{'y' if count == 1 else 'ies'}"
        return f"<Pieces for {self.property_text:.120}: {policies}, {self.coverage:.2%} decided{reason}>"


def pieces(
    model: Model,
    property: str | Property,
    region: Region | None = None,
    coverage: Number = 0.95,
    *,
    time_limit: float | None = DEFAULT_SECONDS,
    max_depth: int | None = None,
    max_boxes: int | None = None,
) -> Pieces:
    """Cut a region into boxes until a share `coverage` of it has a proved optimal policy or is invalid.

    A limit or Ctrl-C ends the call early, with what is proved so far and the reason in `.stopped`.
    """
    goal, budget = Goal(read_coverage(coverage)), Budget(time_limit, max_depth, max_boxes)
    return Pieces(Optimality(model, property, region))._refine(goal, budget)
