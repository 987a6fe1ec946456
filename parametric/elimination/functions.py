"""The rational function of a chain problem, by the method that suits its structure."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from parametric.algebra.polynomials import estimated_bytes
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import ZERO, FunctionTable
from parametric.elimination.acyclic import acyclic_polynomial
from parametric.elimination.balanced import cut_ranks, join_stretches
from parametric.elimination.chain import Chain, StateList, schedule
from parametric.elimination.eliminate import REWARD, Arithmetic, Elimination, System
from parametric.elimination.exact import Rationals
from parametric.elimination.factored import solve_factored
from parametric.elimination.interpolation import Interpolation
from parametric.elimination.variables import Given, with_fewer_parameters
from parametric.support.progress import Progress

_LONG_DENOMINATOR = 300
_MOST_INTERPOLATED_PARAMETERS = 32
_SECONDS_PER_PLANNED_EDGE = 1e-5
_SHORTEST_TRIAL_SECONDS = 0.02
_TRIAL_SHARE = 0.25


class Functions(Arithmetic[RationalFunction]):
    def __init__(self, functions: FunctionTable) -> None:
        self.functions = functions
        self.expands = bool(functions.parameters)
        self._longest_denominator = 0

    def __missing__(self, index: int) -> RationalFunction:
        return self.setdefault(index, self.functions[index])

    def size(self, value: RationalFunction) -> int:
        self._longest_denominator = max(self._longest_denominator, len(value.denominator))
        return estimated_bytes(value.numerator) + estimated_bytes(value.denominator)

    def solve(self, chain: Chain, wanted: StateList, given: Given) -> System[RationalFunction]:
        fewer = with_fewer_parameters(chain, given)
        if fewer is None:
            return self._solve(chain, wanted, given)
        chain, given, restore = fewer
        return restore(Functions(chain.functions)._solve(chain, wanted, given))

    def _solve(self, chain: Chain, wanted: StateList, given: Given) -> System[RationalFunction]:
        plan = schedule(chain, wanted)
        ranks = cut_ranks(chain, plan)
        states = np.unique(wanted).tolist()
        if len(states) == 1 and not given and chain.duration is None:
            polynomial = acyclic_polynomial(chain, plan, only_if_cheap=bool(ranks))
            if polynomial is not None:
                return {states[0]: {REWARD: polynomial}}
        if not self.functions.parameters:
            return self._solve_in_numbers(chain, wanted, given)
        watch: Callable[[], None] | None = None
        if not plan.is_acyclic and len(self.functions.parameters) <= _MOST_INTERPOLATED_PARAMETERS:
            watch = _Trial(lambda: Interpolation(chain, plan, states, given), len(chain.target))
        elif plan.is_acyclic and len(self.functions.parameters) > 1 and not given and not ranks:
            self._longest_denominator = 0
            watch = partial(self._watch_denominators, chain, states)
        try:
            with Progress("eliminating", len(plan.order) + len(ranks), "states") as progress:
                elimination = Elimination(chain, self, given, progress, watch)
                rows = elimination.run(plan, ranks)
                return join_stretches(elimination, rows, set(states), ranks) if ranks else rows
        except _TooSlowError as slow:
            alternative = slow.alternative
        return alternative()

    def _solve_in_numbers(self, chain: Chain, wanted: StateList, given: Given) -> System[RationalFunction]:
        numbers = {state: function.evaluate(()) for state, function in given.items()}
        rows = Rationals(self.functions, ()).solve(chain, wanted, numbers)
        return {state: {key: self[ZERO] + value for key, value in row.items()} for state, row in rows.items()}

    def _watch_denominators(self, chain: Chain, wanted: StateList) -> None:
        """A long denominator shows that little cancels, so that gcds are not worth their time."""
        if self._longest_denominator > _LONG_DENOMINATOR:
            raise _TooSlowError(lambda: solve_factored(chain, wanted))


class _TooSlowError(Exception):
    def __init__(self, alternative: Callable[[], System[RationalFunction]]) -> None:
        self.alternative = alternative


class _Trial:
    """Gives elimination a share of the time that interpolation would take. Both give the same function.

    What interpolation costs is known beforehand; what elimination costs depends on how much cancels.
    """

    def __init__(self, plan: Callable[[], Interpolation], edge_count: int) -> None:
        self._plan = plan
        self._alternative: Interpolation | None = None
        self._deadline = time.thread_time() + max(_SHORTEST_TRIAL_SECONDS, edge_count * _SECONDS_PER_PLANNED_EDGE / 4)

    def __call__(self) -> None:
        if time.thread_time() < self._deadline:
            return
        if self._alternative is not None:
            raise _TooSlowError(self._alternative.solve)
        self._alternative = self._plan()
        self._deadline = time.thread_time() + _TRIAL_SHARE * self._alternative.seconds()
