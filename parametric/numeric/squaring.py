"""Values at a time by repeated squaring, for stiff chains of up to some thousand states.

A matrix of lower and one of upper bounds enclose the transition probabilities over a time that doubles. Nothing is
subtracted, so tiny entries stay accurate. Squaring would double the relative error of an entry near 1, but that entry
is also 1 minus the rest of its row.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

from parametric.algebra.numbers import ROUNDOFF, to_float
from parametric.numeric.enclosure import Points
from parametric.numeric.exponential import count_jumps, timed_parts
from parametric.numeric.solver import Solver
from parametric.reduction.intervals import IntervalProblem
from parametric.reduction.problem import Problem, Time
from parametric.support.arrays import Floats, Ints, owners
from parametric.support.progress import Progress
from parametric.support.settings import limits

# Ball arithmetic is as quick below this range, and the matrices take a gigabyte above it.
_SIZES = range(40, 5001)
# So many terms of the Poisson sum for a mean of at most 1 leave less than this share, growing rewards included.
_TERMS, _TAIL = 48, 1e-60
# Bounds below this are rounded outwards to it or to 0, so that no product underflows.
_TINY = 1e-150
_LARGEST = 1e100
# One entry of a product of matrices costs as much as this many edge visits. Uniformisation may also stop early.
_COST_PER_CUBE = 0.5
_LEAST_COST = 10**8


class _Bounds(NamedTuple):
    """On an array without negative entries."""

    lower: Floats
    upper: Floats

    def widened(self, share: float) -> "_Bounds":
        """Allow for a relative error, in place."""
        lower, upper = self
        lower *= 1 - share
        upper *= 1 + share
        lower[lower < _TINY] = 0
        upper += _TINY
        return self

    def times(self, other: "_Bounds") -> "_Bounds":
        product = _Bounds(self.lower @ other.lower, self.upper @ other.upper)
        return product.widened((len(other.lower) + 8) * ROUNDOFF)


def is_quicker(problem: Problem, points: Sequence[Sequence[Fraction]], times: Sequence[Fraction] | None) -> bool:
    """Whether uniformisation would take so many steps that this method wins."""
    size = max((each.rows.num_states for each in timed_parts(problem)), default=0)
    if size not in _SIZES or isinstance(problem, IntervalProblem) or problem.functions.is_rounded:
        return False
    jumps = count_jumps(problem, points, times)
    cost = _COST_PER_CUBE * size**3 * math.log2(jumps + 2)
    return jumps * len(problem.rows.target) > max(cost, _LEAST_COST) or jumps > limits.steps / 16


def enclose_at_times(
    problem: Problem, point: Sequence[Fraction], times: Sequence[Fraction] | None, states: Ints, precision: float
) -> tuple[Floats, Floats]:
    """Lower and upper bounds, by time and then state. They may miss the precision, and are NaN for negative rewards."""
    times = times or [cast(Time, problem.horizon).end]
    size, batch = problem.rows.num_states, Points([point])
    final = _final_values(problem, point, precision)
    rates, rewards = _enclose(problem, batch, problem.rows.weight).upper, _enclose(problem, batch, problem.reward)
    if not all(((part >= 0) & (part < _LARGEST)).all() for part in (*final, *rewards, rates)):
        return np.full(len(times) * len(states), np.nan), np.full(len(times) * len(states), np.nan)
    chain = _Uniformised(problem, rates, rewards.upper)
    counts, rests = zip(*(divmod(time * chain.rate, 1) for time in times), strict=True)
    means = np.array([to_float(rest) for rest in rests])
    # One more coordinate, which stays 1, carries the rewards.
    early = [chain.advance(np.tile(np.append(part, 1.0)[:, None], len(times)), means) for part in final]
    values = _Bounds(early[0].lower, early[1].upper)
    step, doublings = chain.advance(np.eye(size + 1), np.ones(1)), max(counts).bit_length()
    with Progress("Squaring", doublings, "matrices") as progress, np.errstate(all="ignore"):
        for bit in range(doublings):
            step = _tightened(step.times(step) if bit else step)
            due = [index for index, count in enumerate(counts) if count >> bit & 1]
            values.lower[:, due], values.upper[:, due] = step.times(_Bounds(*(part[:, due] for part in values)))
            values.lower[size] = values.upper[size] = 1
            progress.update(bit)
    resting = np.flatnonzero(np.diff(problem.rows.choice_start) == 0)
    values.lower[resting], values.upper[resting] = final.lower[resting, None], final.upper[resting, None]
    lower, upper = (np.where(np.isfinite(part), part, np.nan)[states].T.ravel() for part in values)
    return lower, np.minimum(upper, 1) if problem.probability else upper


def _enclose(problem: Problem, batch: Points, indices: Ints) -> _Bounds:
    used, place = np.unique(indices, return_inverse=True)
    table = np.array([batch.enclose(problem.functions[index]) for index in used.tolist()]).reshape(-1, 2)
    return _Bounds(table[place, 0], table[place, 1])


def _final_values(problem: Problem, point: Sequence[Fraction], precision: float) -> _Bounds:
    final = _enclose(problem, Points([point]), problem.final)
    if problem.inner is not None:
        inner, heirs = problem.inner.problem, problem.inner.state >= 0
        if is_quicker(inner, [point], None):
            lower, upper = enclose_at_times(inner, point, None, problem.inner.state[heirs], precision)
        else:
            lower, upper = Solver(inner).interval(Points([point]), problem.inner.state[heirs], precision / 4)
        final.lower[heirs], final.upper[heirs] = lower.ravel(), upper.ravel()
    return final


class _Uniformised:
    """The chain's jumps at a rate that is a power of two, so that dividing by it is exact."""

    def __init__(self, problem: Problem, rates: Floats, rewards: Floats) -> None:
        from scipy.sparse import csr_array

        rows, size = problem.rows, problem.rows.num_states
        moving = owners(rows.choice_start)
        source, everyone = moving[owners(rows.edge_start)], np.arange(size + 1)
        exits = np.bincount(source, rates, size + 1)
        # The margin keeps the chance to stay, a difference, above a fifth.
        self.rate = 1 << max(0, math.frexp(1.25 * exits.max())[1])
        entries = np.concatenate([rates, rewards, float(self.rate) - exits]) / float(self.rate)
        places = np.concatenate([source, moving, everyone]), np.r_[rows.target, np.full_like(moving, size), everyone]
        self._matrix: Any = csr_array((entries, places), shape=(size + 1, size + 1))
        self._largest_reward = rewards.max(initial=0) / float(self.rate)
        self._error = 8 * _TERMS * (int(np.diff(rows.edge_start).max(initial=0)) + 5) * ROUNDOFF

    def advance(self, start: Floats, means: Floats) -> _Bounds:
        """The values of each column after the time of its mean number of jumps, which is at most 1."""
        total = start
        for term in range(_TERMS, 0, -1):
            total = self._matrix @ total
            total *= means / term
            total += start
        total *= np.exp(-means)
        bounds = _Bounds(total, total + _TAIL * (start.max() + self._largest_reward)).widened(self._error)
        bounds.lower[-1] = bounds.upper[-1] = start[-1]
        return bounds


def _tightened(step: _Bounds) -> _Bounds:
    """Bound the largest probability of each row by the others, in place."""
    lower, upper = step.lower[:-1, :-1], step.upper[:-1, :-1]
    largest = np.arange(len(lower)), lower.argmax(axis=1)
    low, high = lower[largest], upper[largest]
    lower[largest] = upper[largest] = 0
    share = (len(lower) + 4) * ROUNDOFF
    lower[largest], upper[largest] = (
        np.maximum(low, 1 - 4 * ROUNDOFF - upper.sum(axis=1) * (1 + share)),
        np.minimum(high, 1 + 4 * ROUNDOFF - lower.sum(axis=1) * (1 - share)),
    )
    step.lower[-1] = step.upper[-1] = 0
    step.lower[-1, -1] = step.upper[-1, -1] = 1
    return step
