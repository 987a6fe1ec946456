"""Proofs that one query lies on one side of a constant inside a cell."""

from fractions import Fraction
from functools import cache

from parametric.algebra.numbers import to_fraction
from parametric.elimination.chain_values import require_rational
from parametric.elimination.unroll import unroll_all
from parametric.language.evaluation import RELATIONS, evaluate
from parametric.language.properties import Probability, Threshold
from parametric.reduction.prepare import Prepared
from parametric.reduction.problem import INFINITE, UNDEFINED, Problem, Reduction
from regions.recheck.cells import Cell, Undecided
from regions.recheck.certificates import bound
from regions.recheck.policy_functions import PolicyFunctions

# Sizes are edges times parameters. Small problems go by their functions first, and large ones never do.
_SMALL = 120
LARGE = 4_000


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
