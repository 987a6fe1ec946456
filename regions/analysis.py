"""One property of one model over one region: the validity, value bounds and verdicts of batches of boxes."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from parametric.arrays import Floats, Mask
from parametric.errors import Error
from parametric.language.properties import Property, Query
from parametric.language.syntax import Expression, Type
from parametric.statespace.model import Model
from parametric.statespace.sides import Region
from regions.bounds.domain import Domain
from regions.bounds.formulas import Batch, Formulas, as_comparison
from regions.bounds.queries import Queries, nested_conditions
from regions.bounds.thresholds import relative
from regions.bounds.values import ValueBounds
from regions.boxes import Boxes
from regions.reading import read_region, require_default_region

_WORK_PER_BATCH = 2**26
_MOST_BOXES_PER_BATCH = 8192


class Verdict(StrEnum):
    SAFE = "safe"
    UNSAFE = "unsafe"
    INVALID = "invalid"
    UNKNOWN = "unknown"
    MIXED = "mixed"

    @property
    def code(self) -> int:
        """What stands for the verdict in arrays."""
        return list(Verdict).index(self)


@dataclass(frozen=True, eq=False)
class Judgement:
    """For each box: the code of its verdict, bounds on the compared value, and advice for each side."""

    verdict: NDArray[np.int8]
    lower: Floats
    upper: Floats
    scores: Floats  # How much splitting would help; 0 if not at all.
    rising: Mask  # Whether the value seems to grow.


class Analysis:
    """Nothing but the property and the region can be read before `explore`. It is not to be shared between threads."""

    def __init__(self, model: Model, property: str | Property, region: Region | None) -> None:
        if not isinstance(model, Model):
            raise Error(f"expected a model from parametric.load or parametric.parse; got {model!r:.60}")
        self.model = model
        self.property = model.resolve(property)
        self.region = read_region(region, model.parameters)
        self._is_default = region is None
        self.is_explored = False

    def explore(self) -> Self:
        if not self.is_explored:
            self.queries = Queries(self.model, self.property.expression, self.region)
            self.spaces = self.queries.spaces
            if self._is_default:
                require_default_region(self.model, self.spaces, self.property.expression)
            self.constraints = list(dict.fromkeys(each for space in self.spaces for each in space.constraints))
            self.domain = Domain(self.constraints, self.model.functions, self.region)
            self.formulas = Formulas(self.queries, self.domain)
            self.is_explored = True
        return self

    @property
    def batch_size(self) -> int:
        """How many boxes make a fraction of a second's work."""
        fitting = _WORK_PER_BATCH // max(self.queries.work, 256 * len(self.region), 1)
        return min(max(fitting // 32 * 32, 32), _MOST_BOXES_PER_BATCH)

    def values(self) -> ValueBounds | None:
        """The bounds, reductions included, for the initial states of a property that is one query without nesting."""
        query = self.compared
        if isinstance(query, Query) and not nested_conditions(query):
            return self.queries.values(query, self.queries.initial, {})
        return None

    @property
    def compared(self) -> Expression | None:
        """The number that the property is, or that it compares."""
        expression = self.property.expression
        if expression.type is not Type.BOOL:
            return expression
        comparison = as_comparison(expression)
        return comparison[0] if comparison else None

    def bound(self, boxes: Boxes, *, upper: bool) -> Floats:
        """By initial state and box, a bound on the `compared` number at every valid point."""
        if self.compared is None:
            raise Error(f"'{self.property}' has no single value; give a query such as P=? [F ...]")
        return self.formulas.bound(self.compared, self.queries.initial, Batch.of(boxes), (upper,))[upper]

    def judge(self, boxes: Boxes) -> Judgement:
        """A property holds at a point if it holds in every initial state."""
        return self._judge(Batch.of(boxes))

    def guess(self, boxes: Boxes) -> Judgement:
        """No proof: by samples alone, which boxes `judge` has a chance to decide, and how to split the others."""
        return self._judge(replace(Batch.of(boxes), guessing=True))

    def _judge(self, batch: Batch) -> Judgement:
        boxes, initial = batch.boxes, self.queries.initial
        valid, invalid = self.domain.validity(boxes)
        holds, fails = self.formulas.truth(self.property.expression, initial, batch[valid]).for_all()
        verdict = np.where(invalid, Verdict.INVALID.code, Verdict.UNKNOWN.code).astype(np.int8)
        verdict[valid] = np.select([holds[0], fails[0]], [Verdict.SAFE.code, Verdict.UNSAFE.code], Verdict.UNKNOWN.code)
        if (partly := ~valid & ~invalid).any():
            batch.scores[partly] = relative(boxes.widths[partly] * self.domain.unsettled_axes(boxes[partly]))
        unbounded = np.full(len(boxes), -np.inf), np.full(len(boxes), np.inf)
        lower, upper = unbounded if self.compared is None else batch.bounds.get((self.compared, initial), unbounded)
        return Judgement(verdict, lower, upper, batch.scores, batch.rising)


def require_condition(property: Property) -> None:
    if property.expression.type is not Type.BOOL:
        raise Error(
            f"'{property}' is a number, and a region needs a bound to be safe or not: write it like P<=0.5 [F ...]",
            property.expression.position,
        )
