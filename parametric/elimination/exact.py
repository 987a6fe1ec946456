"""Exact values and optimal policies at one point."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Generic, NamedTuple, assert_never

import numpy as np
from flint import fmpq, fmpq_mat

from parametric.algebra.numbers import to_fmpq
from parametric.algebra.table import ZERO, FunctionTable
from parametric.elimination.chain import cut_open, first_choices, induced_chain
from parametric.elimination.chain_values import closed_components, long_run_ratios, require_rational
from parametric.elimination.eliminate import DURATION, REWARD, Arithmetic, Number, System
from parametric.graph.components import strong_components
from parametric.reduction.problem import Absorption, Problem, Ratio, Steps, Time
from parametric.support.arrays import Ints, Mask, owners, starts_of
from parametric.support.calls import check_cancelled
from parametric.support.progress import Progress
from parametric.support.settings import limits

_SMALLEST_DENSE_BLOCK = 12


class ExactSolution(NamedTuple):
    values: Sequence[fmpq]
    policy: list[Ints]  # For the problem, then for each inner one. Under a step bound, the first step's choices.


class Rationals(Arithmetic[fmpq]):
    def __init__(self, functions: FunctionTable, point: Sequence[Fraction | fmpq]) -> None:
        self.functions = functions
        self.point = [value if isinstance(value, fmpq) else to_fmpq(value) for value in point]

    def __missing__(self, index: int) -> fmpq:
        return self.setdefault(index, self.functions.evaluate(index, self.point))

    def solve_dense(self, rows: System[fmpq]) -> System[fmpq] | None:
        if len(rows) < _SMALLEST_DENSE_BLOCK:
            return None
        matrix = fmpq_mat([[int(other == state) - row.get(other, 0) for other in rows] for state, row in rows.items()])
        keys = (REWARD, DURATION)
        solved = matrix.solve(fmpq_mat([[row.get(key, 0) for key in keys] for row in rows.values()])).tolist()
        return {state: dict(zip(keys, values, strict=True)) for state, values in zip(rows, solved, strict=True)}


class Lookahead(Generic[Number]):
    """What one choice is worth, given the values of all states."""

    def __init__(self, problem: Problem, arithmetic: Arithmetic[Number]) -> None:
        self.arithmetic = arithmetic
        rows = problem.rows
        self.choice_start, self.edge_start = rows.choice_start.tolist(), rows.edge_start.tolist()
        self.target, self.weight, self.reward = rows.target.tolist(), rows.weight.tolist(), problem.reward.tolist()

    def choices(self, state: int) -> range:
        return range(self.choice_start[state], self.choice_start[state + 1])

    def __call__(self, choice: int, values: Sequence[Number] | Mapping[int, Number]) -> Number:
        check_cancelled()
        total = self.arithmetic[self.reward[choice]]
        for edge in range(self.edge_start[choice], self.edge_start[choice + 1]):
            total = total + self.arithmetic[self.weight[edge]] * values[self.target[edge]]
        return total


def solve_exactly(
    problem: Problem, point: Sequence[Fraction | fmpq], policy: list[Ints] | None = None
) -> ExactSolution:
    """The value of each state, and an optimal policy. `policy` is a guess to start from; it may be a poor one."""
    require_rational(problem)
    numbers = Rationals(problem.functions, point)
    given: dict[int, fmpq] = {}
    inner_policy: list[Ints] = []
    if problem.inner is not None:
        inner_values, inner_policy = solve_exactly(problem.inner.problem, point, policy[1:] if policy else None)
        linked = np.flatnonzero(problem.inner.state >= 0)
        if not isinstance(problem.horizon, Steps):
            linked = linked[np.diff(problem.rows.choice_start)[linked] == 0]
        given = {state: inner_values[problem.inner.state[state]] for state in linked.tolist()}
    problem = _without_vanished_edges(problem, numbers)
    choices = first_choices(problem)
    if policy:
        is_own = (policy[0] >= problem.rows.choice_start[:-1]) & (policy[0] < problem.rows.choice_start[1:])
        choices[is_own] = policy[0][is_own]
    match problem.horizon:
        case Steps(count):
            values = _repeat_steps(problem, count, numbers, given, choices)
        case Ratio(duration):
            values = _optimise_ratio(problem, duration, numbers, choices)
        case Absorption() | Time():  # A time has been refused.
            values = _optimise_total(problem, numbers, given, choices)
        case _:
            assert_never(problem.horizon)
    return ExactSolution(values, [choices, *inner_policy])


def _without_vanished_edges(problem: Problem, numbers: Rationals) -> Problem:
    return without_edges(problem, [index for index in np.unique(problem.rows.weight).tolist() if not numbers[index]])


def without_edges(problem: Problem, vanished: list[int]) -> Problem:
    """The problem without the edges that have these weights."""
    if not vanished:
        return problem
    rows = problem.rows
    kept = ~np.isin(rows.weight, vanished)
    edge_start = starts_of(kept.astype(np.int32))[rows.edge_start]
    return replace(
        problem, rows=replace(rows, edge_start=edge_start, target=rows.target[kept], weight=rows.weight[kept])
    )


def _improve(worth: Mapping[int, fmpq], state: int, policy: Ints, maximize: bool) -> bool:
    """Switch to the best of these choices, if it is strictly better."""
    best = (max if maximize else min)(worth, key=worth.__getitem__)
    if worth[best] == worth[int(policy[state])]:
        return False
    policy[state] = best
    return True


def _repeat_steps(problem: Problem, steps: int, numbers: Rationals, given: dict[int, fmpq], policy: Ints) -> list[fmpq]:
    values = [given.get(state, numbers[final]) for state, final in enumerate(problem.final.tolist())]
    lookahead = Lookahead(problem, numbers)
    moving = [(state, lookahead.choices(state)) for state in np.flatnonzero(policy >= 0).tolist()]
    with Progress("stepping", steps, "steps") as progress:
        for step in range(steps):
            previous = values.copy()
            for state, choices in moving:
                if len(choices) == 1:
                    values[state] = lookahead(choices[0], previous)
                else:
                    worth = {choice: lookahead(choice, previous) for choice in choices}
                    _improve(worth, state, policy, problem.maximize)
                    values[state] = worth[int(policy[state])]
            if values == previous:
                break
            if step % 64 == 63:
                bits = max(value.height_bits() for value in values)
                limits.require("number_bits", bits, f"after {step + 1:,} steps, the size in bits of an exact value")
            progress.update(step)
    return values


def _optimise_total(problem: Problem, numbers: Rationals, given: dict[int, fmpq], policy: Ints) -> list[fmpq]:
    """Policy iteration. Strict improvement keeps a policy absorbing, since the others are infinitely bad."""
    states = range(problem.rows.num_states)

    def evaluate() -> list[fmpq]:
        rows = numbers.solve(induced_chain(problem, policy), np.arange(len(states), dtype=np.int32), given)
        return [rows[state].get(REWARD, numbers[ZERO]) for state in states]

    if problem.rows.num_choices == np.count_nonzero(policy >= 0):
        return evaluate()
    steer(problem, policy, policy < 0)
    lookahead = Lookahead(problem, numbers)
    order = [state for state in strong_components(problem.rows).order.tolist() if lookahead.choices(state)]
    while True:
        values, improved = evaluate(), False
        # Passing improvements on within the sweep settles an acyclic part at once.
        for state in order:
            if improved or len(lookahead.choices(state)) > 1:
                worth = {choice: lookahead(choice, values) for choice in lookahead.choices(state)}
                improved |= _improve(worth, state, policy, problem.maximize)
                values[state] = worth[int(policy[state])]
        if not improved:
            return values


def steer(problem: Problem, policy: Ints, goal: Mask) -> None:
    """Make every state reach the goal, changing the policy only in states that do not."""
    rows = problem.rows
    by_target = np.argsort(rows.target, kind="stable")
    arriving = owners(rows.edge_start)[by_target].tolist()
    start = starts_of(np.bincount(rows.target, minlength=rows.num_states)).tolist()
    owner, current, reached = owners(rows.choice_start).tolist(), policy.tolist(), goal.tolist()
    frontier, detours = np.flatnonzero(goal).tolist(), list[int]()
    while frontier or detours:
        if frontier:
            state = frontier.pop()
        else:
            choice = detours.pop()
            state = owner[choice]
            if reached[state]:
                continue
            reached[state], policy[state] = True, choice
        for choice in arriving[start[state] : start[state + 1]]:
            source = owner[choice]
            if not reached[source] and current[source] == choice:
                reached[source] = True
                frontier.append(source)
            elif not reached[source]:
                detours.append(choice)


def gains_and_biases(
    problem: Problem, policy: Ints, arithmetic: Arithmetic[Number]
) -> tuple[list[Number], list[Number]]:
    """Each state's long-run ratio and relative value, under a policy with one recurrent class in each component."""
    chain = induced_chain(problem, policy)
    references = closed_components(chain)[1]
    component = strong_components(problem.rows).component
    rows = arithmetic.solve(cut_open(chain, references), np.arange(len(policy), dtype=np.int32), {})
    totals = [(rows[state].get(REWARD, arithmetic[ZERO]), rows[state][DURATION]) for state in range(len(policy))]
    ratio = {int(component[state]): totals[state][0] / totals[state][1] for state in references.tolist()}
    gains = [ratio[number] for number in component.tolist()]
    return gains, [reward - gain * duration for gain, (reward, duration) in zip(gains, totals, strict=True)]


def _optimise_ratio(problem: Problem, duration: Ints, numbers: Rationals, policy: Ints) -> list[fmpq]:
    """Policy iteration that keeps only the best recurrent class of each component."""
    component = strong_components(problem.rows).component
    lookahead = Lookahead(problem, numbers)
    choosing = np.flatnonzero(np.diff(problem.rows.choice_start) > 1).tolist()
    while True:
        chain = induced_chain(problem, policy)
        classes, references = closed_components(chain)
        if not choosing or len(references) > component.max() + 1:
            ranked = sorted(zip(long_run_ratios(chain, numbers, references), references.tolist(), strict=True))
            best = {int(component[pair[1]]): pair for pair in (ranked if problem.maximize else reversed(ranked))}
            if not choosing:
                return [best[number][0] for number in component.tolist()]
            steer(problem, policy, np.isin(classes, [classes[state] for _, state in best.values()]))
        gains, biases = gains_and_biases(problem, policy, numbers)
        improved = False
        for state in choosing:
            worth = {
                choice: lookahead(choice, biases) - gains[state] * numbers[int(duration[choice])]
                for choice in lookahead.choices(state)
            }
            improved |= _improve(worth, state, policy, problem.maximize)
        if not improved:
            return gains
