"""Components that fill in: Cramer's rule, by elimination at a grid of points modulo primes and interpolation.

The degrees and coefficients of every minor are bounded beforehand, so the result is exact.
"""

import math
import operator
import random
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial, reduce

import numpy as np
from flint import fmpq, fmpq_mpoly

from parametric.algebra.polynomials import common_denominator
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import ONE, ZERO
from parametric.elimination.chain import Chain, Schedule
from parametric.elimination.eliminate import DURATION, REWARD, System
from parametric.elimination.modular import (
    LANES,
    LONGEST_SUM,
    PRIME_BITS,
    from_residues,
    interpolate,
    primes_from,
    solve_on_grid,
)
from parametric.graph.components import components_of
from parametric.graph.ordering import elimination_plan
from parametric.statespace.sparse import Rows
from parametric.support.arrays import Floats, Longs, ranks, starts_of
from parametric.support.progress import Progress
from parametric.support.settings import limits

_MOST_WORK_PER_EDGE = 2000  # The plan runs at every point of the grid, so a denser one is of no use.
_MOST_UNLUCKY_PRIMES = 32  # A pivot rarely vanishes by chance, so this many mean a singular matrix.
_PRODUCTS_PER_CALL = 2**28  # Between two chances to cancel: 0.05 s at the cost below.
# Rough costs, which serve only to choose a method.
_SECONDS_PER_PRODUCT = 2e-10
_SECONDS_PER_COEFFICIENT = 1e-5
_PRODUCTS_PER_PIVOT = 50  # Inverting it takes a squaring for each bit of the prime, and a few more products.


class Interpolation:
    """The equations as a matrix of integer polynomials: 0 = sum(entry * x[column]), where the last columns are 1."""

    def __init__(self, chain: Chain, plan: Schedule, wanted: Sequence[int], given: Mapping[int, RationalFunction]):
        self._ring, self._wanted = chain.functions.ring, wanted
        self._keys = (REWARD,) if chain.duration is None else (REWARD, DURATION)
        size = len(plan.order)
        place = {state: index for index, state in enumerate(plan.order.tolist())}
        self._outputs = np.array([place[state] for state in wanted], np.int32)
        place |= {key: size + column for column, key in enumerate(self._keys)}
        self._polynomials: dict[RationalFunction, int] = {}
        rows = self._scaled_rows(chain, plan, given)
        self._start = starts_of(np.array([len(row) for row in rows]))
        self._column = np.array([place[key] for row in rows for key in row], np.int32)
        self._entry = np.array([entry for row in rows for entry in row.values()], np.int32)
        self._bound_minors()
        self._plan_elimination()

    def _scaled_rows(self, chain: Chain, plan: Schedule, given: Mapping[int, RationalFunction]) -> list[dict[int, int]]:
        table, one = chain.functions, self._ring.constant(1)

        @cache
        def multiplier(indices: frozenset[int]) -> int:
            denominator = reduce(_least_common_multiple, (table[index].denominator for index in indices), one)
            cleared = (table[index].numerator * (denominator / table[index].denominator) for index in indices)
            return table.intern(RationalFunction(denominator * math.lcm(*map(common_denominator, cleared))))

        @cache
        def scaled(index: int, factor: int) -> int:
            return self._polynomials.setdefault(table[index] * table[factor], len(self._polynomials))

        rows, minus_one = [], table.constant(-1)
        start, target, weight = chain.start.tolist(), chain.target.tolist(), chain.weight.tolist()
        for state in plan.order.tolist():
            row = {state: minus_one, REWARD: table.intern(given[state]) if state in given else int(chain.reward[state])}
            row[DURATION] = ZERO if chain.duration is None else int(chain.duration[state])
            for edge in range(start[state], start[state + 1]):
                row[target[edge]] = table.apply(operator.add, row.get(target[edge], ZERO), weight[edge])
            factor = multiplier(frozenset(row.values()))
            rows.append({key: scaled(index, factor) for key, index in row.items() if index != ZERO})
        return rows

    def _bound_minors(self) -> None:
        """No coefficient passes the largest magnitude on the unit circle, which Hadamard's inequality bounds."""
        polynomials = [function.numerator for function in self._polynomials]
        degrees = np.array([[int(degree) for degree in polynomial.degrees()] for polynomial in polynomials], np.int64)
        self._sides = (np.maximum.reduceat(degrees[self._entry], self._start[:-1]).sum(axis=0) + 1).tolist()
        norms = np.array([math.log2(int(sum(map(abs, polynomial.coeffs()), fmpq()))) for polynomial in polynomials])
        log_square = np.logaddexp2.reduceat(2 * norms[self._entry], self._start[:-1]).sum()
        self._bits = math.ceil(log_square / 2 * 1.000001) + 1

    def _plan_elimination(self) -> None:
        size = len(self._start) - 1
        is_edge = self._column < size
        edge_start, target = ranks(is_edge)[self._start], self._column[is_edge]
        self._components = components_of(edge_start, target)
        rows = Rows(np.arange(size + 1, dtype=np.int32), edge_start, target, np.full(len(target), ONE, np.int32))
        plan = self._plan = elimination_plan(rows, self._components, _MOST_WORK_PER_EDGE)
        term_count = sum(len(function.numerator) for function in self._polynomials)
        self._products = int(np.diff(plan.later_start)[plan.earlier].sum()) + 4 * len(plan.later) + 2 * len(target)
        self._products += _PRODUCTS_PER_PIVOT * size + 2 * term_count

    def seconds(self) -> float:
        """About how long `solve` would take; infinite if it cannot be used."""
        plan = self._plan
        points, primes = math.prod(self._sides), self._bits // PRIME_BITS + 1
        outputs = len(self._outputs) * len(self._keys) + 1
        room = max(32 * points * primes * outputs, 8 * LANES * limits.threads * (len(plan.later) + len(self._entry)))
        longest = sum(int(np.diff(starts).max()) for starts in (self._start, plan.earlier_start, plan.later_start))
        longest = max(longest, *(len(function.numerator) for function in self._polynomials))
        if not plan.planned.all() or room > limits.function_bytes or longest > LONGEST_SUM:
            return math.inf
        products = (points + LANES) * primes * (self._products + 3 * outputs * sum(self._sides))
        return float(products * _SECONDS_PER_PRODUCT + points * outputs * _SECONDS_PER_COEFFICIENT)

    def solve(self) -> System[RationalFunction]:
        primes, residues, candidates = list[int](), list[Longs](), primes_from(2**PRIME_BITS + 3, 2)
        program = _TermProgram([function.numerator for function in self._polynomials])
        self._is_cancelled, failures = False, 0
        with ThreadPoolExecutor(limits.threads) as pool, Progress("interpolating", self._bits, "bits") as progress:
            try:
                while (missing := self._bits + 2 - math.prod(primes).bit_length()) > 0:
                    batch = [next(candidates) for _ in range(-(-missing // PRIME_BITS))]
                    for prime, found in zip(batch, pool.map(partial(self._minors, program), batch), strict=True):
                        if found is not None:
                            primes.append(prime)
                            residues.append(found)
                            progress.update(len(primes) * PRIME_BITS)
                        elif (failures := failures + 1) > len(primes) + _MOST_UNLUCKY_PRIMES:
                            raise ZeroDivisionError("the equations have no single solution")
            finally:
                self._is_cancelled = True
        determinant, *minors = (self._polynomial(coefficients, primes) for coefficients in np.stack(residues, axis=-1))
        quotients = (RationalFunction(minor, determinant) for minor in minors)
        return {state: {key: next(quotients) for key in self._keys} for state in self._wanted}

    def _minors(self, program: "_TermProgram", prime: int) -> Longs | None:
        """The coefficients of the determinant, and of each wanted value times it. None if a pivot vanishes."""
        plan, points = self._plan, math.prod(self._sides)
        draw = random.Random(prime).randrange
        origin = np.array([draw(prime // 2) for _ in self._sides], np.float64)
        values = np.empty((len(self._outputs) * len(self._keys) + 1, points))
        coefficients = np.array([coefficient % prime for coefficient in program.coefficients], np.float64)
        arguments = (
            (origin, np.array(self._sides, np.int64)),
            (program.parent, program.parameter, program.start, program.monomial, coefficients),
            (self._start, self._column, self._entry, self._components.component, self._components.start),
            (plan.order, plan.earlier_start, plan.earlier, plan.later_start, plan.later),
        )
        size, columns = len(plan.order), len(self._keys)
        term_slots = len(program.parent) + len(program.start)
        slots = 4 + len(origin) + term_slots + (size + 1) * (columns + 1) + len(plan.later)
        memory: Floats = np.zeros((slots, LANES))
        block = (_PRODUCTS_PER_CALL // (self._products * LANES) + 1) * LANES
        for first in range(0, points, block):
            if self._is_cancelled:
                return None
            end = min(first + block, points)
            solve_on_grid(float(prime), first, end, *arguments, self._outputs, columns, memory, values)
        if not (values[0] % prime).all():
            return None
        return interpolate(values.reshape(-1, *self._sides), origin, prime).reshape(-1, points)

    def _polynomial(self, residues: Longs, primes: list[int]) -> fmpq_mpoly:
        places = np.flatnonzero(residues.any(axis=1))
        exponents = zip(*(axis.tolist() for axis in np.unravel_index(places, self._sides)), strict=True)
        return self._ring.from_dict(dict(zip(exponents, from_residues(residues[places], primes), strict=True)))


class _TermProgram:
    """Polynomials as sums over monomials, each of which is an earlier one times a parameter. The first is 1."""

    def __init__(self, polynomials: Sequence[fmpq_mpoly]) -> None:
        terms = [(tuple(map(int, powers)), number) for each in polynomials for powers, number in each.terms()]
        steps: dict[tuple[int, ...], tuple[tuple[int, ...], int]] = {}
        for powers, _ in terms:
            while any(powers) and powers not in steps:
                last = max(index for index, power in enumerate(powers) if power)
                steps[powers] = (*powers[:last], powers[last] - 1, *powers[last + 1 :]), last
                powers = steps[powers][0]
        numbers = {powers: index + 1 for index, powers in enumerate(sorted(steps))}
        self.parent = np.array([0, *(numbers.get(steps[powers][0], 0) for powers in numbers)], np.int32)
        self.parameter = np.array([0, *(steps[powers][1] for powers in numbers)], np.int32)
        self.start = starts_of(np.array([len(polynomial) for polynomial in polynomials]))
        self.monomial = np.array([numbers.get(powers, 0) for powers, _ in terms], np.int32)
        self.coefficients = [int(number.p) for _, number in terms]


def _least_common_multiple(first: fmpq_mpoly, second: fmpq_mpoly) -> fmpq_mpoly:
    return first if second.is_one() else first * (second / first.gcd(second))
