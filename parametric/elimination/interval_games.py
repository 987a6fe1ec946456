"""Exact values of problems with intervals: nature's strategy iteration around the exact solver."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
from flint import fmpq

from parametric.algebra.table import ZERO
from parametric.elimination.chain_values import require_rational
from parametric.elimination.exact import solve_exactly
from parametric.errors import UnsupportedError
from parametric.graph.graph import keep_edges
from parametric.reduction.intervals import LOWER_END, UPPER_END, IntervalProblem
from parametric.reduction.problem import Problem, Ratio, Steps
from parametric.support.arrays import distinct


def has_exact_values(problem: Problem) -> bool:
    """False for a long run in which nature has a say."""
    if not isinstance(problem, IntervalProblem):
        return True
    if isinstance(problem.horizon, Ratio) and not all(
        problem.functions[w].is_constant() for w in distinct(problem.rows.weight)
    ):
        return False
    return problem.inner is None or has_exact_values(problem.inner.problem)


def exact_values(problem: Problem, point: Sequence[Fraction]) -> Sequence[fmpq]:
    """The value of each state of a problem with or without intervals."""
    if not isinstance(problem, IntervalProblem):
        return solve_exactly(problem, point).values
    require_rational(problem)
    functions, final = problem.functions, problem.final.copy()
    if problem.inner is not None:
        inherited = exact_values(problem.inner.problem, point)
        for state in np.flatnonzero(problem.inner.state >= 0):
            final[state] = functions.constant(inherited[problem.inner.state[state]])
    outermost = replace(problem, final=final, inner=None)
    nature = _Nature(problem)
    if not nature.has_a_say:
        return solve_exactly(outermost, LOWER_END).values
    if isinstance(problem.horizon, Ratio):
        raise UnsupportedError("a long-run value of an interval model has bounds, but no exact value here")

    if isinstance(problem.horizon, Steps):
        values: Sequence[fmpq] = [functions[index].evaluate(LOWER_END) for index in final.tolist()]
        for _ in range(problem.steps):
            nature.improve(values)
            values = nature.step(values)
        return values
    while True:
        weight = np.array([functions.constant(share) for row in nature.rows for share in row], np.int32)
        rows = keep_edges(replace(problem.rows, weight=weight), weight != ZERO)
        values = solve_exactly(replace(outermost, rows=rows), LOWER_END).values
        if not nature.improve(values):
            return values


class _Nature:
    """A distribution for each choice. The first ones use every edge, so they leave no path stuck."""

    def __init__(self, problem: IntervalProblem) -> None:
        self._problem = problem
        spans = list(pairwise(problem.rows.edge_start.tolist()))
        weights = [problem.functions[index] for index in problem.rows.weight.tolist()]
        self._targets = [problem.rows.target[begin:end].tolist() for begin, end in spans]
        self._lower = [[weight.evaluate(LOWER_END) for weight in weights[begin:end]] for begin, end in spans]
        self._upper = [[weight.evaluate(UPPER_END) for weight in weights[begin:end]] for begin, end in spans]
        self.has_a_say = self._lower != self._upper
        self.rows: list[list[fmpq]] = []
        for lower, upper in zip(self._lower, self._upper, strict=True):
            room = sum(upper, fmpq(0)) - sum(lower, fmpq(0))
            share = (1 - sum(lower, fmpq(0))) / room if room else room
            self.rows.append([low + share * (high - low) for low, high in zip(lower, upper, strict=True)])

    def improve(self, values: Sequence[fmpq]) -> bool:
        """Fill the best successors first, wherever that is strictly better. Returns whether any row changed."""
        changed, maximizes = False, self._problem.nature_maximizes
        for choice, targets in enumerate(self._targets):
            row, free = self._lower[choice].copy(), 1 - sum(self._lower[choice], fmpq(0))
            for edge in sorted(
                range(len(row)), key=[values[target] for target in targets].__getitem__, reverse=maximizes
            ):
                extra = min(free, self._upper[choice][edge] - row[edge])
                row[edge] += extra
                free -= extra
            if self._expected(row, choice, values) != self._expected(self.rows[choice], choice, values):
                self.rows[choice], changed = row, True
        return changed

    def step(self, values: Sequence[fmpq]) -> list[fmpq]:
        problem = self._problem
        worth = [
            problem.functions[reward].evaluate(LOWER_END) + self._expected(self.rows[choice], choice, values)
            for choice, reward in enumerate(problem.reward.tolist())
        ]
        best = max if problem.maximize else min
        spans = pairwise(problem.rows.choice_start.tolist())
        return [best(worth[begin:end], default=value) for value, (begin, end) in zip(values, spans, strict=True)]

    def _expected(self, row: list[fmpq], choice: int, values: Sequence[fmpq]) -> fmpq:
        return sum((share * values[target] for share, target in zip(row, self._targets[choice], strict=True)), fmpq(0))
