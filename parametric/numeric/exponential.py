"""Values at a time by the matrix exponential in ball arithmetic: for small chains, however stiff."""

from collections.abc import Sequence
from fractions import Fraction
from typing import cast

import numpy as np
from flint import arb, arb_mat, fmpq, fmpq_mat

from parametric.algebra.balls import working_precision
from parametric.algebra.numbers import enclose_ball, to_float, to_fmpq
from parametric.elimination.exact import solve_exactly
from parametric.numeric.enclosure import Points
from parametric.numeric.lanes import WIDE
from parametric.numeric.solver import meets
from parametric.reduction.intervals import IntervalProblem
from parametric.reduction.problem import Problem, Time
from parametric.support.arrays import Floats, Ints, owners
from parametric.support.settings import limits

_MOST_STATES = 400
_BITS = (192, 1280)
# One entry of a product of ball matrices, over all the squarings, costs as much as this many edge visits.
_COST_PER_CUBE = 500
_FEW_EDGE_VISITS = 10**7


def can_solve(problem: Problem) -> bool:
    is_plain = not isinstance(problem, IntervalProblem) and not problem.is_approximate
    return is_plain and all(each.rows.num_states <= _MOST_STATES for each in timed_parts(problem))


def timed_parts(problem: Problem) -> list[Problem]:
    if not isinstance(problem.horizon, Time):
        return []
    return [problem, *(timed_parts(problem.inner.problem) if problem.inner else [])]


def count_jumps(problem: Problem, points: Sequence[Sequence[Fraction]], times: Sequence[Fraction] | None) -> float:
    """Roughly how many steps uniformisation takes."""
    horizon = to_float(max([*(times or []), *(cast(Time, each.horizon).end for each in timed_parts(problem))]))
    batch = Points(points)
    weights = np.unique(np.concatenate([each.rows.weight for each in timed_parts(problem)])).tolist()
    rates = [batch.enclose(problem.functions[index])[1].max() for index in weights]
    return horizon * float(max(rates, default=0))


def is_quicker(problem: Problem, points: Sequence[Sequence[Fraction]], times: Sequence[Fraction] | None) -> bool:
    """Whether uniformisation would take so many steps that this method wins."""
    if not isinstance(problem.horizon, Time) or not can_solve(problem):
        return False
    jumps = count_jumps(problem, points, times)
    cost = _COST_PER_CUBE * problem.rows.num_states**3 * min(len(points), WIDE)
    return jumps * len(problem.rows.target) > max(cost, _FEW_EDGE_VISITS) or jumps > limits.steps / 16


def enclose_at_times(
    problem: Problem, point: Sequence[Fraction], times: Sequence[Fraction] | None, states: Ints, precision: float
) -> tuple[Floats, Floats]:
    """Lower and upper bounds, by time and then state."""
    for bits in _BITS:
        with working_precision(bits):
            balls = [values[state] for values in _values(problem, point, times) for state in states.tolist()]
            lower, upper = np.array([enclose_ball(ball) for ball in balls]).T
        if meets(lower, upper, precision).all():
            break
    return (np.maximum(lower, 0), np.minimum(upper, 1)) if problem.probability else (lower, upper)


def _values(problem: Problem, point: Sequence[Fraction], times: Sequence[Fraction] | None) -> list[list[arb]]:
    times = times or [cast(Time, problem.horizon).end]
    rows, size = problem.rows, problem.rows.num_states
    numbers = [to_fmpq(number) for number in point]

    def value(index: int) -> fmpq:
        return problem.functions[index].evaluate(numbers)

    # One more coordinate, which stays 1, carries the rewards.
    generator = fmpq_mat(size + 1, size + 1)
    state_of = owners(rows.choice_start)
    edges = zip(state_of[owners(rows.edge_start)].tolist(), rows.target.tolist(), rows.weight.tolist(), strict=True)
    for state, target, weight in edges:
        generator[state, target] += value(weight)
        generator[state, state] -= value(weight)
    for state, reward in zip(state_of.tolist(), problem.reward.tolist(), strict=True):
        generator[state, size] = value(reward)

    final = [arb(value(index)) for index in problem.final.tolist()]
    if problem.inner is not None:
        inner = problem.inner.problem
        if not isinstance(inner.horizon, Time):
            inherited = [arb(number) for number in solve_exactly(inner, point).values]
        else:
            (inherited,) = _values(inner, point, None)
        for state in np.flatnonzero(problem.inner.state >= 0).tolist():
            final[state] = inherited[problem.inner.state[state]]

    # Going from each time to the next needs few exponentials where the times are evenly spaced.
    exponentials: dict[Fraction, arb_mat] = {}
    vectors, last = {Fraction(0): arb_mat(size + 1, 1, [*final, arb(1)])}, Fraction(0)
    for time in sorted(set(times) - {last}):
        if time - last not in exponentials:
            exponentials[time - last] = arb_mat(generator * to_fmpq(time - last)).exp()
        vectors[time], last = exponentials[time - last] * vectors[last], time
    return [vectors[time].entries() for time in times]
