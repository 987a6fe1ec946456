"""The array types that kernels exchange, and the index arithmetic that all stages share.

One type for each role keeps each kernel at one signature.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Words = NDArray[np.uint64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def starts_of(lengths: NDArray[np.integer]) -> Ints:
    """The CSR offsets of consecutive segments with these lengths."""
    starts = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=starts[1:])
    return starts


def owners(starts: Ints) -> Ints:
    """For each element of a CSR array, the segment that holds it."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def gather_segments(starts: Ints, segments: NDArray[np.integer]) -> tuple[Ints, Ints]:
    """The offsets of the listed segments laid end to end, and the old index of each of their elements."""
    first = starts[segments]
    lengths = starts[segments + 1] - first
    new_starts = starts_of(lengths)
    elements = np.repeat(first - new_starts[:-1], lengths)
    elements += np.arange(new_starts[-1], dtype=np.int32)
    return new_starts, elements


def mask_of(indices: NDArray[np.integer], size: int) -> Mask:
    mask = np.zeros(size, np.bool_)
    mask[indices] = True
    return mask


def indices_of(mask: Mask) -> Ints:
    return mask.nonzero()[0].astype(np.int32)


def ranks(mask: Mask) -> Ints:
    """For each position, and for the end, how many earlier positions are set."""
    return starts_of(mask.view(np.int8))


def dense(keys: Ints) -> Ints:
    """Number the distinct keys from 0. They should not lie much further apart than there are keys."""
    shifted: Ints = keys - keys.min()
    return ranks(mask_of(shifted, int(shifted.max()) + 1))[shifted]


def distinct(indices: NDArray[np.integer]) -> list[int]:
    """The indices that occur, in order. None may be negative."""
    listed: list[int] = np.flatnonzero(_occurring(indices)).tolist()
    return listed


def distinct_with_places(indices: NDArray[np.integer]) -> tuple[Longs, Longs]:
    """The indices that occur, in order, and the place of each index among them, without sorting."""
    occurring = _occurring(indices)
    return np.flatnonzero(occurring), (np.cumsum(occurring) - 1)[indices]


def _occurring(indices: NDArray[np.integer]) -> Mask:
    return mask_of(indices, int(indices.max(initial=0)) + 1)


def row_keys(rows: NDArray[Any]) -> NDArray[np.void]:
    """Each row as one sortable item."""
    return np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()


def distinct_rows(rows: NDArray[Any]) -> tuple[Longs, Longs]:
    """The index of one row of each kind, and the kind of each row."""
    if rows.shape[1] == 0:
        return np.zeros(min(1, len(rows)), np.int64), np.zeros(len(rows), np.int64)
    _, first, kind = np.unique(row_keys(rows), return_index=True, return_inverse=True)
    return first, kind


def equal_columns(table: NDArray[Any]) -> list[Longs]:
    """The column numbers of a table, grouped by content."""
    if table.shape[1] == 1 or not len(table):
        return [np.arange(table.shape[1])]
    _, kind = distinct_rows(table.T)
    return np.split(np.argsort(kind, kind="stable"), np.cumsum(np.bincount(kind))[:-1])
