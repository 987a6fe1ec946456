"""Nature's move in a row of intervals: sort the successors by value, and fill the best ones first.

Each choice has a pattern of its own with one vertex, which these kernels rewrite. All others just read it.
"""

import numpy as np

from parametric.algebra.numbers import ROUNDOFF
from parametric.numeric.lanes import LaneArray, load, store
from parametric.numeric.layout import Graph
from parametric.numeric.sweeps import HUGE, Numbers, sweep
from parametric.support.arrays import Floats, Ints
from parametric.support.kernels import as_long, kernel, subroutine
from parametric.support.sorting import sort_together

# By entry: the lower end (or the reward), and the width of the interval (or the reward's radius). By choice: the
# probability that the lower ends leave free. By edge: scratch space for keys, and the last order of each row.
Intervals = tuple[Floats, Floats, Floats, Floats, Ints]


@subroutine
def _choose(
    graph: Graph, intervals: Intervals, choice: int, direction: float, values: Floats, entries: Floats, radii: Floats
) -> tuple[float, float]:
    """Write the best distribution of one row. Returns its gain over the previous one, and its rounding error."""
    _, edge_start, target, _ = graph
    lower, width, free, keys, order = intervals
    begin, end = edge_start[choice], edge_start[choice + 1]
    if free[choice] > 0:
        for position in range(begin, end):
            keys[position] = -direction * values[target[order[position]]]
        sort_together(keys, order, begin, end)
    rounding = (end - begin + 8) * ROUNDOFF
    # Rounding or underflow may move this much probability between the entries at which the free part runs out.
    doubt = 2 * rounding * free[choice] + (1 / HUGE if free[choice] > 0 else 0.0)
    rest, gain, error = free[choice], 0.0, 0.0
    for position in range(begin, end):
        entry, value = order[position] + 2 * choice, values[target[order[position]]]
        weight = lower[entry] + max(0.0, min(rest, width[entry]))
        radius = rounding * weight
        if rest > -doubt and rest - width[entry] < doubt:
            radius += min(doubt, 2 * width[entry])
        rest -= width[entry]
        gain += direction * (weight - entries[entry]) * value
        error += radius * abs(value)
        entries[entry], radii[entry] = weight, max(radius, 1 / HUGE) if radius > 0 or weight > 0 else 0.0
    return gain, error if error < HUGE else HUGE


@subroutine
def _is_in_order(graph: Graph, order: Ints, choice: int, direction: float, values: Floats) -> bool:
    _, edge_start, target, _ = graph
    in_order, previous = True, np.inf
    for position in range(np.uint32(edge_start[choice]), np.uint32(edge_start[choice + 1])):
        value = direction * values[np.uint32(target[np.uint32(order[position])])]
        in_order &= value <= previous
        previous = value
    return in_order


@kernel
def choose_corners(
    graph: Graph, intervals: Intervals, direction: float, slack: float, values: Floats, entries: Floats, radii: Floats
) -> float:
    """Pick each row's best distribution, and add `slack` times its rounding error to its reward.

    Returns the largest gain over the previous distribution, as a multiple of that error.
    """
    lower, width, free, _, _ = intervals
    largest_gain = 0.0
    for choice in range(len(free)):
        gain, error = _choose(graph, intervals, choice, direction, values, entries, radii)
        reward = graph[1][choice + 1] + 2 * choice
        error += width[reward]
        entries[reward] = lower[reward] + slack * error
        radii[reward] = width[reward] + (graph[1][choice + 1] - graph[1][choice] + 8) * ROUNDOFF * slack * error
        if gain > largest_gain * error:
            largest_gain = gain / error
    return largest_gain


@kernel
def take_steps(
    graph: Graph,
    numbers: Numbers,
    intervals: Intervals,
    direction: float,
    maximize: bool,
    arrays: tuple[LaneArray, LaneArray, LaneArray],
    flat: tuple[Floats, Floats, Floats, Floats],
    asked: Ints,
    steps: int,
) -> None:
    """Step back and forth between two arrays, noting the values at the asked states before each step."""
    source, result, trace = arrays
    flat_source, flat_result, entries, radii = flat
    _, _, free, _, order = intervals
    for step in range(steps):
        for index in range(len(asked)):
            store(trace, step * len(asked) + index, load(source, asked[index]))
        for choice in range(len(free)):
            if step == 0 or (free[choice] > 0 and not _is_in_order(graph, order, choice, direction, flat_source)):
                _choose(graph, intervals, choice, direction, flat_source, entries, radii)
        sweep(graph, numbers, maximize, source, result, as_long(0), len(source), as_long(1))
        source, result, flat_source, flat_result = result, source, flat_result, flat_source
