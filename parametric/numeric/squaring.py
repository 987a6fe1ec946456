"""Values at a time by repeated squaring, for stiff chains of up to some thousand states.

A matrix of lower and one of upper bounds enclose the transition probabilities over a time that doubles. Nothing is
subtracted, so tiny entries stay accurate. Squaring would double the relative error of an entry near 1, but that entry
is also 1 minus the rest of its row.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from parametric.algebra.bounds import Bounds
from parametric.algebra.numbers import ROUNDOFF, to_float
from parametric.numeric.exponential import timed_parts
from parametric.numeric.hulls import Points
from parametric.reduction.problem import Problem
from parametric.support.arrays import Floats, Ints, owners
from parametric.support.progress import Progress

MOST_STATES = 5000  # The matrices take a gigabyte above this.
# So many terms of the Poisson sum for a mean of at most 1 leave less than this share, growing rewards included.
_TERMS, _TAIL = 48, 1e-60
_TINY = 1e-150  # Bounds below this are rounded outwards to it or to 0, so that no product underflows.
_LARGEST = 1e100  # No product of inputs below this overflows.
_COST_PER_CUBE = 0.5  # Edge visits for one entry of a product of matrices.
_LEAST_COST = 10**8  # Below this, uniformisation is quick, and may also stop early.


def cost(states: float, jumps: float) -> float:
    return max(_COST_PER_CUBE * states**3 * math.log2(jumps + 2), _LEAST_COST)


def _widened(bounds: Bounds, share: float) -> Bounds:
    """Allow for a relative error in an array without negative entries, in place."""
    lower, upper = bounds
    lower *= 1 - share
    upper *= 1 + share
    lower[lower < _TINY] = 0
    upper += _TINY
    return bounds


def _product(left: Bounds, right: Bounds) -> Bounds:
    return _widened(Bounds(left.lower @ right.lower, left.upper @ right.upper), (len(right.lower) + 8) * ROUNDOFF)


def enclose_at_times(
    problem: Problem, point: Sequence[Fraction], times: Sequence[Fraction] | None, states: Ints, inner: Bounds | None
) -> Bounds:
    """Bounds by time and then state, which say nothing if a reward is negative. `inner` is for the inner problem."""
    times = times or [timed_parts(problem)[problem]]
    size, batch = problem.rows.num_states, Points([point])
    final, rates, rewards = (
        batch.enclose_all(problem.functions, indices).take(np.s_[:, 0])
        for indices in (problem.final, problem.rows.weight, problem.reward)
    )
    if problem.inner and inner:
        final.put(problem.inner.state >= 0, inner)
    if not all(((part >= 0) & (part < _LARGEST)).all() for part in (*final, *rewards, rates.upper)):
        return Bounds.unknown(len(times) * len(states))
    chain = _Uniformised(problem, rates.upper, rewards.upper)
    counts, rests = zip(*(divmod(time * chain.rate, 1) for time in times), strict=True)
    means = np.array([to_float(rest) for rest in rests])
    # One more coordinate, which stays 1, carries the rewards.
    early = [chain.advance(np.tile(np.append(part, 1.0)[:, None], len(times)), means) for part in final]
    values = Bounds(early[0].lower, early[1].upper)
    step, doublings = chain.advance(np.eye(size + 1), np.ones(1)), max(counts).bit_length()
    with Progress("Squaring", doublings, "matrices") as progress, np.errstate(all="ignore"):
        for bit in range(doublings):
            step = _tightened(_product(step, step) if bit else step)
            due = [index for index, count in enumerate(counts) if count >> bit & 1]
            values.put(np.s_[:, due], _product(step, values.take(np.s_[:, due])))
            values.lower[size] = values.upper[size] = 1
            progress.update(bit)
    resting = np.flatnonzero(np.diff(problem.rows.choice_start) == 0)
    values.put(resting, final.take(np.s_[resting, None]))
    lower, upper = (np.where(np.isfinite(part), part, np.nan)[states].T.ravel() for part in values)
    return Bounds(lower, np.minimum(upper, 1) if problem.probability else upper)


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

    def advance(self, start: Floats, means: Floats) -> Bounds:
        """The values of each column after the time of its mean number of jumps, which is at most 1."""
        total = start
        for term in range(_TERMS, 0, -1):
            total = self._matrix @ total
            total *= means / term
            total += start
        total *= np.exp(-means)
        bounds = _widened(Bounds(total, total + _TAIL * (start.max() + self._largest_reward)), self._error)
        bounds.lower[-1] = bounds.upper[-1] = start[-1]
        return bounds


def _tightened(step: Bounds) -> Bounds:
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
