"""The Bellman operator of the game, rounded upwards, for all lanes at once.

Kernels compute only upper bounds: a lower bound is the negated upper bound of the negated problem.
The parameter player therefore always maximises, over the vertices of the choice that the scheduler takes.
"""

import numpy as np

from parametric.numeric.lanes import (
    LaneArray,
    Lanes,
    any_lane,
    greater,
    lesser,
    load,
    magnitude,
    multiply_add,
    spread,
    store,
    where,
)
from parametric.numeric.layout import Graph
from parametric.support.arrays import Ints
from parametric.support.kernels import kernel, subroutine

# Far above anything that underflow can lose, and high enough to keep slow subnormal numbers rare.
UNDERFLOW = 1e-250
# Values stay above its negative, so no sum overflows downwards.
HUGE = 1e300

# The first entry of each pattern's vertices; the entries; for each a radius that covers its own error and
# the rounding of the sum that it is part of; and two rows, the ceiling and the allowance for underflow.
Numbers = tuple[Ints, LaneArray, LaneArray, LaneArray]


@subroutine
def vertex_value(
    target: Ints, begin: int, end: int, numbers: Numbers, entry: int, values: LaneArray
) -> tuple[Lanes, Lanes, Lanes]:
    """Reward plus expected value at one vertex, an error whose rounded sum with it is an upper bound, and a cap.

    The cap is an upper bound without any rounding: no mean exceeds its largest term.
    """
    _, entries, radii, constants = numbers
    total = load(entries, entry + end - begin)
    error = load(radii, entry + end - begin)
    inexact, cap = error, where(total > 0.0, np.inf, -np.inf)
    for edge in range(begin, end):
        value = load(values, target[np.uint32(edge)])
        radius = load(radii, entry + edge - begin)
        total = multiply_add(load(entries, entry + edge - begin), value, total)
        error = multiply_add(radius, magnitude(value), error)
        cap = greater(cap, value)
        inexact = greater(inexact, lesser(radius, magnitude(value)))
    # A sum of exact zeros stays zero, which no relative precision could otherwise confirm.
    return total, error + where(inexact, load(constants, 1), 0.0), lesser(cap, load(constants, 0))


@subroutine
def state_value(graph: Graph, numbers: Numbers, maximize: bool, values: LaneArray, state: int) -> Lanes:
    choice_start, edge_start, target, pattern = graph
    entry_start = numbers[0]
    best = spread(values, -HUGE if maximize else np.inf)
    for choice in range(np.uint32(choice_start[state]), np.uint32(choice_start[state + 1])):
        begin, end = edge_start[choice], edge_start[choice + np.uint32(1)]
        entry, last = entry_start[np.uint32(pattern[choice])], entry_start[np.uint32(pattern[choice] + 1)]
        worst = spread(values, -HUGE)
        while entry < last:
            total, error, cap = vertex_value(target, begin, end, numbers, entry, values)
            worst = greater(worst, lesser(total + error, cap))
            entry += end - begin + 2
        best = greater(best, worst) if maximize else lesser(best, worst)
    return best


@kernel
def sweep(
    graph: Graph,
    numbers: Numbers,
    maximize: bool,
    source: LaneArray,
    result: LaneArray,
    begin: int,
    end: int,
    times: int,
) -> None:
    """Update the states from `begin` to `end`, in place if both arrays are one, else back and forth."""
    choice_start = graph[0]
    for _ in range(times):
        for state in range(max(begin, 0), end):
            if choice_start[state] < choice_start[state + 1]:
                store(result, state, state_value(graph, numbers, maximize, source, state))
        source, result = result, source


@kernel
def keep_inductive(
    graph: Graph, numbers: Numbers, maximize: bool, values: LaneArray, begin: int, end: int, flags: LaneArray
) -> None:
    """Clear the flag of each lane in which the operator raises some value. The others hold upper bounds."""
    standing = load(flags, 0)
    for state in range(begin, end):
        if graph[0][state] == graph[0][state + 1]:
            continue
        value = load(values, state)
        standing = standing * (greater(state_value(graph, numbers, maximize, values, state), value) == value)
        if not any_lane(standing):
            break
    store(flags, 0, standing)
