"""Bounds on a problem over a cell, from values that pass an exact inductive check at every vertex of every row."""

from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from flint import fmpq, fmpq_mpoly

from parametric.algebra.polynomials import common_factor
from parametric.algebra.table import ONE, FunctionTable
from parametric.elimination.exact import Lookahead, Rationals, evaluate_policy, solve_exactly
from parametric.reduction.problem import Absorption, Problem, Ratio
from parametric.statespace.sparse import Rows
from parametric.support.arrays import Ints, starts_of
from regions.recheck.cells import Cell, Undecided, bernstein

_MOST_VERTICES = 1024  # Each is a choice in a game that is solved in exact arithmetic.


def bound(problem: Problem, cell: Cell, *, upper: bool) -> Sequence[fmpq]:
    """For each state of a problem without steps, a bound that holds wherever the signs are as inside the cell.

    Values that no vertex of any choice improves bound every absorbing policy. The other side of an optimum is
    bounded by any one absorbing policy; that of the cell's sample absorbs wherever the edges are the same.
    """
    policy = None
    if problem.maximize != upper and not problem.is_chain:
        if isinstance(problem.horizon, Ratio):
            raise Undecided("this side of a long-run optimum is rechecked only by functions")
        policy = solve_exactly(problem, cell.sample).policy[0]
    inner = bound(problem.inner.problem, cell, upper=upper) if problem.inner else ()
    relaxed = _relaxed(problem, cell, policy, inner, upper)
    try:
        values, (best,) = solve_exactly(relaxed, ())
    except ZeroDivisionError:
        raise Undecided("the corners of the rows form a loop that never ends") from None
    numbers = Rationals(relaxed.functions, ())
    lookahead, side, potentials = Lookahead(relaxed, numbers), 1 if upper else -1, values
    durations = relaxed.durations
    if isinstance(relaxed.horizon, Ratio):
        values, potentials = evaluate_policy(relaxed, best, numbers, {})
    for state, potential in enumerate(potentials):
        for choice in lookahead.choices(state):
            # A long-run ratio is a bound if no choice gains once its duration is charged at that rate.
            charge = values[state] * numbers[int(durations[choice])]
            if side * (lookahead(choice, potentials) - charge - potential) > 0:
                raise Undecided("the values of the relaxed model are not inductive")
    return values


def _relaxed(problem: Problem, cell: Cell, policy: Ints | None, inner: Sequence[fmpq], upper: bool) -> Problem:
    """A problem without parameters, in which each vertex of each choice is a choice."""
    table, rows = FunctionTable(()), problem.rows
    choice_start, edge_start = rows.choice_start.tolist(), rows.edge_start.tolist()
    all_targets, all_weights, all_rewards = rows.target.tolist(), rows.weight.tolist(), problem.reward.tolist()
    all_durations = problem.durations.tolist() if isinstance(problem.horizon, Ratio) else [ONE] * rows.num_choices

    @cache
    def vertices(reward: int, duration: int, *weights: int) -> list[tuple[int, int, list[int], list[int]]]:
        """The reward, the duration, and the places and weights of the edges that are left."""
        found = []
        for gain, time, *row in _vertices(problem.functions, reward, (duration, *weights), cell):
            if not time or (isinstance(problem.horizon, Ratio) and not all(row)):
                raise Undecided("a long-run value depends on an edge that vanishes on the border of the box")
            places = [place for place, weight in enumerate(row) if weight]
            kept = [table.constant(row[place]) for place in places]
            found.append((table.constant(gain), table.constant(time), places, kept))
        return found

    counts, lengths, targets, weights, rewards, durations, finals = (list[int]() for _ in range(7))
    for state, final in enumerate(problem.final.tolist()):
        choices, before = range(choice_start[state], choice_start[state + 1]), len(rewards)
        for choice in [int(policy[state])] if choices and policy is not None else choices:
            first, end = edge_start[choice], edge_start[choice + 1]
            corners = vertices(all_rewards[choice], all_durations[choice], *all_weights[first:end])
            for reward, duration, places, row in corners:
                rewards.append(reward)
                durations.append(duration)
                lengths.append(len(row))
                weights += row
                targets += [all_targets[first + place] for place in places]
        counts.append(len(rewards) - before)
        if problem.inner is not None and problem.inner.state[state] >= 0:
            finals.append(table.constant(inner[problem.inner.state[state]]))
        else:
            ends = [vertex[0] for vertex in vertices(final, ONE)]
            finals.append((max if upper else min)(ends, key=lambda index: table.value(index) or 0))
    columns = counts, lengths, targets, weights, rewards, finals
    count, length, target, weight, gain, worth = (np.array(column, np.int32) for column in columns)
    horizon = Ratio(np.array(durations, np.int32)) if isinstance(problem.horizon, Ratio) else Absorption()
    rows = Rows(starts_of(count), starts_of(length), target, weight)
    return Problem(table, rows, gain, worth, upper, horizon=horizon)


def _vertices(functions: FunctionTable, reward: int, weights: Sequence[int], cell: Cell) -> list[tuple[fmpq, ...]]:
    """Points whose convex hull holds the reward and the weights, which are positive, at every point of the cell."""
    row = [functions[index] for index in (reward, *weights)]
    if all(function.is_constant() for function in row):
        return [tuple(function.evaluate(cell.sample) for function in row)]
    if any(cell.sign(weight) <= 0 for weight in row[1:]):
        raise Undecided("an edge is missing in the box")
    common = reduce(_least_multiple, (function.denominator for function in row))
    if 0 in cell.polynomial_signs(common):
        raise Undecided("a reward has a pole in the box")
    parts = [common, *(function.numerator * (common / function.denominator) for function in row)]
    axes, table = bernstein([part.subs(cell.flat) for part in parts] if cell.flat else parts, cell.sides)
    cell.axes.update(axes)
    columns = [column for column in table.reshape(len(parts), -1).T.tolist() if any(column)]
    if any(scale * columns[0][0] <= 0 for scale, *_ in columns):
        raise Undecided("a denominator is close to zero in the box")
    found = list(dict.fromkeys(tuple(entry / scale for entry in entries) for scale, *entries in columns))
    if len(found) > _MOST_VERTICES or any(weight < 0 for vertex in found for weight in vertex[1:]):
        raise Undecided("a row has too many corners, or one that is no distribution")
    return found


def _least_multiple(left: fmpq_mpoly, right: fmpq_mpoly) -> fmpq_mpoly:
    return left * (right / common_factor(left, right))
