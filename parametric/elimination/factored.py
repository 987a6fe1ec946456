"""Acyclic chains with quotients as weights: denominators stay products of known factors, so no gcd is needed."""

from collections.abc import Iterable
from contextlib import suppress

from flint import fmpq_mpoly
from flint.utils.flint_exceptions import DomainError

from parametric.algebra.polynomials import estimated_bytes, product
from parametric.algebra.rational import RationalFunction, coprime_quotient
from parametric.algebra.table import FunctionTable
from parametric.elimination.chain import Chain, StateList
from parametric.elimination.eliminate import Arithmetic, System


class Quotient:
    """A polynomial over powers of irreducible factors, which are given by their numbers. It need not be cancelled."""

    __slots__ = ("known", "numerator", "powers")

    def __init__(self, known: "FactoredFunctions", numerator: fmpq_mpoly, powers: dict[int, int]) -> None:
        self.known, self.numerator, self.powers = known, numerator, powers

    def _over(self, powers: dict[int, int]) -> fmpq_mpoly:
        missing = [(factor, power - self.powers.get(factor, 0)) for factor, power in powers.items()]
        return self.known.times(self.numerator, missing)

    def __add__(self, other: "Quotient") -> "Quotient":
        powers = self.powers | {f: n for f, n in other.powers.items() if n > self.powers.get(f, 0)}
        return Quotient(self.known, self._over(powers) + other._over(powers), powers)

    def __sub__(self, other: "Quotient") -> "Quotient":
        return self + Quotient(self.known, -other.numerator, other.powers)

    def __mul__(self, other: "Quotient") -> "Quotient":
        powers = other.powers | {f: n + other.powers.get(f, 0) for f, n in self.powers.items()}
        return Quotient(self.known, product(self.numerator, other.numerator), powers)

    def __truediv__(self, other: "Quotient") -> "Quotient":
        return self.known.split(self.cancelled() / other.cancelled())

    def cancelled(self) -> RationalFunction:
        numerator, left = self.numerator, dict(self.powers)
        for factor in left:
            with suppress(DomainError):
                while left[factor]:
                    numerator /= self.known.factors[factor].numerator
                    left[factor] -= 1
        return coprime_quotient(numerator, self.known.times(numerator.context().constant(1), left.items()))


class FactoredFunctions(Arithmetic[Quotient]):
    def __init__(self, functions: FunctionTable) -> None:
        self.functions = functions
        self.factors = FunctionTable(functions.parameters)

    def __missing__(self, index: int) -> Quotient:
        return self.setdefault(index, self.split(self.functions[index]))

    def size(self, value: Quotient) -> int:
        return estimated_bytes(value.numerator)

    def split(self, function: RationalFunction) -> Quotient:
        number, factors = function.denominator.factor()
        # flint gives each factor coprime integer coefficients and a positive leading one, so equal factors meet.
        powers = {self.factors.intern(RationalFunction(factor)): int(power) for factor, power in factors}
        return Quotient(self, function.numerator / number, powers)

    def times(self, polynomial: fmpq_mpoly, powers: Iterable[tuple[int, int]]) -> fmpq_mpoly:
        for factor, power in powers:
            for _ in range(power):
                polynomial = product(polynomial, self.factors[factor].numerator)
        return polynomial


def solve_factored(chain: Chain, wanted: StateList) -> System[RationalFunction]:
    rows = FactoredFunctions(chain.functions).solve(chain, wanted, {})
    return {state: {key: value.cancelled() for key, value in row.items()} for state, row in rows.items()}
