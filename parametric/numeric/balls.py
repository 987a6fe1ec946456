"""Elimination in ball arithmetic: for chains whose values underflow floats, and whose exact values are too long."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from flint import arb

from parametric.algebra.balls import working_precision
from parametric.algebra.numbers import enclose_ball
from parametric.elimination.chain_values import chain_values
from parametric.elimination.eliminate import Arithmetic
from parametric.elimination.exact import Rationals
from parametric.reduction.intervals import IntervalProblem
from parametric.reduction.problem import Problem
from parametric.support.arrays import Floats, Ints

_BITS = 192
# With fewer states, exact numbers stay short.
_FEWEST_STATES = 200


class _Balls(Arithmetic[arb]):
    subtraction_free = True

    def __init__(self, exact: Rationals) -> None:
        self._exact = exact

    def __missing__(self, index: int) -> arb:
        return self.setdefault(index, arb(self._exact[index]))


def can_solve(problem: Problem) -> bool:
    size = max(problem.rows.num_states, problem.inner.problem.rows.num_states if problem.inner else 0)
    return size >= _FEWEST_STATES and problem.is_chain and not (isinstance(problem, IntervalProblem) or problem.steps)


def enclose_values(problem: Problem, point: Sequence[Fraction], states: Ints) -> tuple[Floats, Floats]:
    with working_precision(_BITS):
        values = chain_values(problem, states, _Balls(Rationals(problem.functions, point)))
        lower, upper = np.array([enclose_ball(value) for value in values]).T
    return lower, upper
