"""Exact values of problems with intervals: nature's strategy iteration around the exact solver."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
from flint import fmpq

from parametric.algebra.table import ZERO
from parametric.elimination.chain_values import require_rational
from parametric.elimination.exact import Rationals, solve_exactly
from parametric.errors import UnsupportedError
from parametric.graph.graph import keep_edges
from parametric.reduction.problem import Nature, Problem, Ratio, Steps


def has_exact_values(problem: Problem) -> bool:
    """False for a long run in which nature has a say."""
    if problem.nature and isinstance(problem.horizon, Ratio) and (problem.nature.upper != problem.rows.weight).any():
        return False
    return problem.inner is None or has_exact_values(problem.inner.problem)


def exact_values(problem: Problem, point: Sequence[Fraction]) -> Sequence[fmpq]:
    """The value of each state of a problem with or without intervals."""
    if problem.nature is None:
        return solve_exactly(problem, point).values
    # The copy of the table takes the numbers that belong to this point alone.
    functions, final = problem.functions.widened(()), problem.final.copy()
    outermost = replace(problem, functions=functions, final=final, inner=None, nature=None)
    require_rational(outermost)
    if problem.inner is not None:
        inherited = exact_values(problem.inner.problem, point)
        for state in np.flatnonzero(problem.inner.state >= 0):
            final[state] = functions.constant(inherited[problem.inner.state[state]])
    numbers = Rationals(functions, point)
    nature = _Nature(outermost, problem.nature, numbers)
    if nature.has_a_say and isinstance(problem.horizon, Ratio):
        raise UnsupportedError("a long-run value of an interval model has bounds, but no exact value here")

    if nature.has_a_say and isinstance(problem.horizon, Steps):
        values: Sequence[fmpq] = [numbers[index] for index in final.tolist()]
        for _ in range(problem.steps):
            nature.improve(values)
            values = nature.step(values)
        return values
    while True:
        weight = np.array([functions.constant(share) for row in nature.rows for share in row], np.int32)
        rows = keep_edges(replace(problem.rows, weight=weight), weight != ZERO)
        values = solve_exactly(replace(outermost, rows=rows), point).values
        if not nature.improve(values):
            return values


class _Nature:
    """A distribution for each choice. The first ones use every edge, so they leave no path stuck."""

    def __init__(self, problem: Problem, nature: Nature, numbers: Rationals) -> None:
        self._problem, self._maximizes, self._numbers = problem, nature.maximize, numbers
        spans = list(pairwise(problem.rows.edge_start.tolist()))
        self._targets = [problem.rows.target[begin:end].tolist() for begin, end in spans]
        self._lower = [[numbers[low] for low in problem.rows.weight[begin:end].tolist()] for begin, end in spans]
        self._upper = [[numbers[high] for high in nature.upper[begin:end].tolist()] for begin, end in spans]
        self.has_a_say = self._lower != self._upper
        self.rows: list[list[fmpq]] = []
        for lower, upper in zip(self._lower, self._upper, strict=True):
            room = sum(upper, fmpq(0)) - sum(lower, fmpq(0))
            share = (1 - sum(lower, fmpq(0))) / room if room else room
            self.rows.append([low + share * (high - low) for low, high in zip(lower, upper, strict=True)])

    def improve(self, values: Sequence[fmpq]) -> bool:
        """Fill the best successors first, wherever that is strictly better. Returns whether any row changed."""
        changed = False
        for choice, targets in enumerate(self._targets):
            row, free = self._lower[choice].copy(), 1 - sum(self._lower[choice], fmpq(0))
            worth = [values[target] for target in targets]
            for edge in sorted(range(len(row)), key=worth.__getitem__, reverse=self._maximizes):
                extra = min(free, self._upper[choice][edge] - row[edge])
                row[edge] += extra
                free -= extra
            if self._expected(row, choice, values) != self._expected(self.rows[choice], choice, values):
                self.rows[choice], changed = row, True
        return changed

    def step(self, values: Sequence[fmpq]) -> list[fmpq]:
        problem = self._problem
        worth = [
            self._numbers[reward] + self._expected(self.rows[choice], choice, values)
            for choice, reward in enumerate(problem.reward.tolist())
        ]
        best = max if problem.maximize else min
        spans = pairwise(problem.rows.choice_start.tolist())
        return [best(worth[begin:end], default=value) for value, (begin, end) in zip(values, spans, strict=True)]

    def _expected(self, row: list[fmpq], choice: int, values: Sequence[fmpq]) -> fmpq:
        return sum((share * values[target] for share, target in zip(row, self._targets[choice], strict=True)), fmpq(0))
