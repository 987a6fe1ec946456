"""Arithmetic modulo primes: integers as their residues, and kernels for a grid of points.

In the kernels, residues are whole floats of either sign. A fused multiply-add gives the exact low part of a product,
and vector units have that instruction where they lack a wide integer product.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from flint import fmpq, fmpz, fmpz_mat
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from parametric.support.arrays import Floats, Ints, Longs
from parametric.support.kernels import as_long, kernel, subroutine

Residues = NDArray[np.uint32]
LANES = 64  # Points that go through elimination together, to fill vector units and share the reading of the plan.
PRIME_BITS = 40  # The primes are just above this power of two.
# This many residues add up to less than 2^52, and the product of the sum with a residue is still reduced exactly.
LONGEST_SUM = 2**11

_PRODUCTS_PER_CALL = 2**27  # Between two chances to cancel: a fraction of a second.


def primes_from(start: int, step: int) -> Iterator[int]:
    return (number for number in count(start, step) if fmpz(number).is_prime())


def primes_for(bits: int, avoiding: int) -> list[int]:
    """Enough primes to tell apart the integers of this many bits and either sign. None divides `avoiding`.

    They are below 2^29, which leaves room to add eight products in a word.
    """
    primes, modulus, candidates = list[int](), 1, primes_from(2**29 - 1, -2)
    while modulus.bit_length() <= bits + 1:
        if avoiding % (prime := next(candidates)):
            primes.append(prime)
            modulus *= prime
    return primes


def to_residues(numbers: Sequence[fmpq], primes: Sequence[int]) -> Residues:
    """One row for each number."""
    pairs = [(int(number.p), int(number.q)) for number in numbers]
    inverses = {below: [pow(below, -1, prime) for prime in primes] for below in {below for _, below in pairs}}
    rows = [[above * i % prime for i, prime in zip(inverses[below], primes, strict=True)] for above, below in pairs]
    return np.array(rows, np.uint32)


def from_residues(residues: NDArray[np.integer], primes: Sequence[int], factor: int = 1) -> list[fmpz]:
    """For each row, the integer of least magnitude that has these residues times `factor`."""
    modulus = math.prod(primes)
    basis = [modulus // prime * (pow(modulus // prime, -1, prime) * factor % prime) for prime in primes]
    sums = fmpz_mat(len(residues), len(primes), residues.ravel().tolist()) * fmpz_mat(len(primes), 1, basis)
    whole, half = fmpz(modulus), fmpz(modulus // 2)
    return [(total + half) % whole - half for total in sums.entries()]


@intrinsic  # type: ignore[untyped-decorator]
def _fused(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    """first * second + addend, rounded once."""
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda context, builder, signature, operands: builder.fma(*operands)


@subroutine
def _times(first: float, second: float, prime: float) -> float:
    """Less than the prime in magnitude, if one factor is a residue and the other at most a long sum of them."""
    high = first * second
    return _fused(-np.rint(high * (1.0 / prime)), prime, high) + _fused(first, second, -high)  # type: ignore[no-any-return]


@subroutine
def _multiply(memory: Floats, result: int, first: int, second: int, prime: float) -> None:
    for lane in range(memory.shape[1]):
        memory[result, lane] = _times(memory[first, lane], memory[second, lane], prime)


@subroutine
def _add_product(memory: Floats, result: int, first: int, second: int, prime: float) -> None:
    for lane in range(memory.shape[1]):
        memory[result, lane] += _times(memory[first, lane], memory[second, lane], prime)


@subroutine
def _take(memory: Floats, result: int, source: int, factor: int, prime: float) -> None:
    """Move a sum, times a factor, and leave zero behind."""
    for lane in range(memory.shape[1]):
        memory[result, lane] = _times(memory[source, lane], memory[factor, lane], prime)
    _fill(memory, source, 0.0)


@subroutine
def _fill(memory: Floats, result: int, value: float) -> None:
    for lane in range(memory.shape[1]):
        memory[result, lane] = value


@kernel
def solve_on_grid(
    prime: float,
    first: int,
    end: int,
    grid: tuple[Floats, Longs],
    terms: tuple[Ints, Ints, Ints, Ints, Floats],
    matrix: tuple[Ints, Ints, Ints, Ints, Ints],
    plan: tuple[Ints, Ints, Ints, Ints, Ints],
    outputs: Ints,
    columns: int,
    memory: Floats,
    values: Floats,
) -> None:
    """At some points of the grid, the product of the pivots, and each output's values times that."""
    origin, sides = grid
    parent, parameter, term_start, monomial, coefficient = terms
    start, column, entry, component, component_start = matrix
    order, earlier_start, earlier, later_start, later = plan
    size = len(order)
    # The first rows of the memory are the row being eliminated, by column.
    determinant = size + columns
    factor, inverse, scratch, coordinates = determinant + 1, determinant + 2, determinant + 3, determinant + 4
    one = coordinates + len(sides)
    entries = one + len(parent)
    solved = entries + len(term_start) - 1
    upper = solved + size * columns
    _fill(memory, one, 1.0)
    for offset in range(first, end, memory.shape[1]):
        for lane in range(memory.shape[1]):
            digits = offset + lane
            for axis in range(len(sides) - 1, -1, -1):
                memory[coordinates + axis, lane] = origin[axis] + digits % sides[axis]
                digits //= sides[axis]
        for index in range(1, len(parent)):
            _multiply(memory, one + index, one + parent[index], coordinates + parameter[index], prime)
        for index in range(len(term_start) - 1):
            for term in range(term_start[index], term_start[index + 1]):
                _fill(memory, factor, coefficient[term])
                _add_product(memory, size, factor, one + monomial[term], prime)
            _take(memory, entries + index, size, one, prime)
        _fill(memory, determinant, 1.0)
        for group in range(len(component_start) - 1):
            for step in range(component_start[group], component_start[group + 1]):
                state = order[step]
                for place in range(start[state], start[state + 1]):
                    other = as_long(column[place])
                    if other >= size or component[other] == group:
                        _add_product(memory, other, entries + entry[place], one, prime)
                    else:
                        for side in range(columns):
                            value = solved + other * columns + side
                            _add_product(memory, size + side, entries + entry[place], value, prime)
                for place in range(earlier_start[step], earlier_start[step + 1]):
                    done = earlier[place]
                    _take(memory, factor, as_long(order[done]), one, prime)
                    for filled in range(later_start[done], later_start[done + 1]):
                        _add_product(memory, as_long(later[filled]), factor, upper + filled, prime)
                    for side in range(columns):
                        _add_product(memory, size + side, factor, solved + order[done] * columns + side, prime)
                _fill(memory, inverse, -1.0)
                _take(memory, factor, as_long(state), inverse, prime)
                _multiply(memory, scratch, determinant, factor, prime)
                _multiply(memory, determinant, scratch, one, prime)
                _multiply(memory, inverse, factor, one, prime)
                for bit in range(PRIME_BITS - 1, -1, -1):  # Fermat's little theorem. Most bits are 0.
                    _multiply(memory, scratch, inverse, inverse, prime)
                    if (np.int64(prime) - 2) >> bit & 1:
                        _multiply(memory, inverse, scratch, factor, prime)
                    else:
                        inverse, scratch = scratch, inverse
                for filled in range(later_start[step], later_start[step + 1]):
                    _take(memory, upper + filled, as_long(later[filled]), inverse, prime)
                for side in range(columns):
                    _take(memory, solved + state * columns + side, size + side, inverse, prime)
            for step in range(component_start[group + 1] - 2, component_start[group] - 1, -1):
                for side in range(columns):
                    value = solved + as_long(order[step]) * columns + side
                    _take(memory, size, value, one, prime)
                    for filled in range(later_start[step], later_start[step + 1]):
                        _add_product(memory, size, upper + filled, solved + later[filled] * columns + side, prime)
                    _take(memory, value, size, one, prime)
        for index in range(len(values)):
            value = one if index == 0 else solved + outputs[(index - 1) // columns] * columns + (index - 1) % columns
            _multiply(memory, scratch, determinant, value, prime)
            for lane in range(min(memory.shape[1], end - offset)):
                values[index, offset + lane] = memory[scratch, lane]


def interpolate(values: Floats, origin: Floats, prime: int) -> Longs:
    """Coefficients from the values at `origin` plus each index. The first axis runs over polynomials."""
    for axis, first in enumerate(origin.tolist(), start=1):
        moved = np.ascontiguousarray(np.moveaxis(values, axis, -1))
        count = moved.shape[-1]
        inverses = np.array([1, *(pow(number, -1, prime) for number in range(1, count))], np.float64)
        rows, block = moved.reshape(-1, count), _PRODUCTS_PER_CALL // count**2 + 1
        for row in range(0, len(rows), block):
            _interpolate_rows(rows[row : row + block], first, inverses, float(prime), np.empty((2, count + 1)))
        values = np.moveaxis(moved, -1, axis)
    return values.astype(np.int64) % prime


@kernel
def _interpolate_rows(rows: Floats, origin: float, inverses: Floats, prime: float, buffers: Floats) -> None:
    """Newton's divided differences, then Horner's rule. Each round reads one buffer and writes the other."""
    count = rows.shape[1]
    for row in range(len(rows)):
        for index in range(count):
            buffers[0, index] = rows[row, index]
        for level in range(1, count):
            old, new, inverse = buffers[(level - 1) & 1], buffers[level & 1], inverses[level]
            for index in range(count - level):
                new[index] = _times(old[index + 1] - old[index], inverse, prime)
            rows[row, level] = new[0]
        for level in range(count - 1, -1, -1):
            old, new, node = buffers[(level + 1) & 1], buffers[level & 1], origin + level
            old[0], old[count - level] = rows[row, level], 0.0
            for index in range(count - level):
                new[index + 1] = _times(old[index] - _times(old[index + 1], node, prime), 1.0, prime)
        for index in range(count):
            rows[row, index] = buffers[0, index + 1]
