"""By how much a property fails at a place, as a loss for descent. It is negative where the property seems to hold."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from parametric.algebra.numbers import enclose
from parametric.language.core import And, Calculation, Compare, NormalForm, Not
from parametric.language.syntax import Op, Type
from parametric.support.arrays import Floats, Mask
from regions.analysis import Analysis
from regions.boxes import Boxes
from regions.search.descent import Compressed, Cost, ScaledRegion
from regions.search.objective import FINE_PRECISION, Objective

_SIGN_OF_COST = {Op.LESS: 1, Op.AT_MOST: 1, Op.GREATER: -1, Op.AT_LEAST: -1}
# How sharply a conjunction's loss follows its worst part.
_SHARPNESS = 50.0
_MOST_NESTING = 16  # Bounds the recursion; deeper parts are left to refinement.


class Comparison:
    """A condition that holds only where the objective's cost is at most `cutoff`."""

    def __init__(self, objective: Objective, scaled: ScaledRegion, bound: Fraction) -> None:
        self.objective = objective
        self.cutoff = enclose(objective.sign * bound)[1]
        self._cost = Compressed(Cost(objective, scaled), self.cutoff)

    def __call__(self, place: Floats) -> tuple[float, Floats]:
        value, gradient = self._cost(place)
        return value - self._cost.image(self.cutoff), gradient

    def may_hold(self, boxes: Boxes) -> Mask:
        """False only where it is proved to fail at every valid point."""
        return self.objective.bound(boxes, upper=False, precision=FINE_PRECISION) <= self.cutoff


@dataclass(frozen=True)
class Junction:
    """All of the parts, or any of them."""

    parts: list["Comparison | Junction"]
    needs_all: bool

    def __call__(self, place: Floats) -> tuple[float, Floats]:
        losses = [part(place) for part in self.parts]
        values = np.array([math.inf if math.isnan(value) else value for value, _ in losses])
        chosen = int(values.argmax() if self.needs_all else values.argmin())
        if not self.needs_all or not math.isfinite(values[chosen]):
            return losses[chosen]
        # The maximum has a kink just where the feasible points are, so it is smoothed from above.
        weights = np.exp(_SHARPNESS * (values - values[chosen]))
        gradient = weights @ np.nan_to_num([gradient for _, gradient in losses]) / weights.sum()
        return values[chosen] + math.log(weights.sum()) / _SHARPNESS, gradient

    def may_hold(self, boxes: Boxes) -> Mask:
        parts = [part.may_hold(boxes) for part in self.parts]
        return np.asarray(np.all(parts, axis=0) if self.needs_all else np.any(parts, axis=0))


def shortfall_of(analysis: Analysis, scaled: ScaledRegion) -> Comparison | Junction | None:
    """What the property implies about numbers; None if it says nothing that has a slope."""

    def build(node: NormalForm, holds: bool, depth: int) -> Comparison | Junction | None:
        if isinstance(node, Not):
            return build(node.operand, not holds, depth)
        if isinstance(node, Compare) and node.relation in _SIGN_OF_COST:
            negated = Calculation(Op.NEGATE, (node.right,), Type.REAL, None)
            left = Calculation(Op.ADD, (node.left, negated), Type.REAL, None) if node.threshold is None else node.left
            objective = Objective(analysis, left, _SIGN_OF_COST[node.relation] * (1 if holds else -1))
            return Comparison(objective, scaled, node.threshold or Fraction(0))
        # Several initial states may each satisfy another part.
        if not isinstance(node, And) or depth > _MOST_NESTING or (not holds and len(analysis.initial) > 1):
            return None
        parts = [build(operand, holds, depth + 1) for operand in node.operands]
        known = [part for part in parts if part is not None]
        if not known or (not holds and len(known) < len(parts)):
            return None
        return known[0] if len(known) == 1 else Junction(known, holds)

    return build(analysis.node, True, 0)
