"""The smallest critical subsystem of a long, narrow chain without cycles, on which branching is slow.

Nodes are decided from the goals backwards. All that the rest needs to know of a decision is its size, and what it
passes to each undecided predecessor; one that another beats in all of these is dropped. Rounding is monotone, so
with a slightly lower threshold the least size found is a lower bound.
"""

import time

import numpy as np

from parametric.counterexample.flow import LEAST_THRESHOLD, Equations
from parametric.counterexample.formulation import Answer, Contracted
from parametric.graph.components import components_of
from parametric.support.arrays import Floats, Ints, Mask, indices_of
from parametric.support.kernels import kernel

_SLACK = 1e-9  # Loosens the threshold by more than rounding can lose, so that the optimum stays a lower bound.
_WIDEST = 12  # With more open nodes few decisions beat another, and their number explodes.
_MOST_DECISIONS = 100_000  # Each node doubles and sorts them, so beyond this HiGHS gets the time instead.
_MOST_REMEMBERED = 50_000_000  # 200 MB of indices for the way back.
_RIVALS = 300  # A decision is compared with so many of the next smaller ones, as all pairs would be quadratic.


def narrow_optimum(system: Contracted, threshold: float, below: int, deadline: float) -> Answer | None:
    """As `Program.solve` gives it, or None if the system is not of this sort."""
    moves, incoming = system.moves, system.moves.T.tocsr()
    if not len(system.owner) == system.size == system.needs.nnz == system.needs.shape[1] or moves.diagonal().any():
        return None
    _, order, start = components_of(moves.indptr.astype(np.int32), moves.indices.astype(np.int32))
    if len(start) <= system.size or threshold < LEAST_THRESHOLD:
        return None
    everywhere = np.ones(system.size, np.bool_)
    visits = Equations(incoming).solve((np.arange(system.size) == system.root).astype(float), everywhere)
    to_come = np.append(np.cumsum((visits * system.gain)[order][::-1])[-2::-1], 0)
    weight = np.bincount(system.item)[system.needs.indices].tolist()
    # A column for each undecided node with a decided successor, and -1 for the initial state's predecessor.
    columns, passed, size = [-1], np.zeros((1, 1)), np.zeros(1, np.int32)
    history, remembered = list[Ints](), 0
    for node, undecided_gain in zip(order.tolist(), to_come.tolist(), strict=True):
        edges = slice(incoming.indptr[node], incoming.indptr[node + 1])
        shares = dict(zip(incoming.indices[edges].tolist(), incoming.data[edges], strict=True)) or {-1: 1.0}
        others = [place for place, column in enumerate(columns) if column != node]
        value = system.gain[node] + (passed[:, columns.index(node)] if node in columns else np.zeros(len(size)))
        columns = list(dict.fromkeys([*(columns[place] for place in others), *shares]))
        without = np.zeros((len(size), len(columns)))
        without[:, : len(others)] = passed[:, others]
        passed = np.vstack([without, without + value[:, None] * [shares.get(column, 0) for column in columns]])
        size = np.append(size, size + weight[node])
        promise = passed @ np.append(1, visits[columns[1:]]) + undecided_gain
        kept = indices_of((promise >= threshold * (1 - _SLACK)) & (size < below))
        kept = kept[np.lexsort((-promise[kept], size[kept]))]
        kept = kept[: _drop_beaten(passed.reshape(-1), len(columns), kept)]
        passed, size, remembered = passed[kept], size[kept], remembered + len(kept)
        history.append(kept)
        if not len(kept):
            return Answer(None, below)
        if len(columns) > _WIDEST or len(kept) > _MOST_DECISIONS or remembered > _MOST_REMEMBERED:
            return None
        if time.monotonic() > deadline:
            return None
    chosen = np.zeros(system.size, np.bool_)
    chosen[system.needs.indices[order]] = _retraced(history)
    return Answer(chosen, int(size[0]))


def _retraced(history: list[Ints]) -> Mask:
    """For each step, whether the smallest final decision took its node."""
    taken, place = np.zeros(len(history), np.bool_), 0
    for step in reversed(range(len(history))):
        taken[step], place = divmod(history[step].item(place), len(history[step - 1]) if step else 1)
    return taken


@kernel
def _drop_beaten(passed: Floats, width: int, listed: Ints) -> int:
    count = 0
    for row in listed:
        beaten, rival = False, count - 1
        while not beaten and rival >= max(0, count - _RIVALS):
            column = width - 1
            while column >= 0 and passed[listed[rival] * width + column] >= passed[row * width + column]:
                column -= 1
            beaten, rival = column < 0, rival - 1
        if not beaten:
            listed[count] = row
            count += 1
    return count
