"""Optimal play under a step bound, where the best choice depends on how many steps are left."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parametric.algebra.numbers import to_fmpq, to_fraction
from parametric.checking.policy import Policy
from parametric.checking.times import at_time
from parametric.errors import Error
from parametric.graph.graph import Graph
from parametric.language.properties import CumulativeReward, Direction, InstantReward, Probability, Query, Until, Window
from parametric.reduction.plan import step_rewards
from parametric.statespace.model import Model
from parametric.support.arrays import Ints, distinct_with_places
from parametric.support.calls import public


def step_bound(query: Query) -> int | None:
    """The number of steps that a query looks ahead, if that is its only bound."""
    match query:
        case Probability(path=Until(windows=(Window(low=None, high=Fraction() as high, cost=None) as window,))):
            if query.condition is None:
                return math.ceil(high) - 1 if window.high_strict else math.floor(high)
        case CumulativeReward(horizon=Fraction() as steps) | InstantReward(instant=steps):
            return math.floor(steps)
    return None


class StepwisePolicy:
    """`policy.with_steps_left(k)` is the `Policy` to follow for one step when k of `steps` remain."""

    def __init__(
        self, model: Model, query: Query, steps: int, point: Sequence[Fraction], values: Callable[[Query], NDArray[Any]]
    ) -> None:
        """`values` solves a query in every state, in floats or exactly."""
        if isinstance(query, Probability) and isinstance(query.path, Until):
            query = replace(query, path=replace(query.path, windows=(Window(high=Fraction(steps)),)))
        self.model, self.steps = model, steps
        self._query, self._point, self._values = query, [to_fmpq(number) for number in point], values

    @public
    def with_steps_left(self, steps: int) -> Policy:
        if not isinstance(steps, numbers.Integral) or not 1 <= steps <= self.steps:
            raise Error(f"the steps left must be a whole number from 1 to {self.steps}, not {steps!r:.60}")
        later = self._values(at_time(self._query, Fraction(int(steps) - 1)))
        rewards = [self._query.rewards] if isinstance(self._query, CumulativeReward) else []
        space = self.model.explore(rewards=rewards)
        rows, graph = space.rows, Graph(space.rows)
        worth = np.add.reduceat(self._numbers(rows.weight, later) * later[rows.target], rows.edge_start[:-1])
        for structure in rewards:
            worth += self._numbers(np.broadcast_to(step_rewards(space, structure), len(worth)), later)
        optimum = np.maximum if self._query.optimum is Direction.MAX else np.minimum
        best = optimum.reduceat(worth, rows.choice_start[:-1])
        return Policy(self.model, graph.pick(worth == best[graph.choice_state]))

    def _numbers(self, functions: Ints, like: NDArray[Any]) -> NDArray[Any]:
        indices, place = distinct_with_places(functions)
        values = [to_fraction(self.model.functions.evaluate(index, self._point)) for index in indices]
        return np.array(values, like.dtype)[place]

    def __call__(self, *state: object, **variables: object) -> str:
        raise Error("optimal play depends on the steps left here; use policy.with_steps_left(k) to get a plain policy")

    apply = __call__

    def __repr__(self) -> str:
        return f"<StepwisePolicy: with_steps_left(k) gives the choices for k from 1 to {self.steps}>"
