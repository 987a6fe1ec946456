"""One query at many cells: the points are grouped so that each group shares one problem."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from parametric.algebra.table import ONE, ZERO
from parametric.arrays import Floats, Ints, Longs, Mask, distinct_with_places, equal_columns
from parametric.checking.cells import Cells, Exacts
from parametric.checking.intervals import Intervals
from parametric.checking.points import PointSet
from parametric.checking.sharing import shared_bounds, shared_exact
from parametric.language.properties import Query
from parametric.language.syntax import Expression
from parametric.language.traversal import has_operator
from parametric.numeric.points import bounds_at
from parametric.numeric.solver import Solver
from parametric.reduction.intervals import PreparedIntervals, VanishingEdgesError
from parametric.reduction.prepare import prepare
from parametric.reduction.problem import INFINITE, MINUS_INFINITE, Prepared, Problem
from parametric.statespace.model import Model
from parametric.statespace.sparse import StateSpace
from parametric.workers import Workers

# Where a condition holds in the whole model, as a table of states by the given points.
Conditions = Callable[[Expression, Longs], Mask]

# Values at some states of a problem and some points of the batch; the last two axes run over these.
Engine = Callable[[Problem, Ints, Longs], NDArray[Any]]

_KEPT_QUERIES = 8


class _Group(NamedTuple):
    prepared: Prepared
    places: Longs  # Among the points that were asked for.


class Queries:
    """Solves the queries of one model at one batch. A value that is undefined comes as NaN."""

    def __init__(self, model: Model, points: PointSet, conditions: Conditions, workers: Workers) -> None:
        self._workers = workers
        self._model = model
        self._points = points
        self._conditions = conditions
        self._tables: dict[tuple[Expression, bytes], Mask] = {}
        self._prepared: dict[tuple[Query, bool, bytes], Prepared] = {}

    def space(self, query: Query, whole: bool) -> StateSpace:
        """The states that solving the query explores."""
        return next(self._groups(query, whole, np.zeros(1, np.int64))).prepared.space

    def bounds(self, query: Query, cells: Cells, precision: float) -> Intervals:
        def engine(problem: Problem, states: Ints, points: Longs) -> Floats:
            return shared_bounds(self._workers, problem, self._points.take(points), states, precision)

        return Intervals(*self._solve(query, cells, engine, np.dtype((np.float64, 2))))

    def bounds_over_time(self, query: Query, cells: Cells, precision: float, times: Sequence[Fraction]) -> Intervals:
        """Times by cells, in one pass. Each time takes the place of the one time bound of a query on a CTMC."""

        def engine(problem: Problem, states: Ints, points: Longs) -> Floats:
            found = bounds_at(Solver(problem, times=times), self._points.take(points), states, precision)
            return np.stack([found.lower, found.upper]).reshape(2, -1, len(states), len(points))

        return Intervals(*self._solve(query, cells, engine, np.dtype((np.float64, (2, len(times))))))

    def exact(self, query: Query, cells: Cells) -> Exacts:
        def engine(problem: Problem, states: Ints, points: Longs) -> Exacts:
            return shared_exact(self._workers, problem, self._points.take(points), states)

        return self._solve(query, cells, engine, np.dtype(object))

    def qualitative(self, query: Query, cells: Cells) -> Floats:
        """By graph analysis alone: 0 or 1 where the probability is exactly that, and 1/2 elsewhere."""

        def engine(problem: Problem, states: Ints, points: Longs) -> Floats:
            final = problem.final[states]
            return np.select([final == ZERO, final == ONE], [0.0, 1.0], 0.5)[:, None]

        try:
            return self._solve(query, cells, engine, np.dtype(np.float64), qualitative=True)
        except VanishingEdgesError:
            values = self.exact(query, cells)
            return np.select([values == 0, values == 1], [0.0, 1.0], 0.5)

    def _solve(
        self, query: Query, cells: Cells, engine: Engine, kind: np.dtype[Any], qualitative: bool = False
    ) -> NDArray[Any]:
        states, state_place = distinct_with_places(cells.state)
        points, point_place = distinct_with_places(cells.point)
        table = np.empty((*kind.shape, len(states), len(points)), kind.base)
        for prepared, places in self._groups(query, cells.whole, points):
            self._points.require_valid(prepared.space, points[places])
            wanted = states if cells.whole else prepared.space.initial[states]
            reduce = prepared.qualitative if qualitative else prepared.reduce
            for reduction, members in self._points.reductions(reduce, points[places]):
                mapped, columns = reduction.state_map[wanted], places[members]
                rows = np.flatnonzero(mapped < 0)
                constant = np.select([mapped == INFINITE, mapped == MINUS_INFINITE], [math.inf, -math.inf], math.nan)
                table[..., rows[:, None], columns] = constant[rows, None]
                if len(rows := np.flatnonzero(mapped >= 0)):
                    solved, place = distinct_with_places(mapped[rows])
                    values = engine(reduction.problem, solved.astype(np.int32), points[columns])
                    table[..., rows[:, None], columns] = values[..., place, :]
        return table[..., state_place, point_place]

    def _groups(self, query: Query, whole: bool, points: Longs) -> Iterator[_Group]:
        """Points share a prepared query if its nested conditions hold in the same states there."""
        if not len(points):
            return
        nested = {child: self._truths(child, points) for child in query.children if has_operator(child)}
        truths = np.packbits(np.concatenate([np.empty((0, len(points)), bool), *nested.values()]), axis=0)
        for places in equal_columns(truths):
            key = (query, whole, truths[:, places[0]].tobytes())
            if key not in self._prepared:
                if len(self._prepared) == _KEPT_QUERIES:
                    del self._prepared[next(iter(self._prepared))]
                known = {condition: table[:, places[0]].copy() for condition, table in nested.items()}
                self._prepared[key] = self._prepare(query, whole, known, points[places[:1]])
            yield _Group(self._prepared[key], places)

    def _truths(self, condition: Expression, points: Longs) -> Mask:
        key = (condition, points.tobytes())
        if key not in self._tables:
            self._tables[key] = self._conditions(condition, points)
        return self._tables[key]

    def _prepare(self, query: Query, whole: bool, known: dict[Expression, Mask], point: Longs) -> Prepared:
        def decide(space: StateSpace, condition: Expression) -> Mask:
            return known[condition] if condition in known else self._truths(condition, point)[:, 0]

        if self._model.definition.signature.has_intervals:
            return PreparedIntervals(self._model, query, decide, whole)
        repays_lumping = len(self._points.points) > 1 or query.footprint(self._model.kind).is_bounded
        return prepare(
            self._model, query, decide=decide, all_states=whole, lump=repays_lumping, ceiling=self._points.ceiling
        )
