"""Proven bounds at points, to a given relative precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from flint import fmpq

from parametric.algebra.bounds import NEGLIGIBLE
from parametric.algebra.numbers import enclose, to_float, to_fraction
from parametric.elimination.exact import solve_exactly
from parametric.elimination.interval_games import exact_values, has_exact_values
from parametric.numeric import balls, exponential, renewal, squaring
from parametric.numeric.enclosure import Points
from parametric.numeric.solver import Solver, meets
from parametric.reduction.intervals import LOWER_END, IntervalProblem
from parametric.reduction.problem import Problem, Ratio, Time
from parametric.support.arrays import Floats, Ints
from parametric.support.progress import Progress
from parametric.support.settings import limits

_NUMBERS_PER_BATCH = 2**21
_WORK_PER_BATCH = 2**32
_START_PRECISION = 1e-8
# Up to this many edge visits, exact numbers are quick.
_LITTLE_WORK = 20_000


@dataclass(frozen=True, eq=False)
class PointBounds:
    """Bounds by state and point. `policy` has a choice for each state of the problem, then of each inner one."""

    lower: Floats
    upper: Floats
    policy: list[Ints] | None


def bounds_at(
    problem: Problem | Solver,
    points: Sequence[Sequence[Fraction]],
    states: Ints,
    precision: float = 1e-6,
    policy: bool = False,
) -> PointBounds:
    """Where floats cannot reach the precision, the bounds are the floats next to the exact value.

    Irrational weights, and a large problem with a time, have no such last resort: their bounds may stay wider.
    So may those of a `NEGLIGIBLE` value in a large problem, and those around 0 of a long run with intervals.
    `policy` asks, at a single point, for a policy whose value lies within the bounds at `states`.
    """
    solver = problem if isinstance(problem, Solver) else Solver(problem, one_point=len(points) == 1)
    lower, upper = np.full((2, solver.num_rows(states), len(points)), np.nan)
    policies: list[Ints] | None = [] if policy else None
    pending = np.arange(len(points))
    if squaring.is_quicker(solver.problem, points, solver.times):
        for case, point in enumerate(points):
            found = squaring.enclose_at_times(solver.problem, point, solver.times, states, precision)
            lower[:, case], upper[:, case] = found
        pending = np.flatnonzero(~meets(lower, upper, precision).all(axis=0))
    if len(pending) and not exponential.is_quicker(solver.problem, points, solver.times):
        size = (
            min(_NUMBERS_PER_BATCH // (solver.num_entries + 1), _WORK_PER_BATCH // (solver.work + 1)) // 64 * 64 or 64
        )
        with Progress("Checking", len(pending), "points") as progress:
            for first in range(0, len(pending), size):
                part = pending[first : first + size]
                batch = Points([points[case] for case in part.tolist()])
                lower[:, part], upper[:, part] = solver.interval(batch, states, precision, policies)
                progress.update(first)
    if solver.problem.functions.is_rounded:
        return PointBounds(lower, upper, policies)
    for case in np.flatnonzero(~meets(lower, upper, precision).all(axis=0)).tolist():
        known = lower[:, case], upper[:, case]
        if not isinstance(solver.problem.horizon, Time):
            if not _tighten(solver, points[case], states, precision, known):
                _require_exact_in_reach(solver, *known, precision)
                lower[:, case], upper[:, case], policies = _exactly(solver, points[case], states, policies)
        elif exponential.can_solve(solver.problem):
            _narrow(known, exponential.enclose_at_times(solver.problem, points[case], solver.times, states, precision))
    return PointBounds(lower, upper, policies)


def _narrow(known: tuple[Floats, Floats], found: tuple[Floats, Floats]) -> None:
    np.fmax(known[0], found[0].ravel(), out=known[0])
    np.fmin(known[1], found[1].ravel(), out=known[1])


def _tighten(
    solver: Solver, point: Sequence[Fraction], states: Ints, precision: float, known: tuple[Floats, Floats]
) -> bool:
    """Narrow the known bounds by the methods that come before exact numbers. Returns whether that was enough."""
    problem = solver.problem
    if balls.can_solve(problem):
        if problem.inner is not None and isinstance(problem.inner.problem.horizon, Ratio):
            ratios = renewal.enclose_ratios(problem.inner.problem, point, precision)
            _narrow(known, solver.interval(Points([point]), states, precision, innermost=ratios))
        if _is_settled(solver, *known, precision):
            return True
        _require_exact_in_reach(solver, *known, precision)
        _narrow(known, balls.enclose_values(problem, point, states))
    return _is_settled(solver, *known, precision)


def _is_settled(solver: Solver, lower: Floats, upper: Floats, precision: float) -> bool:
    """Whether the bounds meet the precision, or lie so near the end of the floats that more work does not pay."""
    with np.errstate(over="ignore"):
        settled = meets(lower, upper, precision) | (np.nextafter(lower, np.inf) >= upper)
    if solver.work > _LITTLE_WORK and (solver.iterates or not balls.can_solve(solver.problem)):
        settled |= np.maximum(-lower, upper) < NEGLIGIBLE
    if not has_exact_values(problem := solver.problem):
        # No relative precision can confirm 0, so the largest reward gives the scale.
        rewards = np.unique((problem.inner.problem if problem.inner else problem).reward).tolist()
        scale = max(abs(to_float(problem.functions[reward].evaluate(LOWER_END))) for reward in rewards)
        settled |= (lower <= 0) & (upper >= 0) & (upper - lower < max(precision * scale, NEGLIGIBLE))
    return bool(settled.all())


def _require_exact_in_reach(solver: Solver, lower: Floats, upper: Floats, precision: float) -> None:
    """What is too dense to eliminate in floats would never end in exact numbers."""
    missed = int(np.argmin(meets(lower, upper, precision)))
    known = f"the value is between {lower[missed]:.17g} and {upper[missed]:.17g}, and floats get no closer"
    limits.require("dense_exact_states", solver.iterated_states, f"{known}; the size of the exact equations")


def _exactly(
    solver: Solver, point: Sequence[Fraction], states: Ints, policies: list[Ints] | None
) -> tuple[Floats, Floats, list[Ints] | None]:
    if isinstance(solver.problem, IntervalProblem):
        return *_enclose(exact_values(solver.problem, point), states), None
    start = policies or []
    if not start and not solver.problem.is_chain:
        solver.interval(Points([point]), states[:0], _START_PRECISION, start)
    solution = solve_exactly(solver.problem, point, start or None)
    return *_enclose(solution.values, states), None if policies is None else solution.policy


def _enclose(values: Sequence[fmpq], states: Ints) -> tuple[Floats, Floats]:
    lower, upper = np.array([enclose(to_fraction(values[state])) for state in states.tolist()]).T
    return lower, upper
