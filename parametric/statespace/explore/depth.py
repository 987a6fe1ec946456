"""How deep a breadth-first exploration must go for a bound on steps or on time."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from parametric.statespace.sparse import Rows
from parametric.support.arrays import Floats, Ints, distinct_with_places, owners

# Given rows, and how many states lie within 0, 1, ... steps, how many levels to expand before asking again.
Depth = Callable[[Rows, Sequence[int]], int]
# For some functions, numbers that they do not exceed at any point of interest.
Ceiling = Callable[[Ints], Floats]

# The chance to pass the frontier in time stays far below what the solvers allow for underflow, which is 1e-250.
_LOG_CHANCE = math.log(1e-270)
# Smaller models are explored whole, which keeps the methods for stiff chains open to them.
_FEW_STATES = 4096


def step_depth(steps: int) -> Depth:
    return lambda rows, ends: steps


def time_depth(time: float, ceiling: Ceiling) -> Depth:
    """Leaving level k takes at least an exponential time, at the highest rate from a state there to the next level.

    Chernoff's bound on the sum of those times is exp(t x) times the product of rate / (rate + x), for any x > 0.
    """

    def depth(rows: Rows, ends: Sequence[int]) -> int:
        levels = len(ends) - 1
        if not levels or ends[-1] < _FEW_STATES:
            return levels + levels // 4 + 1
        source = owners(rows.edge_start[rows.choice_start[: ends[-2] + 1]])
        level = owners(np.array([0, *ends], np.int32))
        onward = np.flatnonzero(level[rows.target[: len(source)]] > level[source])
        used, place = distinct_with_places(rows.weight[onward])
        rates = np.bincount(source[onward], np.maximum(ceiling(used.astype(np.int32)), 0)[place], ends[-2])
        highest = 1.001 * np.maximum.reduceat(rates, [0, *ends[:-2]]) + 1e-300
        with np.errstate(all="ignore"):
            tilts = levels / max(time, 1e-200) / 2.0 ** np.arange(8)
            chances = [tilt * time - np.log1p(tilt / highest).sum() for tilt in tilts]
        return levels if min(chances) < _LOG_CHANCE else levels + levels // 2 + 1

    return depth


class Levels:
    """Follows a breadth-first exploration, in which the states of each level have consecutive numbers."""

    def __init__(self, depth: Depth, initial: int) -> None:
        self._depth, self._wanted = depth, 0
        self._ends = [initial]

    def quota(self, rows: Rows) -> int:
        """How many states may be expanded, given the rows of the first ones. If that is no more, it is final."""
        ends = self._ends
        while True:
            if len(ends) > self._wanted and (wanted := self._depth(rows, ends)) > self._wanted:
                self._wanted = wanted
            first = ends[-2] if len(ends) > 1 else 0
            if len(ends) > self._wanted or first == ends[-1]:
                return first
            if ends[-1] > rows.num_states:
                return ends[-1] + self._wanted - len(ends)  # Each further level has at least one state.
            edges = slice(rows.edge_start[rows.choice_start[first]], rows.edge_start[rows.choice_start[ends[-1]]])
            ends.append(max(ends[-1], int(rows.target[edges].max()) + 1))
