"""Nature's move in a row of intervals: sort the successors by value, and fill the best ones first.

Each choice has a pattern of its own with one vertex, which these kernels rewrite. All others just read it.

In any order of the successors, nature gives the first k the probability min(their upper ends, 1 - the lower ends of
the rest). Over a box, the widest intervals bound that from above, and the narrowest from below, even if their ends
cross and hold no distribution. The expected value is monotone in each such sum, so both give bounds that converge.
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
# probability that the lower ends leave free, and 1 or -1 to seek high or low values. By edge: scratch space for keys,
# and the last order of each row. In a row whose ends are only bounded, as over a box, the free part is infinite, and
# the upper end stands for the width.
Intervals = tuple[Floats, Floats, Floats, Floats, Floats, Ints]


@subroutine
def _choose(
    graph: Graph, intervals: Intervals, choice: int, values: Floats, entries: Floats, radii: Floats
) -> tuple[float, float]:
    """Write the best distribution of one row. Returns by how much it changes the value, and its rounding error."""
    _, edge_start, target, _ = graph
    lower, width, free, direction, keys, order = intervals
    begin, end = edge_start[choice], edge_start[choice + 1]
    if free[choice] > 0:
        for position in range(begin, end):
            keys[position] = -direction[choice] * values[target[order[position]]]
        sort_together(keys, order, begin, end)
    rounding = (end - begin + 8) * ROUNDOFF
    # Rounding or underflow may move this much probability between the entries at which the free part runs out.
    doubt = 2 * rounding * free[choice] + (1 / HUGE if free[choice] > 0 else 0.0)
    rest, gain, error = free[choice], 0.0, 0.0
    is_bounded, given, most, owed = rest == np.inf, 0.0, 0.0, 0.0
    if is_bounded:
        for edge in range(begin, end):
            owed += lower[edge + 2 * choice]
        doubt = 5 * rounding * max(owed, 1.0)  # Each weight is the difference of two sums.
    for position in range(begin, end):
        entry, value = order[position] + 2 * choice, values[target[order[position]]]
        if is_bounded:
            most, owed = most + width[entry], owed - lower[entry]
            total = 1.0 if position == end - 1 else max(given, min(most, 1 - owed, 1.0))
            weight, radius, given = total - given, doubt, total
            if direction[choice] > 0:  # The widest interval holds the weight, so a narrow one limits its error.
                weight = max(lower[entry], min(weight, width[entry]))
                radius = min(doubt, 2 * abs(width[entry] - lower[entry])) + rounding * weight
        else:
            weight = lower[entry] + max(0.0, min(rest, width[entry]))
            radius = rounding * weight
            if rest > -doubt and rest - width[entry] < doubt:
                radius += min(doubt, 2 * width[entry])
            rest -= width[entry]
        gain += (weight - entries[entry]) * value
        error += radius * abs(value)
        entries[entry], radii[entry] = weight, max(radius, 1 / HUGE) if radius > 0 or weight > 0 else 0.0
    return abs(gain), error if error < HUGE else HUGE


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
    graph: Graph, intervals: Intervals, slack: float, values: Floats, entries: Floats, radii: Floats
) -> float:
    """Pick each row's best distribution, and add `slack` times its rounding error to its reward.

    Returns the largest gain over the previous distribution, as a multiple of that error.
    """
    lower, width, free, _, _, _ = intervals
    largest_gain = 0.0
    for choice in range(len(free)):
        gain, error = _choose(graph, intervals, choice, values, entries, radii)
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
    maximize: bool,
    arrays: tuple[LaneArray, LaneArray, LaneArray],
    flat: tuple[Floats, Floats, Floats, Floats],
    asked: Ints,
    steps: int,
) -> None:
    """Step back and forth between two arrays, noting the values at the asked states before each step."""
    source, result, trace = arrays
    flat_source, flat_result, entries, radii = flat
    _, _, free, direction, _, order = intervals
    for step in range(steps):
        for index in range(len(asked)):
            store(trace, step * len(asked) + index, load(source, asked[index]))
        for choice in range(len(free)):
            if step == 0 or (
                free[choice] > 0 and not _is_in_order(graph, order, choice, direction[choice], flat_source)
            ):
                _choose(graph, intervals, choice, flat_source, entries, radii)
        sweep(graph, numbers, maximize, source, result, as_long(0), len(source), as_long(1))
        source, result, flat_source, flat_result = result, source, flat_result, flat_source
