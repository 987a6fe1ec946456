"""What is kept for the queries of one property over one region."""

import logging
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from parametric.evaluation.queries import NestedTruths, PreparedQueries, States, truths_key
from parametric.language.properties import Query
from parametric.language.syntax import Expression
from parametric.statespace.model import Model
from parametric.support.arrays import Floats, Ints
from regions.bounds.hulls import FunctionRanges
from regions.bounds.values import ValueBounds
from regions.boxes import Box, Boxes

_log = logging.getLogger("regions")

# Nested conditions can hold in very many sets of states, and each takes a reduction of its own.
_KEPT = 256
Kept = TypeVar("Kept")


class BoxQueries(PreparedQueries):
    def __init__(self, model: Model, expression: Expression, region: Box, *, limited: bool = True) -> None:
        super().__init__(model, expression, ceiling=self._greatest, limited=limited)
        self.region = region
        self._values: dict[Hashable, ValueBounds] = {}
        self._others: dict[Hashable, Any] = {}

    def _greatest(self, functions: Ints) -> Floats:
        if self.model.functions.has_pieces:
            return np.full(len(functions), np.inf)
        ranges = FunctionRanges(self.model.functions, functions, self.region)
        return ranges.bound(Boxes.whole(self.region), upper=True)[:, 0]

    @property
    def work(self) -> int:
        return max((values.work for values in self._values.values()), default=0)

    def values(self, query: Query, states: States, nested: NestedTruths, qualitative: bool = False) -> ValueBounds:
        def make() -> ValueBounds:
            prepared = self.prepared(query, states.whole, nested)
            _log.debug("lifting over %d states", prepared.space.rows.num_states)
            return ValueBounds(prepared, states.within(prepared.space), self.region, qualitative=qualitative)

        return _kept(self._values, (query, states, truths_key(nested), qualitative), make)

    def kept(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        found: Kept = _kept(self._others, key, make)
        return found


def _kept(cache: dict[Hashable, Kept], key: Hashable, make: Callable[[], Kept]) -> Kept:
    if key not in cache:
        if len(cache) >= _KEPT:
            del cache[next(iter(cache))]
        cache[key] = make()
    return cache[key]
