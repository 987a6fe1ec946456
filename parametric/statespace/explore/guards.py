"""Tables that settle the tests on single variables for all guards at once.

For each value of a chunk of the packed state, a table holds the set of guards that this value does not rule out.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from operator import xor
from typing import NamedTuple

import numpy as np

from parametric.language.syntax import FALSE, Expression
from parametric.language.traversal import conjunction
from parametric.statespace.explore.layout import Field, Layout
from parametric.statespace.explore.ranges import Intervals, allowed_values, conjuncts, intersection
from parametric.support.arrays import Longs

_CHUNK_BITS = 9  # A table over this many bits is small enough to build for any variable.
_TESTS_FOR_WIDE_TABLE = 16  # A wider variable must save this many tests to pay for its table.
_LARGEST_TABLE = 2**23  # Words: 64 MB.


class GuardTables(NamedTuple):
    """`packed` holds the possible guards, each chunk's word, shift, mask and table address, and the tables."""

    packed: Longs
    chunks: int
    words: int
    remainders: list[Expression]  # What is left of each guard to test; FALSE if it can never hold.


def tabulate(guards: Sequence[Expression], layout: Layout) -> GuardTables:
    words = (len(guards) + 63) // 64
    tests = [[(part, allowed_values(part, layout)) for part in conjuncts(guard)] for guard in guards]
    uses = Counter(test[0] for parts in tests for _, test in parts if test)
    allowed: dict[Field, dict[int, Intervals]] = {
        field: {}
        for field, count in uses.items()
        if field.bits <= _CHUNK_BITS
        or (count >= max(_TESTS_FOR_WIDE_TABLE, 2**field.bits >> 8) and words << field.bits <= _LARGEST_TABLE)
    }
    remainders = []
    for number, parts in enumerate(tests):
        rest = []
        for part, test in parts:
            if test and test[0] in allowed:
                field, intervals = test
                earlier = allowed[field].get(number)
                allowed[field][number] = intervals if earlier is None else intersection(field, earlier, intervals)
            else:
                rest.append(part)
        remainders.append(conjunction(*rest))

    possible = sum(1 << number for number, remainder in enumerate(remainders) if remainder != FALSE)
    chunks = _chunks(list(allowed))
    header, tables, address = [], [], words + 4 * len(chunks)
    for chunk in chunks:
        values = np.arange(1 << (chunk[-1].shift + chunk[-1].bits - chunk[0].shift))
        table = np.full((len(values), words), -1, np.int64)
        for field in chunk:
            own_values = (values >> (field.shift - chunk[0].shift)) & field.mask
            table &= _field_table(field, allowed[field], words)[own_values]
        header += [chunk[0].word, chunk[0].shift, len(values) - 1, address]
        tables.append(table.reshape(-1))
        address += table.size
    packed = np.concatenate([_as_words([possible], words)[0], np.array(header, np.int64), *tables])
    return GuardTables(packed, len(chunks), words, remainders)


def _chunks(fields: list[Field]) -> list[list[Field]]:
    """Runs of fields that lie close together in one word."""
    chunks: list[list[Field]] = []
    for field in sorted(fields, key=lambda field: (field.word, field.shift, field.bits)):
        first = chunks[-1][0] if chunks else None
        if first and first.word == field.word and field.shift + field.bits - first.shift <= _CHUNK_BITS:
            chunks[-1].append(field)
        else:
            chunks.append([field])
    return chunks


def _field_table(field: Field, allowed: dict[int, Intervals], words: int) -> Longs:
    """For each value of the field, the guards that it lets pass."""
    changes = [0] * (field.mask + 2)
    changes[0] = (1 << 64 * words) - 1
    for number, intervals in allowed.items():
        changes[0] ^= 1 << number
        for low, high in intervals:
            changes[low - field.base] ^= 1 << number
            changes[high + 1 - field.base] ^= 1 << number
    return _as_words(list(accumulate(changes[:-1], xor)), words)


def _as_words(sets: list[int], words: int) -> Longs:
    return np.frombuffer(b"".join([bits.to_bytes(8 * words, "little") for bits in sets]), "<i8").reshape(-1, words)
