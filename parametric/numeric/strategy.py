"""Strategy iteration with subtraction-free elimination, and the proofs that turn its result into a bound."""

import numpy as np

from parametric.algebra.numbers import ROUNDOFF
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
from parametric.numeric.sweeps import HUGE, UNDERFLOW, Numbers, state_value, sweep, vertex_value
from parametric.support.arrays import Ints, Mask
from parametric.support.kernels import as_long, kernel, subroutine

# The arrays of a `Plan`: order, earlier_start, earlier, later_start, later.
Pivots = tuple[Ints, Ints, Ints, Ints, Ints]

# Each state has these rows in `notes`, which is laid out state by state.
CHOICE, VERTEX, ERROR, RATE, LEAK, WORK, EXIT, GATHERED, PLAIN = range(9)
NOTES = 9

# The rows of `status`: three flags, then numbers. The scheduler switches only to gain LOYALTY rounding errors.
SWITCHED, NATURE_SWITCHED, UNPROVEN, LOYALTY, SLACK, SPREAD, SMALLEST, CHANGE = range(8)
STATUS = 8

_MOST_ROUNDS = 120  # Rounding can keep strategies switching. After half of these, any proven bound will do.
_SIMULTANEOUS_ROUNDS = 10  # Both players switch at once at first, which is quicker but can go in circles.
_NEGLIGIBLE_CHANGE = 1e-10  # Switches that move no value by this share are far below the usual precision.
# Slack that has raised a value by this share has spoilt the bound.
_SPOILT = 1e-7
_LEAST_CLIMBS = 300  # A sweep may carry a rise only one state further, so small components get many too.
_FIRST_SLACK = 8.0  # In rounding errors of a row: the solve and the check each make some.
_USUAL_LOYALTY, _LOYALTY_AFTER_SWEEPS = 2.0, 1e7  # Both choices are rounded; and sweeps leave rougher values.
_FILL_PER_SWEEP = 8  # Elimination costs the square of the fill, and a sweep about this much, for each state.
_DIRECT_TOLERANCE = 2e-7  # Twice this is within the usual precision, so no inductive proof is needed.
# Products of two numbers above this do not underflow.
_SAFE_FACTOR = 1e-140
# Where a strategy never leaves, pretending that it leaks at this rate makes its reward huge but comparable.
_TRAP_LEAK = 1e-100


@subroutine
def _unless_zero(number: Lanes) -> Lanes:
    return where(number, magnitude(number), 1.0)


@kernel
def forget_strategies(notes: LaneArray, status: LaneArray, begin: int, end: int) -> None:
    for state in range(begin, end):
        store(notes, state * NOTES + CHOICE, -1.0)
        store(notes, state * NOTES + VERTEX, -1.0)
    store(status, SLACK, 0.0)
    store(status, LOYALTY, _USUAL_LOYALTY)


@kernel
def improve(
    graph: Graph,
    numbers: Numbers,
    maximize: bool,
    values: LaneArray,
    notes: LaneArray,
    status: LaneArray,
    begin: int,
    end: int,
) -> bool:
    """Let both players switch where they gain more than rounding explains, and check that `values` is inductive.

    A step costs RATE for each unit of its duration. Returns whether either player had any alternative.
    """
    choice_start, edge_start, target, pattern = graph
    entry_start, entries, _, _ = numbers
    direction = 1.0 if maximize else -1.0
    switched = nature_switched = unproven = spread(values, 0.0)
    alternatives = False
    for state in range(begin, end):
        row = state * NOTES
        old_choice, old_vertex, rate = load(notes, row + CHOICE), load(notes, row + VERTEX), load(notes, row + RATE)
        best_score = best_bound = spread(values, -np.inf)
        best_choice = best_vertex = best_error = spread(values, 0.0)
        for choice in range(choice_start[state], choice_start[state + 1]):
            first, last = edge_start[choice], edge_start[choice + 1]
            score = bound = spread(values, -np.inf)
            vertex = choice_error = spread(values, 0.0)
            for entry in range(entry_start[pattern[choice]], entry_start[pattern[choice] + 1], last - first + 2):
                total, error, cap = vertex_value(target, first, last, numbers, entry, values)
                bound = greater(bound, lesser(total + error, cap))
                total = total - rate * load(entries, entry + last - first + 1) + where(old_vertex == entry, error, 0.0)
                total = greater(lesser(total, HUGE), -HUGE)
                vertex = where(total > score, entry, vertex)
                choice_error = greater(error, choice_error)
                score = greater(total, score)
                alternatives |= entry > entry_start[pattern[choice]] or choice > choice_start[state]
            kept = old_choice == choice
            nature_switched = where(kept, where(vertex == old_vertex, nature_switched, 1.0), nature_switched)
            loyalty = lesser(load(status, LOYALTY) * choice_error, load(status, LOYALTY) * HUGE)
            score = direction * score + where(kept, loyalty, 0.0)
            better = score > best_score
            best_choice, best_vertex = where(better, choice, best_choice), where(better, vertex, best_vertex)
            best_error, best_score = where(better, choice_error, best_error), where(better, score, best_score)
            best_bound = greater(best_bound, direction * bound)
        switched = where(best_choice == old_choice, switched, 1.0)
        unproven = greater(unproven, direction * best_bound > load(values, state))
        store(notes, row + CHOICE, best_choice)
        store(notes, row + VERTEX, best_vertex)
        store(notes, row + ERROR, best_error)
    store(status, SWITCHED, greater(switched, nature_switched))
    store(status, NATURE_SWITCHED, nature_switched)
    store(status, UNPROVEN, unproven)
    return alternatives


@kernel
def evaluate(
    graph: Graph,
    numbers: Numbers,
    steps: Pivots,
    values: LaneArray,
    notes: LaneArray,
    status: LaneArray,
    factors: LaneArray,
    begin: int,
    end: int,
) -> None:
    """Solve for the noted strategies, with SLACK times the noted error added to each reward.

    A step costs RATE, and ends the run with weight LEAK, for each unit of its duration. This is the
    elimination of Grassmann, Taksar and Heyman. Changing one row by a relative e changes each value by at
    most about 2e (matrix-tree theorem), so SPREAD, the sum of those e over all roundings and inputs, bounds
    the relative error, provided that rewards have one sign and that SMALLEST rules out underflow.
    """
    choice_start, edge_start, target, pattern = graph
    entry_start, entries, radii, _ = numbers
    order, earlier_start, earlier, later_start, later = steps
    nothing = spread(values, 0.0)
    relative = positive = negative = nothing
    smallest = spread(values, 1.0)
    roundings = 0.0
    for step in range(begin, end):
        state = order[step]
        row = state * NOTES
        leaving = reward_error = row_error = nothing
        gathered = where(load(status, SLACK), load(status, SLACK) * load(notes, row + ERROR), 0.0)
        for choice in range(choice_start[state], choice_start[state + 1]):
            first, degree = edge_start[choice], edge_start[choice + 1] - edge_start[choice]
            for entry in range(entry_start[pattern[choice]], entry_start[pattern[choice] + 1], degree + 2):
                taken = (load(notes, row + CHOICE) == choice) * (load(notes, row + VERTEX) == entry)
                if not any_lane(taken):
                    continue
                duration = taken * load(entries, entry + degree + 1)
                gathered = gathered + taken * load(entries, entry + degree) - duration * load(notes, row + RATE)
                leaving = multiply_add(duration, load(notes, row + LEAK), leaving)
                reward_error = load(radii, entry + degree)
                for offset in range(degree):
                    successor = target[first + offset]
                    weight, radius = taken * load(entries, entry + offset), load(radii, entry + offset)
                    row_error = greater(radius / weight, row_error)
                    smallest = lesser(_unless_zero(weight), smallest)
                    if begin <= successor < end:
                        store(notes, successor * NOTES + WORK, load(notes, successor * NOTES + WORK) + weight)
                    else:
                        value = where(weight, load(values, successor), 0.0)
                        leaving, gathered = leaving + weight, multiply_add(weight, value, gathered)
                        reward_error = multiply_add(radius, magnitude(value), reward_error)
                        smallest = lesser(_unless_zero(value), smallest)
        relative = relative + greater(reward_error / magnitude(gathered), row_error)
        positive, negative = greater(positive, gathered > 0.0), greater(negative, gathered < 0.0)

        for index in range(earlier_start[step], earlier_start[step + 1]):
            source = earlier[index]
            pivot = order[source] * NOTES
            weight = load(notes, pivot + WORK)
            store(notes, pivot + WORK, 0.0)
            roundings += later_start[source + 1] - later_start[source] + 4
            if any_lane(weight):
                smallest = lesser(_unless_zero(weight), smallest)
                leaving = multiply_add(weight, load(notes, pivot + EXIT), leaving)
                gathered = multiply_add(weight, load(notes, pivot + GATHERED), gathered)
                for position in range(np.uint32(later_start[source]), np.uint32(later_start[source + 1])):
                    work = later[position] * NOTES + WORK
                    store(notes, work, multiply_add(weight, load(factors, position), load(notes, work)))

        store(notes, row + WORK, 0.0)
        mass = leaving
        for position in range(later_start[step], later_start[step + 1]):
            mass = mass + load(notes, later[position] * NOTES + WORK)
        smallest = lesser(mass, smallest)
        leaving, mass = where(mass, leaving, _TRAP_LEAK), where(mass, mass, _TRAP_LEAK)
        scale = 1.0 / greater(mass, 1 / HUGE)
        for position in range(later_start[step], later_start[step + 1]):
            work = later[position] * NOTES + WORK
            store(factors, position, load(notes, work) * scale)
            smallest = lesser(_unless_zero(load(notes, work)), smallest)
            store(notes, work, 0.0)
        store(notes, row + EXIT, leaving * scale)
        store(notes, row + GATHERED, greater(lesser(gathered * scale, HUGE), -HUGE))
        smallest = lesser(lesser(_unless_zero(leaving), _unless_zero(gathered)), smallest)
        roundings += 2 * (later_start[step + 1] - later_start[step] + 4)

    largest = change = nothing
    for step in range(end - 1, begin - 1, -1):
        value = load(notes, order[step] * NOTES + GATHERED)
        for position in range(later_start[step], later_start[step + 1]):
            value = multiply_add(load(factors, position), load(values, later[position]), value)
        smallest = lesser(_unless_zero(value), smallest)
        largest = greater(largest, lesser(magnitude(value), np.inf))
        change = greater(magnitude(value - load(values, order[step])) / (magnitude(value) + UNDERFLOW), change)
        store(values, order[step], value)
    usable = (positive * negative == 0.0) * (largest < HUGE / 2)
    store(status, SPREAD, where(usable, relative + 2 * ROUNDOFF * roundings, np.inf))
    store(status, SMALLEST, smallest)
    store(status, CHANGE, change)


@subroutine
def _climb(
    graph: Graph,
    numbers: Numbers,
    maximize: bool,
    values: LaneArray,
    notes: LaneArray,
    status: LaneArray,
    begin: int,
    end: int,
) -> None:
    """Try to improve the bounds of the UNPROVEN lanes, by raising the PLAIN values until they are inductive.

    A maximiser that can linger almost for ever collects the slack in every step. It lingers on a plateau of values,
    though, and sweeps raise no state above its highest successor.
    """
    pending, found = load(status, UNPROVEN), spread(values, 0.0)
    for state in range(begin, end):
        bound = load(values, state)
        store(values, state, lesser(load(notes, state * NOTES + PLAIN), load(numbers[3], 0)))
        store(notes, state * NOTES + PLAIN, bound)
    for _ in range(_LEAST_CLIMBS + (end - begin) // 4):
        raised = spread(values, 0.0)
        for state in range(begin, end):
            value, wanted = load(values, state), state_value(graph, numbers, maximize, values, state)
            raised = greater(raised, wanted > value)
            store(values, state, greater(wanted, value))
        found = pending * (raised == 0.0)
        if not any_lane(pending * raised):
            break
    for state in range(begin, end):
        bound = load(notes, state * NOTES + PLAIN)
        store(values, state, where(found, lesser(load(values, state), bound), bound))


@kernel
def solve_components(
    graph: Graph,
    numbers: Numbers,
    maximize: bool,
    steps: Pivots,
    components: tuple[Ints, Mask],
    values: LaneArray,
    notes: LaneArray,
    status: LaneArray,
    factors: LaneArray,
) -> None:
    """Give each state of these consecutive components, all of them planned, a proven upper bound."""
    start, cyclic = components
    ceiling = load(numbers[3], 0)
    for component in range(len(cyclic)):
        begin, end = as_long(start[component]), as_long(start[component + 1])
        sweep(graph, numbers, maximize, values, values, begin, end, as_long(1))
        if not cyclic[component]:
            continue
        fill = (steps[3][end] - steps[3][begin]) // (end - begin)
        shortcut = as_long(fill * fill // _FILL_PER_SWEEP)
        forget_strategies(notes, status, begin, end)
        alternatives = improve(graph, numbers, maximize, values, notes, status, begin, end)
        has_waited = spread(values, 1.0)
        for round_number in range(_MOST_ROUNDS):
            evaluate(graph, numbers, steps, values, notes, status, factors, begin, end)
            growth = 3 * load(status, SPREAD)
            accurate = (growth < _DIRECT_TOLERANCE) * (load(status, SMALLEST) > _SAFE_FACTOR)
            direct = round_number == 0 and not alternatives and not any_lane(accurate == 0.0)
            for state in range(begin, end):
                value = load(values, state)
                value = value + growth * magnitude(value) if direct else value
                # The ceiling waits until the end, so that a minimiser still sees how much its lingering costs.
                store(values, state, greater(lesser(value, HUGE), -HUGE))
                plain = where(load(status, SLACK), load(notes, state * NOTES + PLAIN), load(values, state))
                store(notes, state * NOTES + PLAIN, plain)
            if direct:
                store(status, UNPROVEN, 0.0)
                break
            improve(graph, numbers, maximize, values, notes, status, begin, end)
            switched, unproven, slack = load(status, SWITCHED), load(status, UNPROVEN), load(status, SLACK)
            # Switches among near ties can go on for many rounds without moving the values.
            waiting = load(status, LOYALTY) == np.inf
            moved = greater(load(status, CHANGE) > _NEGLIGIBLE_CHANGE, has_waited)
            switched, has_waited = switched * moved, waiting
            if round_number > _MOST_ROUNDS // 2:
                # Any inductive vector is a bound; a better strategy would only have made it tighter.
                switched = waiting = spread(values, 0.0)
            if not any_lane(switched + unproven + waiting):
                break
            if shortcut > 0 and round_number < _SIMULTANEOUS_ROUNDS and any_lane(switched * (slack == 0.0)):
                # Where elimination costs many sweeps, a few of them carry the switches much further.
                sweep(graph, numbers, maximize, values, values, begin, end, shortcut)
                store(status, LOYALTY, _LOYALTY_AFTER_SWEEPS)
                improve(graph, numbers, maximize, values, notes, status, begin, end)
                store(status, LOYALTY, _USUAL_LOYALTY)
            # Slack comes once the strategies have settled, since a poor one could linger to collect it.
            store(
                status,
                SLACK,
                where(switched + waiting, slack, where(unproven, greater(2 * slack, _FIRST_SLACK), slack)),
            )
            # Opponents that switch together can go in circles, so in the end the minimiser waits its turn.
            if not maximize and round_number >= _SIMULTANEOUS_ROUNDS:
                store(status, LOYALTY, where(load(status, NATURE_SWITCHED), np.inf, _USUAL_LOYALTY))
        spoilt = load(status, UNPROVEN)
        for state in range(begin, end):
            value, plain = lesser(load(values, state), ceiling), load(notes, state * NOTES + PLAIN)
            spoilt = greater(spoilt, value > plain + _SPOILT * magnitude(plain) + _SAFE_FACTOR)
            store(values, state, where(load(status, UNPROVEN), ceiling, value))
        if any_lane(spoilt):
            store(status, UNPROVEN, spoilt)
            _climb(graph, numbers, maximize, values, notes, status, begin, end)
