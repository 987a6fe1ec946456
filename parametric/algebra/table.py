"""The table of distinct functions that edges and rewards refer to by index."""

import operator
import threading
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq

from parametric.algebra.rational import RationalFunction, polynomial_ring
from parametric.arrays import Ints, Longs, owners
from parametric.calls import check_cancelled

ZERO = 0
ONE = 1

Operation = Callable[[Any, Any], Any]

_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.truediv)


class FunctionTable:
    """Append-only, so an index stays valid. Two indices are equal exactly if their functions are."""

    def __init__(self, parameters: Sequence[str]) -> None:
        self.parameters = tuple(parameters)
        self.ring = polynomial_ring(parameters)
        # Constants stay plain numbers, which are far cheaper to make and to compare than polynomials.
        self._entries: list[RationalFunction | fmpq] = []
        self._indices: dict[RationalFunction | tuple[int, int], int] = {}
        self._wrapped: dict[int, RationalFunction] = {}
        self._lock = threading.Lock()
        # Whether some constants stand in for irrational numbers. They are far closer to them than floats can tell.
        self.is_rounded = False
        self.constant(0)
        self.constant(1)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int | np.integer) -> RationalFunction:
        entry = self._entries[index]
        if isinstance(entry, RationalFunction):
            return entry
        if index not in self._wrapped:
            self._wrapped[int(index)] = RationalFunction(self.ring.constant(entry))
        return self._wrapped[int(index)]

    def value(self, index: int | np.integer) -> fmpq | None:
        """The number that a constant function is, or None if it depends on a parameter."""
        entry = self._entries[index]
        return None if isinstance(entry, RationalFunction) else entry

    def intern(self, function: RationalFunction) -> int:
        if function.is_constant():
            return self.constant(function.numerator.leading_coefficient())
        return self._add(function, function)

    def constant(self, value: Fraction | int | fmpq) -> int:
        key = (int(value.numerator), int(value.denominator))
        index = self._indices.get(key)
        return self._add(key, value if isinstance(value, fmpq) else fmpq(*key)) if index is None else index

    def integers(self, values: Longs) -> Ints:
        """The index of each integer."""
        return _map_distinct(self.constant, values)

    def _add(self, key: RationalFunction | tuple[int, int], entry: RationalFunction | fmpq) -> int:
        check_cancelled()
        with self._lock:
            # The entry comes first, since other threads look indices up without the lock.
            self._entries.append(entry)
            index = self._indices.setdefault(key, len(self._entries) - 1)
            if index < len(self._entries) - 1:
                self._entries.pop()
        return index

    def widened(self, extra: Sequence[str]) -> "FunctionTable":
        """A copy with the same indices, in a ring with more parameters."""
        table = FunctionTable((*self.parameters, *extra))
        table._extend(self.__getstate__()[1])
        table.is_rounded = self.is_rounded
        return table

    def apply(self, operation: Operation, left: int, right: int) -> int:
        """Arithmetic on two indices, such as `operator.mul`."""
        if operation is operator.mul and min(left, right) <= ONE:
            return left * right
        if operation is operator.add and min(left, right) == ZERO:
            return left + right
        first, second = self._entries[left], self._entries[right]
        if isinstance(first, fmpq) and isinstance(second, fmpq) and operation in _ARITHMETIC:
            return self.constant(operation(first, second))
        return self.intern(operation(self[left], self[right]))

    def combine(self, operation: Operation, left: Ints, right: Ints) -> Ints:
        """Elementwise `apply` on index arrays. Each distinct pair is computed once."""
        return map_pairs(lambda first, second: self.apply(operation, first, second), left, right)

    def segment_sums(self, starts: Ints, terms: Ints) -> Ints:
        """The sum of each segment `terms[starts[i]:starts[i + 1]]`; ZERO for an empty one."""
        sums = np.zeros(len(starts) - 1, np.int32)
        terms = terms[starts[0] : starts[-1]]
        present = terms != ZERO
        segment, terms = owners(starts)[present], terms[present]
        while len(terms):
            # Add neighbours in pairs, so that a long segment takes few rounds.
            follows = np.zeros(len(terms) + 1, np.bool_)
            follows[1:-1] = segment[1:] == segment[:-1]
            keep = follows[:-1] | follows[1:]
            finished = np.flatnonzero(~keep)
            sums[segment[finished]] = terms[finished]
            first = np.flatnonzero(follows[1::2]) * 2
            if not len(first):
                first = np.flatnonzero(follows[1:])
            terms[first] = self.combine(operator.add, terms[first], terms[first + 1])
            keep[first + 1] = False
            segment, terms = segment[keep], terms[keep]
        return sums

    def __getstate__(self) -> tuple[tuple[str, ...], list[RationalFunction | fmpq], bool]:
        with self._lock:
            return self.parameters, list(self._entries), self.is_rounded

    def __setstate__(self, state: tuple[tuple[str, ...], list[RationalFunction | fmpq], bool]) -> None:
        FunctionTable.__init__(self, state[0])
        self.is_rounded = state[2]
        self._extend(state[1])

    def _extend(self, entries: list[RationalFunction | fmpq]) -> None:
        for entry in entries:
            if isinstance(entry, RationalFunction):
                self.intern(entry.in_ring(self.ring))
            else:
                self.constant(entry)


def map_pairs(function: Callable[[int, int], int], left: Ints, right: Ints) -> Ints:
    """`function` of each pair of non-negative entries, called once for each distinct pair."""
    size = int(right.max(initial=0)) + 1
    pairs = np.multiply(left, size, dtype=np.int64)
    pairs += right
    return _map_distinct(lambda pair: function(*divmod(pair, size)), pairs)


def _map_distinct(function: Callable[[int], int], values: Longs) -> Ints:
    if len(values) == 0:
        return np.zeros(0, np.int32)
    span = int(values.max()) + 1
    if span <= 8 * len(values) + 4096 and values.min() >= 0:
        results = np.zeros(span, np.int32)
        results[values] = 1
        distinct: Longs = np.flatnonzero(results)
        results[distinct] = list(map(function, distinct.tolist()))
        return results[values]
    # Sorting values is several times quicker than the argsort behind `np.unique(return_inverse=True)`.
    ordered = np.sort(values)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    results = np.array(list(map(function, distinct.tolist())), np.int32)
    return results[np.searchsorted(distinct, values)]
