"""Comparing the optimum of a small problem with a threshold, by the functions of its policies."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from parametric.algebra.rational import RationalFunction
from parametric.elimination.chain import first_choices
from parametric.elimination.chain_values import chain_values
from parametric.elimination.exact import solve_exactly, steer
from parametric.elimination.functions import Functions
from parametric.elimination.optimality import optimality_conditions, under_policy
from parametric.reduction.problem import Problem, Ratio
from parametric.solving.conditions import ALLOWED_SIGNS
from parametric.support.arrays import Ints
from regions.recheck.cells import Cell, Undecided

_MOST_POLICIES = 32  # Each takes a solution function of its own.


class _Policy:
    def __init__(self, problem: Problem, state: int, choices: list[Ints]) -> None:
        self._problem, self._state, self.choices = problem, state, choices

    @cached_property
    def value(self) -> RationalFunction:
        chain = under_policy(self._problem, self.choices)
        return chain_values(chain, [self._state], Functions(chain.functions))[0]

    @cached_property
    def conditions(self) -> list[tuple[RationalFunction, str]]:
        return list(optimality_conditions(self._problem, self.choices, Functions(self._problem.functions)))

    def rivals(self, cell: Cell) -> Iterator[list[Ints]]:
        """The absorbing policies, one change away, that may be better somewhere in the cell."""
        problem, (own,) = self._problem, self.choices
        starts = problem.rows.choice_start.tolist()
        changes = [(s, c) for s in range(len(own)) for c in range(starts[s], starts[s + 1]) if c != own[s]]
        margins = [function for function, relation in self.conditions if relation == ">="]
        for (state, choice), margin in zip(changes, margins, strict=True):
            if -1 in cell.signs(margin):
                changed = own.copy()
                changed[state] = choice
                steer(problem, absorbing := changed.copy(), own < 0)
                if np.array_equal(absorbing, changed):
                    yield [changed]


class PolicyFunctions:
    """The values at one state of a problem without steps. Each policy is solved once."""

    def __init__(self, problem: Problem, state: int) -> None:
        self._problem, self._state = problem, state
        self._known: dict[bytes, _Policy] = {}
        self._levels = [problem]
        while self._levels[-1].inner is not None:
            self._levels.append(self._levels[-1].inner.problem)

    def _policy(self, choices: Sequence[Ints]) -> _Policy:
        key = b"".join(level.tobytes() for level in choices)
        return self._known.setdefault(key, _Policy(self._problem, self._state, list(choices)))

    def bounds(self, cell: Cell, *, upper: bool) -> Iterator[RationalFunction]:
        """Functions such that at each point inside the cell, one of them bounds the optimum."""
        problem = self._problem
        for level in self._levels:
            if any(cell.sign(level.functions[index]) <= 0 for index in np.unique(level.rows.weight).tolist()):
                raise Undecided("an edge is missing in the box")
        if problem.is_chain:
            yield self._policy([first_choices(level) for level in self._levels]).value
            return
        first = self._policy(solve_exactly(problem, cell.sample).policy)
        yield first.value
        if all(level.maximize != upper for level in self._levels):
            return
        if problem.inner is not None or isinstance(problem.horizon, Ratio):
            if not all(cell.signs(function) <= set(ALLOWED_SIGNS[relation]) for function, relation in first.conditions):
                raise Undecided("the optimal policy changes inside the box")
            return
        # From any point, policy iteration stays among these policies, and ends at an optimal one.
        found = [first]
        for policy in found:
            for rival in map(self._policy, policy.rivals(cell)):
                if rival not in found:
                    found.append(rival)
                    yield rival.value
            if len(found) > _MOST_POLICIES:
                raise Undecided("too many policies are optimal somewhere in the box")
