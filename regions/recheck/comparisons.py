"""Proofs that one query lies on one side of a constant inside a cell, by certificates or by policies' functions."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

from parametric.algebra.numbers import to_fraction
from parametric.algebra.rational import RationalFunction
from parametric.elimination.chain import first_choices
from parametric.elimination.chain_values import chain_values, require_rational
from parametric.elimination.exact import solve_exactly, steer
from parametric.elimination.functions import Functions
from parametric.elimination.optimality import optimality_conditions, under_policy
from parametric.elimination.unroll import unroll_all
from parametric.language.evaluation import RELATIONS, evaluate
from parametric.language.properties import Probability, Threshold
from parametric.reduction.prepare import Prepared
from parametric.reduction.problem import INFINITE, UNDEFINED, Problem, Ratio, Reduction
from parametric.solving.conditions import ALLOWED_SIGNS
from parametric.support.arrays import Ints
from regions.recheck.cells import Cell, Undecided
from regions.recheck.certificates import bound

_MOST_POLICIES = 32  # Each takes a solution function of its own.
# Sizes are edges times parameters. Small problems go by their functions first, and large ones never do.
_SMALL = 120
LARGE = 4_000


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


class Comparison:
    def __init__(self, prepared: Prepared, threshold: Threshold, whole: bool) -> None:
        self._prepared, self._whole = prepared, whole
        self._relation, self._threshold = RELATIONS[threshold.relation], Fraction(evaluate(threshold.bound))
        self._is_qualitative = isinstance(threshold.query, Probability) and not 0 < self._threshold < 1
        self._unrolled = cache(self._unroll)
        self._margin = cache(lambda value: value - self._threshold)

    def _unroll(self, reduction: Reduction, state: int) -> tuple[Problem, int, PolicyFunctions, int]:
        if not self._is_qualitative:
            require_rational(reduction.problem)
        problem, (state,) = unroll_all(reduction.problem, [state])
        edges = len(problem.rows.target) + (len(problem.inner.problem.rows.target) if problem.inner else 0)
        return problem, int(state), PolicyFunctions(problem, int(state)), edges * len(problem.functions.parameters)

    def prove(self, place: int, cell: Cell, truth: bool, slow: bool) -> None:
        space = self._prepared.space
        reduce = self._prepared.qualitative if self._is_qualitative else self._prepared.reduce
        reduction = reduce(lambda index: cell.sign(space.functions[index]))
        state = int(reduction.state_map[place if self._whole else space.initial[place]])
        allowed = {sign for sign in (-1, 0, 1) if self._relation(sign, 0) == truth}
        if state < 0:
            if state == UNDEFINED or (1 if state == INFINITE else -1) not in allowed:
                raise Undecided("the value is infinite or undefined")
            return
        problem, state, functions, size = self._unrolled(reduction, state)
        upper = -1 in allowed

        def by_functions() -> bool:
            return all(cell.signs(self._margin(value)) <= allowed for value in functions.bounds(cell, upper=upper))

        def by_certificate() -> bool:
            margin = to_fraction(bound(problem, cell, upper=upper)[state]) - self._threshold
            return (margin > 0) - (margin < 0) in allowed

        methods = [by_functions, by_certificate] if size <= _SMALL else [by_certificate]
        if _SMALL < size <= LARGE and (slow or problem.inner is not None):
            methods.append(by_functions)
        failure = Undecided("the exact bounds are too wide")
        for method in methods:
            try:
                if method():
                    return
            except Undecided as undecided:
                failure = undecided
        raise failure
