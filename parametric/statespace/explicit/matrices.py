"""Chains from matrices of sympy, numpy or scipy."""

import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from parametric.algebra.table import ZERO, FunctionTable
from parametric.errors import Error, Position
from parametric.language.constants import Parameters
from parametric.statespace.explicit.assembly import Draft, assemble, number_variable
from parametric.statespace.explicit.builder import label_name, place, read_kind, require_text
from parametric.statespace.explicit.entries import Entries
from parametric.statespace.masks import read_mask
from parametric.statespace.model import Model
from parametric.statespace.sparse import Rewards, Rows
from parametric.support.arrays import Ints, indices_of, owners, starts_of
from parametric.support.calls import public


@public
def from_matrix(
    matrix: Any,
    kind: str = "dtmc",
    *,
    initial: Any = 0,
    labels: Mapping[str, Any] | None = None,
    rewards: Mapping[str, Any] | None = None,
    parameters: Parameters = None,
    normalize: bool = False,
) -> Model:
    """The DTMC or CTMC whose row `s` holds the probabilities or rates out of state `s`. A generator matrix will do.

    `initial` and each of `labels` is a state, a list of states or a mask. Each of `rewards` has a value for each state.
    `normalize` divides every row by its sum.
    """
    chain = read_kind(kind)
    if chain.has_choices:
        raise Error("a matrix describes a DTMC or a CTMC; use Builder('mdp') for an MDP")
    if not all(given is None or isinstance(given, Mapping) for given in (labels, rewards)):
        raise Error("labels and rewards must be mappings from names, as in labels={'goal': [2, 3]}")
    count, source, target, values = _nonzeros(matrix)
    entries = Entries(parameters)
    weight = _numbered(entries, values, lambda edge: place(f"row {source[edge]}, column {target[edge]}"))
    earned = {name: _vector(entries, name, vector, count) for name, vector in (rewards or {}).items()}
    weights, indices = entries.finish(chain, normalize)
    edge_start = starts_of(np.bincount(source, minlength=count))
    rows = Rows(np.arange(count + 1, dtype=np.int32), edge_start, target, indices[weight])
    if chain.has_rates:
        _clear_generator_diagonal(rows, weights.functions, fmpq(1, 10**6 if values.dtype == np.float32 else 10**9))
    starts, zeros = indices_of(read_mask(initial, count, "initial")), np.zeros(count, np.int32)
    if not len(starts):
        raise Error("there must be an initial state")
    labelled = {
        label_name(name): indices_of(read_mask(states, count, f"the label {name!r}", may_be_empty=True))
        for name, states in (labels or {}).items()
    }
    draft = Draft(
        weights, rows, starts, lambda row: place(f"row {row}"),
        {number_variable(weights.functions.parameters): np.arange(count)},
        labelled,
        {name: Rewards(indices[vector], zeros) for name, vector in earned.items()},
        zeros, [""], weight, entries.written,
    )  # fmt: skip
    return assemble(draft)


def _nonzeros(matrix: Any) -> tuple[int, Ints, Ints, NDArray[Any]]:
    """The size, and the row, column and value of each entry, row by row."""
    is_sparse = hasattr(matrix, "tocoo") or hasattr(matrix, "is_Matrix")
    matrix = matrix if is_sparse else _array(matrix)
    shape = matrix.shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise Error(f"expected a square matrix, but its shape is {tuple(shape)}")
    if hasattr(matrix, "tocoo"):
        listed = matrix.tocoo(copy=True)
        listed.sum_duplicates()
        listed.eliminate_zeros()
        source, target, values = listed.row, listed.col, listed.data
    elif is_sparse:
        cells = matrix.as_explicit().todok() if hasattr(matrix, "as_explicit") else matrix.todok()
        source, target = np.array(list(cells), np.int64).reshape(-1, 2).T
        values = np.fromiter(cells.values(), object, len(cells))
    else:
        source, target = np.nonzero(matrix != 0)
        values = matrix[source, target]
    order = np.lexsort((target, source))
    return int(shape[0]), source[order].astype(np.int32), target[order].astype(np.int32), values[order]


def _array(values: Any) -> NDArray[Any]:
    """Lists keep their objects, as numpy would turn numbers beside text into text."""
    try:
        return np.asarray(values, None if isinstance(values, np.ndarray) else object)
    except ValueError:
        raise Error("the rows differ in length") from None


def _numbered(entries: Entries, values: NDArray[Any], locate: Callable[[int], Position]) -> Ints:
    first = which = np.arange(len(values))
    if values.dtype.kind in "iuf":
        values, first, which = np.unique(values, return_index=True, return_inverse=True)
    numbers = [entries.add([value], partial(locate, at))[0] for value, at in zip(values, first.tolist(), strict=True)]
    return np.array(numbers, np.int32)[which]


def _vector(entries: Entries, name: str, vector: Any, count: int) -> Ints:
    values = _array(vector).reshape(-1)
    if len(values) != count:
        raise Error(f"the reward {name!r} needs one value for each of the {count} states, but has {len(values)}")
    require_text(name, "a reward")
    return _numbered(entries, values, lambda state: place(f"reward {name!r} of state {state}"))


def _clear_generator_diagonal(rows: Rows, functions: FunctionTable, tolerance: fmpq) -> None:
    """A diagonal entry that makes its row sum to zero, within a relative `tolerance`, is no rate."""
    source = owners(rows.edge_start)
    known: dict[tuple[int, ...], bool] = {}
    for edge in np.flatnonzero(source == rows.target).tolist():
        own = rows.weight.item(edge)
        row = (own, *rows.weight[rows.edge_start[source[edge]] : rows.edge_start[source[edge] + 1]].tolist())
        if row not in known:
            total = functions.value(reduce(partial(functions.apply, operator.add), row[1:]))
            known[row] = total is not None and abs(total) <= -(functions.value(own) or 0) * tolerance
        if known[row]:
            rows.weight[edge] = ZERO
