"""The points of a batch, shared among workers."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from parametric.algebra.numbers import to_fraction
from parametric.elimination.interval_games import exact_values
from parametric.evaluation.exact import Exacts
from parametric.numeric.methods import bounds_at
from parametric.numeric.solver import Solver
from parametric.reduction.problem import Problem
from parametric.support.arrays import Floats, Ints
from parametric.support.workers import Workers

Points = Sequence[Sequence[Fraction]]


class _Subject:
    """A worker plans how to solve the problem only once, and the caller never does if workers do all the work."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def solver(self) -> Solver:
        return Solver(self.problem)

    def bounds(self, points: Points, states: Ints, precision: float, times: Sequence[Fraction] | None) -> Floats:
        solver = Solver(self.problem, times) if times else self.solver if len(points) > 1 else self.problem
        found = bounds_at(solver, points, states, precision)
        return np.stack([found.lower, found.upper])

    def exact(self, points: Points, states: Ints) -> Exacts:
        solutions = (exact_values(self.problem, point) for point in points)
        return np.array([[to_fraction(values[state]) for state in states.tolist()] for values in solutions]).T


def shared_bounds(
    workers: Workers, problem: Problem, points: Points, states: Ints, precision: float, times: Sequence[Fraction] | None
) -> Floats:
    """Lower and upper bounds, by time and state, and by point."""
    batches = [(points[share], states, precision, times) for share in workers.shares(len(points))]
    return np.concatenate(workers.map(_Subject.bounds, _Subject(problem), batches), axis=-1)


def shared_exact(workers: Workers, problem: Problem, points: Points, states: Ints) -> Exacts:
    batches = [(points[share], states) for share in workers.shares(len(points), unit=1)]
    return np.concatenate(workers.map(_Subject.exact, _Subject(problem), batches), axis=-1)
