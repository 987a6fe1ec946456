"""Exact polynomial arithmetic that is refused before it starts if it is too large: flint cannot be interrupted."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from flint import fmpq, fmpq_mpoly, fmpz
from numpy.typing import NDArray

from parametric.errors import LimitError
from parametric.support.settings import limits

# Below this many terms, a polynomial is not worth measuring.
_FEW_TERMS = 8
_UNCHECKED_PRODUCT_TERMS = 2**16  # So small a product is no danger to memory, and is not worth measuring.
# Unless a product is this dense, each pair of terms is multiplied. Pairs count too, or one call could take hours.
_DENSE_PAIRS_PER_PLACE = 128
_PAIRS_PER_TERM = 16
# In several variables, flint needs many times the size of the operands to find their gcd.
_GCD_WORKSPACE = 64
_LONG_BITS = 6000  # Of a value. Below this, flint's gcds cost less than joining halves in Python.
# flint factorises 1 - p^120 in 0.01 s, and the time grows with the cube of the degree.
HIGH_DEGREE = 128
_MOST_FACTORED_BYTES = 2**20  # Factorising cannot be interrupted, so its input stays small.
# However few the terms, a gcd takes a step for each pair of powers of two variables: 0.25 s for 4,000 by 4,000.
_MOST_GCD_STEPS = 2**24
_BYTES_PER_GCD_STEP = 32  # Counts those steps against the limit on size, which refuses from 2^25 by default.
_MOST_BERNSTEIN_WORK = 3_000_000  # Operations on Python's integers: a fraction of a second.
_MOST_BERNSTEIN_DEGREE = 1000  # Beyond it, binomial coefficients overflow.

# Some terms at a point a/b, over their common factor a^least / b^most, with `least` and `most` for each parameter.
_Part = tuple[fmpz, list[int], list[int]]


def require_room(size: float) -> None:
    """Refuse if this many bytes of polynomials pass the limit."""
    if size > limits.function_bytes:
        raise LimitError(
            f"the expanded function passes the limit of {limits.function_bytes:,} bytes "
            '(parametric.limits.function_bytes); solve(..., form="circuit") evaluates it without expanding it'
        )


def _bytes_per_term(polynomial: fmpq_mpoly) -> int:
    """An estimate from the middle coefficient, which tends to be among the longest."""
    bits = polynomial.coefficient(len(polynomial) // 2).height_bits()
    return int(16 + polynomial.context().nvars() + (0 if bits < 62 else 32 + bits // 8))


def estimated_bytes(polynomial: fmpq_mpoly) -> int:
    terms = len(polynomial)
    return terms * (24 if terms < _FEW_TERMS else _bytes_per_term(polynomial))


def _most_terms(degrees: list[int], total_degree: int) -> int:
    used = sum(degree > 0 for degree in degrees)
    return min(math.prod(degree + 1 for degree in degrees), math.comb(total_degree + used, used))


def product(first: fmpq_mpoly, second: fmpq_mpoly) -> fmpq_mpoly:
    pairs = len(first) * len(second)
    if pairs > _UNCHECKED_PRODUCT_TERMS:
        degrees = [int(left + right) for left, right in zip(first.degrees(), second.degrees(), strict=True)]
        terms = min(pairs, _most_terms(degrees, int(first.total_degree() + second.total_degree())))
        if math.prod(degree + 1 for degree in degrees) * _DENSE_PAIRS_PER_PLACE > pairs:
            terms = max(terms, pairs // _PAIRS_PER_TERM)
        require_room(terms * (_bytes_per_term(first) + _bytes_per_term(second)))
    return first * second


def common_factor(first: fmpq_mpoly, second: fmpq_mpoly) -> fmpq_mpoly:
    if len(first) > _FEW_TERMS and len(second) > _FEW_TERMS and first.context().nvars() > 1:
        require_room(_GCD_WORKSPACE * (estimated_bytes(first) + estimated_bytes(second)))
    if len(first) > 1 and len(second) > 1 and (steps := _gcd_steps(first)) > _MOST_GCD_STEPS:
        require_room(_BYTES_PER_GCD_STEP * min(steps, _gcd_steps(second)))
    return first.gcd(second)


def _gcd_steps(polynomial: fmpq_mpoly) -> int:
    if polynomial.total_degree() ** 2 <= _MOST_GCD_STEPS:
        return 0
    degrees = (polynomial / polynomial.term_content()).degrees()
    return math.prod(sorted(int(degree) + 1 for degree in degrees)[-2:])


def quick_factors(polynomial: fmpq_mpoly) -> tuple[fmpq, list[tuple[fmpq_mpoly, int]]]:
    """A number and powers of factors whose product this is. They are irreducible only where that is quick."""
    if estimated_bytes(polynomial) <= _MOST_FACTORED_BYTES and _gcd_steps(polynomial) <= _MOST_GCD_STEPS:
        if polynomial.total_degree() <= HIGH_DEGREE:
            return polynomial.factor()
        number, parts = polynomial.factor_squarefree()
        factors = []
        for part, count in parts:
            scale, own = part.factor() if max(part.degrees()) <= HIGH_DEGREE else (fmpq(1), [(part, 1)])
            number *= scale**count
            factors += [(factor, times * count) for factor, times in own]
        return number, factors
    monomial = polynomial.term_content()
    number, factors = monomial.factor()
    rest = polynomial / monomial
    return (number * rest.leading_coefficient(), factors) if rest.is_constant() else (number, [*factors, (rest, 1)])


def power(base: fmpq_mpoly, exponent: int) -> fmpq_mpoly:
    if exponent > 1 and not base.is_zero():
        total_degree = int(base.total_degree()) * exponent
        limits.require("degree", total_degree, "the degree of a power")
        norm = sum((abs(coefficient) for coefficient in base.coeffs()), fmpq())
        bits = exponent * (max(norm.height_bits(), common_denominator(base).bit_length()) - 1)
        limits.require("number_bits", bits, "the size in bits of a power")
        dense = _most_terms([int(degree) * exponent for degree in base.degrees()], total_degree)
        require_room(min(dense, math.comb(exponent + len(base) - 1, exponent)) * (16 + bits // 8))
    return base**exponent


def common_denominator(polynomial: fmpq_mpoly) -> int:
    return math.lcm(*{int(coefficient.q) for coefficient in polynomial.coeffs()})


def content(polynomial: fmpq_mpoly) -> fmpq:
    """The positive number that leaves coprime integer coefficients when it is divided out."""
    result = fmpq()
    for coefficient in polynomial.coeffs():
        result = result.gcd(coefficient)
    return result


def value_at(polynomial: fmpq_mpoly, point: Sequence[fmpq]) -> fmpq:
    """flint cancels after every term, which is slow once the numbers are long. Then halves are joined in integers."""
    if len(polynomial) < 32 or polynomial.total_degree() * max(value.height_bits() for value in point) < _LONG_BITS:
        return polynomial(*point)
    used = [index for index, degree in enumerate(polynomial.degrees()) if degree > 0]
    tops, bottoms = [point[index].p for index in used], [point[index].q for index in used]

    def widened(part: _Part, least: list[int], most: list[int]) -> fmpz:
        factors = (
            top ** (own_least - low) * bottom ** (high - own_most)
            for top, bottom, own_least, own_most, low, high in zip(tops, bottoms, *part[1:], least, most, strict=True)
        )
        return part[0] * math.prod(factors)

    def joined(first: _Part, second: _Part) -> _Part:
        least, most = list(map(min, first[1], second[1])), list(map(max, first[2], second[2]))
        return widened(first, least, most) + widened(second, least, most), least, most

    scale = content(polynomial)
    exponents = [[int(powers[index]) for index in used] for powers in polynomial.monoms()]
    parts = [(number.p, own, own) for number, own in zip((polynomial / scale).coeffs(), exponents, strict=True)]
    while len(parts) > 1:
        parts = [*map(joined, parts[::2], parts[1::2]), *parts[len(parts) & ~1 :]]
    most = parts[0][2]
    return scale * fmpq(widened(parts[0], [0] * len(used), most), math.prod(map(pow, bottoms, most)))


def bernstein_coefficients(polynomial: fmpq_mpoly) -> NDArray[Any] | None:
    """The coefficient of each product of x^k (1-x)^(degree-k), with an axis for each parameter of the ring.

    None if there are too many. Those of a probability are never negative, as a rule, so they do not cancel.
    """
    shape = [int(degree) + 1 for degree in polynomial.degrees()]
    if len(shape) > 32 or max(shape) > _MOST_BERNSTEIN_DEGREE or math.prod(shape) * sum(shape) > _MOST_BERNSTEIN_WORK:
        return None
    scale = common_denominator(polynomial)
    dense = np.zeros(shape, object)
    for powers, coefficient in polynomial.terms():
        dense[tuple(map(int, powers))] = int((coefficient * scale).p)
    for axis in range(len(shape)):
        moved = np.moveaxis(dense, axis, 0)
        for end in range(shape[axis], 1, -1):  # x^k gets the factor (x + (1-x))^(degree-k), by Pascal's rule.
            moved[:end] = np.cumsum(moved[:end], axis=0)
    return np.array([fmpq(entry, scale) for entry in dense.flat], object).reshape(shape)
