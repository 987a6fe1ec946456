"""Quantiles: the bound at which a threshold turns, among the multiples of the costs' greatest common divisor.

The probability is monotone in the bound. Its limit is compared with the threshold first, so that the search is
started only where it is sure to end.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Protocol

import numpy as np

from parametric.algebra.numbers import to_fraction
from parametric.algebra.table import ZERO
from parametric.errors import Error, UnsupportedError
from parametric.evaluation.evaluator import Cells
from parametric.evaluation.exact import Exacts
from parametric.evaluation.point_sets import PointSet
from parametric.evaluation.queries import PreparedQueries
from parametric.graph.ends import end_components
from parametric.graph.graph import Graph, keep_edges
from parametric.language.evaluation import RELATIONS
from parametric.language.properties import Direction, Probability, Quantile, Threshold, Until, Window
from parametric.language.syntax import FALSE, TRUE, Expression, Literal, Op, RewardStructure, Type
from parametric.language.traversal import disjunction, footprint_of, negate
from parametric.reduction.queries.costs import edge_costs
from parametric.statespace.model import Model
from parametric.statespace.points import signs_at
from parametric.statespace.sparse import Rewards
from parametric.support.arrays import Longs, Mask, distinct, distinct_with_places


class Decider(Protocol):
    """The interpretation at points."""

    queries: PreparedQueries
    points: PointSet

    def __init__(self, queries: PreparedQueries, points: PointSet) -> None: ...

    def decide(self, condition: Expression, cells: Cells) -> Mask: ...


_NEVER = 2**61  # Beyond any horizon, with room left for sums in 64 bits.
_PUMPING = RewardStructure("<pumping>")


def quantile_values(evaluator: Decider, quantile: Quantile, cells: Cells) -> Exacts:
    """The least bound at which the threshold holds, or the greatest; infinite if there is none."""
    query = quantile.threshold.query
    if not isinstance(query, Probability) or not isinstance(query.path, Until) or query.condition is not None:
        raise UnsupportedError("a quantile of a conditional probability is not supported", quantile.position)
    search = _Search(evaluator, quantile, query, query.path)
    turns = search.turning_points(cells)
    ends = {_NEVER: math.inf} if search.holds_finally else {0: -math.inf, _NEVER: math.inf}
    values = [ends.get(turn, (turn - (not search.holds_finally)) * search.unit) for turn in turns.ravel().tolist()]
    return np.array(values, object).reshape(cells.shape)


class _Search:
    def __init__(self, evaluator: Decider, quantile: Quantile, query: Probability, path: Until) -> None:
        self._evaluator, self._quantile, self._query, self._path = evaluator, quantile, query, path
        self._threshold = quantile.threshold
        self._window = next(window for window in path.windows if quantile.variable in (window.low, window.high))
        self._is_high = self._window.high == quantile.variable
        self._rises = self._is_high != path.negated
        self.holds_finally = self._rises == (self._threshold.relation in (Op.GREATER, Op.AT_LEAST))
        self._is_mdp = evaluator.queries.model.kind.has_choices
        self._avoids_goal = self._is_mdp and (query.optimum is Direction.MIN) != path.negated
        if quantile.optimum is (Direction.MAX if self.holds_finally else Direction.MIN):
            side, other = ("larger", "min") if self.holds_finally else ("smaller", "max")
            message = f"where this threshold holds, it holds for every {side} bound too; ask for {other} instead"
            raise Error(message, quantile.position)
        if self._window.cost is None and evaluator.queries.model.kind.has_rates:
            raise UnsupportedError("a quantile of continuous time is not supported", quantile.position)
        reads = footprint_of(quantile, evaluator.queries.model.kind)
        self._space = evaluator.queries.model.explore(FALSE, reads.rewards, reads.edge_rewards)
        self._graph = Graph(self._space.rows)
        self.unit, self._greatest_cost = self._scale(self._window)

    def turning_points(self, cells: Cells) -> Longs:
        """The least number of units from which on the threshold has its final truth value."""
        beyond, short = self._compare_limit(cells)
        tied = ~beyond & ~short & (RELATIONS[self._threshold.relation](0, 0) == self.holds_finally)
        horizon = np.select([~cells.live, beyond, tied], [-1, _NEVER - 1, self._longest_needed()], -1)
        before, turn = np.full(cells.shape, -1), np.full(cells.shape, _NEVER)
        while (searching := (before < horizon) & (before + 1 < turn)).any():
            probes = np.where(turn == _NEVER, np.minimum(np.maximum(2 * before + 1, 0), horizon), (before + turn) // 2)
            for probe in np.unique(probes[searching]).tolist():
                places = searching & (probes == probe)
                probed = replace(self._threshold, query=self._with_end(probe * self.unit))
                turned = self._evaluator.decide(probed, cells.where(places)) == self.holds_finally
                turn[places & turned], before[places & ~turned] = probe, probe
        if (tied & cells.live & (turn == _NEVER)).any() and not self._tie_is_settled():
            raise UnsupportedError(
                "the probability tends to exactly the threshold, and whether a finite bound attains it is not proved "
                "for this optimum; move the threshold slightly",
                self._quantile.position,
            )
        return turn

    def _with_end(self, end: Fraction | None, *more: Window) -> Probability:
        changed = replace(self._window, high=end) if self._is_high else replace(self._window, low=end)
        windows = (changed if window is self._window else window for window in (*self._path.windows, *more))
        kept = tuple(window for window in windows if (window.low, window.high) != (None, None))
        return replace(self._query, path=replace(self._path, windows=kept))

    def _scale(self, window: Window) -> tuple[Fraction, Fraction]:
        """The greatest common divisor of a window's costs, and the greatest cost."""
        if window.cost is None:
            return Fraction(1), Fraction(1)
        indices = distinct(edge_costs(self._space, self._graph, window.cost))
        # Solving refuses a cost that is negative or has parameters, if it matters.
        costs = [abs(to_fraction(value)) for value in map(self._space.functions.value, indices) if value]
        divisor = math.gcd(*(cost.numerator for cost in costs)) or 1
        return Fraction(divisor, math.lcm(*(cost.denominator for cost in costs))), max(costs, default=Fraction(0))

    def _longest_needed(self) -> int:
        """More units than a path gathers without repeating a state and its other costs."""
        states = self._space.rows.num_states
        for window in self._path.windows:
            ends = [end for end in (window.low, window.high) if isinstance(end, Fraction)]
            states *= math.ceil(max(ends) / self._scale(window)[0]) + 2 if ends else 1
        return min(int(states * self._greatest_cost / self.unit) + 1, _NEVER - 1)

    def _tie_is_settled(self) -> bool:
        """Whether a limit that is attained at all is attained without cycles.

        It need not be where a choice that is worse in the limit stays the better one for a long time.
        """
        bound = self._threshold.bound
        is_extreme = isinstance(bound, Literal) and bound.value in (0, 1)
        return not self._is_mdp or is_extreme or (self._is_high and not self._avoids_goal)

    def _compare_limit(self, cells: Cells) -> tuple[Mask, Mask]:
        """Where the probability passes the threshold as the bound grows, and where it stays short of it."""
        if self._is_high:
            sides = self._sides(self._evaluator, self._with_end(None), cells)
        elif self._avoids_goal and len(self._path.windows) == 1 and self._window.high is None:
            sides = self._sides(self._evaluator, self._never_stuck(), cells)
        else:
            sides = np.zeros((2, *cells.shape), bool)
            limit = self._with_end(None, Window(low=Fraction(1), cost=_PUMPING))
            for point in np.flatnonzero(cells.cases).tolist():
                queries = PreparedQueries(self._with_pumping(point), TRUE, lump=False)
                pumped = type(self._evaluator)(queries, self._evaluator.points)
                alone = cells.where(np.arange(cells.shape[1]) == point)
                sides[..., point] = self._sides(pumped, limit, alone)[..., point]
        return (sides[0], sides[1]) if self._rises else (sides[1], sides[0])

    def _sides(self, evaluator: Decider, limit: Probability, cells: Cells) -> Mask:
        thresholds = (replace(self._threshold, query=limit, relation=relation) for relation in (Op.GREATER, Op.LESS))
        return np.array([evaluator.decide(threshold, cells) for threshold in thresholds])

    def _never_stuck(self) -> Probability:
        """A policy defeats all large lower bounds by getting to where it can avoid the goal or all costs."""

        def avoidable(path: Until) -> Expression:
            query = replace(self._query, optimum=Direction.MIN, path=path)
            return Threshold(Type.BOOL, query, Op.AT_MOST, Literal(Type.INT, 0))

        paying = Until(TRUE, TRUE, (Window(low=Fraction(0), low_strict=True, cost=self._window.cost),))
        stuck = disjunction(negate(self._path.stay), avoidable(Until(TRUE, self._path.goal)), avoidable(paying))
        return replace(self._query, path=Until(TRUE, stuck, negated=not self._path.negated))

    def _with_pumping(self, point: int) -> Model:
        """The model with a cost on each choice of the end components in which any lower bound can be met."""
        queries, points, space = self._evaluator.queries, self._evaluator.points.points, self._space
        signs = signs_at(space.functions, points[point])
        weights, place = distinct_with_places(space.rows.weight)
        present = np.array([signs(weight) != 0 for weight in weights.tolist()])[place]

        def paying(window: Window) -> Mask:
            costly = True if window.cost is None else edge_costs(space, self._graph, window.cost) != ZERO
            return self._graph.choices_with(present & costly)

        everywhere = Cells.of(queries.states(whole=True), np.arange(len(points)) == point)
        allowed = self._evaluator.decide(self._path.stay, everywhere)[self._graph.choice_state, point]
        for window in self._path.windows:
            if window.high is not None:
                allowed &= ~paying(window)
        ends = end_components(Graph(keep_edges(space.rows, present)), allowed)
        component = ends.component[self._graph.choice_state]
        pumping = ends.inside & np.isin(component, component[ends.inside & paying(self._window)])
        if self._avoids_goal and pumping.any():
            message = "the quantile of a lower bound on a minimal probability takes no further bounds here"
            raise UnsupportedError(message, self._quantile.position)
        marks = pumping.astype(np.int32)
        added = Rewards(np.zeros(space.rows.num_states, np.int32), marks, marks[self._graph.edge_choice])
        return Model.from_space(replace(space, rewards={**space.rewards, _PUMPING: added}), like=queries.model)
