"""The queries of one property over one region: each is prepared once, or once for each meaning of its nested parts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from parametric.arrays import Floats, Ints, Mask
from parametric.checking.filters import narrow
from parametric.errors import Error, UnsupportedError
from parametric.language.properties import Filter, Probability, Query
from parametric.language.syntax import TRUE, Expression, Label, Type
from parametric.language.traversal import has_operator
from parametric.reduction.prepare import prepare
from parametric.reduction.problem import Prepared
from parametric.statespace.model import Model
from parametric.statespace.sparse import StateSpace
from regions.bounds.hulls import FunctionRanges
from regions.bounds.lifting import Lifting, Runner
from regions.bounds.thresholds import ThresholdTest
from regions.bounds.values import ValueBounds
from regions.boxes import Box, Boxes

INITIAL = Label(Type.BOOL, "init")
_KEPT = 256

# Where each nested condition of a query holds, in the whole model.
Meaning = Mapping[Expression, Mask]


@dataclass(frozen=True)
class Site:
    """Some states: numbers in the whole model if `whole`, and otherwise places among the initial states."""

    whole: bool
    packed: bytes

    @staticmethod
    def of(whole: bool, states: np.ndarray) -> "Site":
        return Site(whole, states.astype(np.int32).tobytes())

    @property
    def states(self) -> Ints:
        return np.frombuffer(self.packed, np.int32).copy()

    def __len__(self) -> int:
        return len(self.packed) // 4

    def within(self, space: StateSpace) -> Ints:
        return self.states if self.whole else space.initial[self.states]


def nested_conditions(query: Query) -> list[Expression]:
    return [child for child in query.children if has_operator(child)]


def needs_whole_model(filter: Filter) -> bool:
    return filter.states != INITIAL


class Queries:
    """Caches what is prepared. `run` does the heavy work of every bound, and may be replaced at any time."""

    def __init__(self, model: Model, expression: Expression, region: Box, *, limited: bool = True) -> None:
        """Unless `limited`, bounds on steps and time do not shorten the exploration."""
        self._limited = limited
        self.model = model
        self.region = region
        self.run: Runner = Lifting.bound
        self._prepared: dict[object, Prepared] = {}
        self._values: dict[object, ValueBounds] = {}
        self._tests: dict[object, ThresholdTest] = {}
        self._selected: dict[Filter, Site] = {}
        self._spaces = list(self._explored(expression, False))
        self.spaces = [space for _, space in self._spaces] or [model.explore(TRUE)]
        self.initial = Site.of(False, np.arange(len(self.spaces[0].initial)))

    @property
    def work(self) -> int:
        return max((values.work for values in self._values.values()), default=0)

    def _explored(self, expression: Expression, whole: bool) -> Iterator[tuple[Expression, StateSpace]]:
        """What evaluating the expression explores. The model must be valid in all of it."""
        if isinstance(expression, Query):
            nested = nested_conditions(expression)
            nowhere = {child: np.zeros(self.model.num_states, np.bool_) for child in nested}
            yield expression, self._prepare(expression, whole, nowhere).space
            for child in nested:
                yield from self._explored(child, True)
            return
        if isinstance(expression, Filter) and needs_whole_model(expression):
            whole = True
            yield expression, self.model.explore()
        for child in expression.children:
            yield from self._explored(child, whole)

    def spaces_of(self, query: Query) -> list[StateSpace]:
        return [space for owner, space in self._spaces if owner == query]

    def space(self, site: Site) -> StateSpace:
        return self.model.explore() if site.whole else self.spaces[0]

    def select(self, filter: Filter) -> Site:
        """The states that a filter combines."""
        if filter not in self._selected:
            if filter.states.is_parametric or has_operator(filter.states):
                raise unsupported(filter, "a filter whose states depend on the parameters, except forall and exists")
            site = self.initial
            if needs_whole_model(filter):
                site = Site.of(True, np.flatnonzero(self.model.explore().values.satisfying(filter.states)))
            space = self.space(site)
            self._selected[filter] = Site.of(site.whole, site.states[narrow(filter, site.within(space), space)])
        return self._selected[filter]

    def values(self, query: Query, site: Site, meaning: Meaning, qualitative: bool = False) -> ValueBounds:
        key = (query, site, _key(meaning), qualitative)
        if key not in self._values:
            prepared = self._prepare(query, site.whole, meaning)
            _make_room(self._values)
            self._values[key] = ValueBounds(
                prepared,
                site.within(prepared.space),
                self.region,
                qualitative=qualitative,
                run=lambda lifting, boxes, request: self.run(lifting, boxes, request),
            )
        return self._values[key]

    def test(self, query: Query, site: Site, meaning: Meaning, threshold: Fraction, allowed: int) -> ThresholdTest:
        key = (query, site, _key(meaning), threshold, allowed)
        if key not in self._tests:
            values = self.values(query, site, meaning, is_qualitative(query, threshold))
            _make_room(self._tests)
            self._tests[key] = ThresholdTest(values, threshold, allowed)
        return self._tests[key]

    def _prepare(self, query: Query, whole: bool, meaning: Meaning) -> Prepared:
        key = (query, whole, _key(meaning))
        if key not in self._prepared:
            _make_room(self._prepared)
            self._prepared[key] = prepare(
                self.model,
                query,
                decide=lambda space, condition: meaning[condition],
                all_states=whole,
                ceiling=self._ceiling,
                limited=self._limited,
            )
        return self._prepared[key]

    def _ceiling(self, functions: Ints) -> Floats:
        if self.model.functions.has_pieces:
            return np.full(len(functions), np.inf)
        ranges = FunctionRanges(self.model.functions, functions, self.region)
        return ranges.bound(Boxes.whole(self.region), upper=True)[:, 0]


def is_qualitative(query: Query, threshold: Fraction) -> bool:
    return isinstance(query, Probability) and not 0 < threshold < 1


def unsupported(expression: Expression, what: str = "") -> Error:
    if not what:
        what = f"filter({expression.operation}, ...)" if isinstance(expression, Filter) else "a quantile or remainder"
    return UnsupportedError(f"{what} cannot be bounded over a region; use check at single points", expression.position)


def _key(meaning: Meaning) -> bytes:
    return b"".join(np.packbits(mask).tobytes() for mask in meaning.values())


def _make_room(cache: dict[object, ValueBounds] | dict[object, ThresholdTest] | dict[object, Prepared]) -> None:
    if len(cache) >= _KEPT:
        del cache[next(iter(cache))]
