"""One property of one model over one region: the validity, value bounds and verdicts of batches of boxes."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from parametric.algebra.bounds import Bounds
from parametric.errors import Error
from parametric.evaluation.evaluator import Cells, number, truth
from parametric.language.core import Compare, NormalForm, as_comparison, nested_conditions
from parametric.language.properties import Property, Query
from parametric.language.syntax import Expression, Type
from parametric.statespace.model import Model
from parametric.statespace.region_syntax import Region
from parametric.support.arrays import Floats, Mask
from regions.bounds.box_queries import BoxQueries
from regions.bounds.domain import Domain
from regions.bounds.over_boxes import OverBoxes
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
            self.queries = BoxQueries(self.model, self.property.expression, self.region)
            self.spaces = self.queries.spaces
            if self._is_default:
                require_default_region(self.model, self.spaces, self.property.expression)
            self.constraints, self.initial = self.queries.constraints, self.queries.states(whole=False)
            self.domain = Domain(self.constraints, self.model.functions, self.region)
            self.is_explored = True
        return self

    @property
    def node(self) -> NormalForm:
        return self.queries.normal[self.property.expression]

    @property
    def batch_size(self) -> int:
        """How many boxes make a fraction of a second's work."""
        fitting = _WORK_PER_BATCH // max(self.queries.work, 256 * len(self.region), 1)
        return min(max(fitting // 32 * 32, 32), _MOST_BOXES_PER_BATCH)

    def values(self) -> ValueBounds | None:
        """The bounds, reductions included, for the initial states of a property that is one query without nesting."""
        query = self.compared
        if isinstance(query, Query) and not nested_conditions(query):
            return self.queries.values(query, self.initial, {})
        return None

    @property
    def compared(self) -> Expression | None:
        """The number that the property is, or that it compares."""
        expression = self.property.expression
        if expression.type is not Type.BOOL:
            return expression
        comparison = as_comparison(expression)
        return comparison[0] if comparison else None

    def bound(self, node: NormalForm, boxes: Boxes, *, upper: bool) -> Floats:
        """By initial state and box, a bound on a number at every valid point at which it is defined."""
        how = OverBoxes(self.queries, self.domain, boxes, (upper,))
        found = number(node, Cells.of(self.initial, np.ones(len(boxes), np.bool_)), how)[upper]
        is_lost = how.doubt & (boxes.widths == 0).all(axis=1)
        return np.where(is_lost, np.inf if upper else -np.inf, found)

    def judge(self, boxes: Boxes) -> Judgement:
        """A property holds at a point if it holds in every initial state."""
        valid, invalid = self.domain.validity(boxes)
        how, node = OverBoxes(self.queries, self.domain, boxes), self.node
        holds, fails = truth(node, Cells.of(self.initial, valid), how)
        is_open = ~valid | how.doubt
        cases = [invalid, is_open, holds.all(axis=0), fails.any(axis=0)]
        verdicts = [each.code for each in (Verdict.INVALID, Verdict.UNKNOWN, Verdict.SAFE, Verdict.UNSAFE)]
        if (partly := ~valid & ~invalid).any():
            how.scores[partly] = relative(boxes.widths[partly] * self.domain.unsettled_axes(boxes[partly]))
        bounds = Bounds.unknown(len(boxes))
        if isinstance(node, Compare) and node in how.compared:
            bounds.put(~is_open, how.compared[node].take(~is_open))
        return Judgement(
            np.select(cases, verdicts, Verdict.UNKNOWN.code).astype(np.int8), *bounds, how.scores, how.rising
        )


def require_condition(property: Property) -> None:
    if property.expression.type is not Type.BOOL:
        raise Error(
            f"'{property}' is a number, and a region needs a bound to be safe or not: write it like P<=0.5 [F ...]",
            property.expression.position,
        )
