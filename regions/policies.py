"""Policy maps: a region cut into boxes on each of which one policy of an MDP is proved optimal."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from parametric.algebra.numbers import Number
from parametric.algebra.rational import RationalFunction
from parametric.checking.policy import Policy
from parametric.language.properties import Property
from parametric.statespace.model import Model
from parametric.statespace.region_syntax import Region
from parametric.support.showing import show
from regions.boxes import Boxes
from regions.optimality import Optimality, PolicyLeaves
from regions.refinement import Classification, Goal, Refinement
from regions.region_maps import BoxList, Limits, RegionMap, read_budget, read_coverage
from regions.results import Budget, Stop

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BOXES_PER_BATCH = 2048  # A box takes only signs of known functions, so the size of the model does not come in.


@dataclass(frozen=True, eq=False)
class PolicyRegion:
    """At every point of the boxes, `policy` is optimal from the initial state and `value` is the optimum."""

    policy: Policy | None  # None where steps are the only bound.
    value: RationalFunction | float  # A float is an infinity.
    boxes: BoxList

    def __repr__(self) -> str:
        return f"<PolicyRegion: {self.value!s:.120} on {self.boxes.share:.2%} of the region>"


class Pieces(RegionMap[PolicyLeaves]):
    """Where each policy is optimal."""

    def __init__(self, optimality: Optimality) -> None:
        start = Refinement((), PolicyLeaves.unknown(Boxes.whole(optimality.region)))
        super().__init__(optimality.property_text, start, Stop.DONE, [])
        self._optimality, self._lock = optimality, threading.Lock()

    @property
    def parts(self) -> list[PolicyRegion]:
        """One for each policy, the largest first."""
        return self._parts(self.leaves)

    def at(self, point: Mapping[str, Number] | None = None, /, **values: Number) -> PolicyRegion | None:
        """A part that holds the point, or None if the point is invalid or undecided."""
        return next(iter(self._parts(self._around(point, values))), None)

    def _parts(self, among: PolicyLeaves) -> list[PolicyRegion]:
        leaves = self.leaves
        parts = [
            PolicyRegion(*answer, BoxList(leaves[leaves.answer == number]))
            for number, answer in enumerate(self._optimality.answers)
            if number in among.answer
        ]
        return sorted(parts, key=lambda part: -part.boxes.share)

    def refine(self, coverage: Number = 0.99, **limits: Unpack[Limits]) -> Self:
        """Go on, in place, until `coverage` or a limit is reached. The limits are those of `pieces`."""
        return self._refine("Mapping policies", Goal(read_coverage(coverage)), read_budget(limits), self._lock)

    def _task(self, goal: Goal, budget: Budget) -> Classification[PolicyLeaves]:
        judge = partial(self._optimality.judge, budget=budget)
        return Classification(self._refinement, goal, judge, lambda: _BOXES_PER_BATCH)

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw the policy map. Options: `fix`, `log`, `outlines`, `title` and `legend`."""
        return show("regions.plots.policy_maps.plot_pieces", self, ax, **options)

    def _repr_html_(self) -> str:
        return show("regions.plots.summaries.pieces_html", self)

    def _summary(self) -> str:
        count = len(self.parts)
        return f"{count:,} polic{'y' if count == 1 else 'ies'}, {self.coverage:.2%} decided"


def pieces(
    model: Model,
    property: str | Property,
    region: Region | None = None,
    coverage: Number = 0.95,
    **limits: Unpack[Limits],
) -> Pieces:
    """Cut a region into boxes until a share `coverage` of it has a proved optimal policy or is invalid.

    `time_limit` (600 seconds), `max_depth`, `max_boxes` or Ctrl-C end the call early, with what is proved so far and
    the reason in `.stopped`.
    """
    return Pieces(Optimality(model, property, region)).refine(coverage, **limits)
