"""Plain floating-point estimates on a chain. They steer the searches and prove nothing."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import MatrixRankWarning, spsolve

from parametric.graph.components import components_of
from parametric.support.arrays import Floats, Ints, Longs, Mask
from parametric.support.kernels import kernel

LEAST_THRESHOLD = 1e-200  # Underflow cannot matter above this.

_MOST_VISITS = 1e6  # Errors grow with the visits. Up to here, rounding stays far below the slack of the programs.
_SWEEPS = 400  # A component that needs more mixes slowly, and is better solved directly.
_SETTLED = 1e-11  # Well below the doubt that the searches allow an estimate.
_WORK_PER_CALL = 100_000_000  # Edge visits. The kernel returns within a second, so that Ctrl-C is seen.


class Equations:
    """x = constant + matrix x, to be solved on many subsets of the nodes."""

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix
        self._is_slow = False
        self._arrays = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
        _, self._order, self._offsets = components_of(*self._arrays[:2])

    def solve(self, constant: Floats, nodes: Mask) -> Floats:
        """x is 0 outside `nodes`. Sweeps serve the chains that mix quickly, and factorisation the others."""
        values, component = np.zeros(len(nodes)), -1 if self._is_slow else 0
        while 0 <= component < len(self._offsets) - 1:
            component = _sweep(*self._arrays, self._order, self._offsets, constant, nodes, values, component)
        if component < 0:
            self._is_slow = True
            values[nodes] = solve_directly(self.matrix[nodes][:, nodes], constant[nodes])
        return values


def is_reliable(visits: Floats) -> bool:
    """Whether these expected numbers of visits come from a system so well conditioned that they can bound a search."""
    return bool(0 < visits.max() < _MOST_VISITS)


def solve_directly(matrix: csr_array, constant: Floats) -> Floats:
    """Zeros where rounding has made the system singular."""
    with warnings.catch_warnings(action="ignore", category=MatrixRankWarning):
        solution = spsolve((eye_array(matrix.shape[0]) - matrix).tocsc(), constant, "MMD_AT_PLUS_A")
    cleaned: Floats = np.maximum(np.nan_to_num(solution, posinf=0), 0)
    return cleaned.reshape(constant.shape)


@kernel
def _sweep(
    start: Ints,
    target: Ints,
    probability: Floats,
    order: Ints,
    offsets: Ints,
    constant: Floats,
    nodes: Mask,
    values: Floats,
    component: int,
) -> int:
    """Settle components from this one on. Returns the next one to do, or -1 if one does not settle."""
    work = 0
    while component < len(offsets) - 1 and work < _WORK_PER_CALL:
        sweeps, moved = 0, True
        while moved:
            if sweeps == _SWEEPS:
                return -1
            sweeps, moved = sweeps + 1, False
            for place in range(offsets[component], offsets[component + 1]):
                node = order[place]
                if nodes[node]:
                    total = constant[node]
                    for edge in range(start[node], start[node + 1]):
                        total += probability[edge] * values[target[edge]]
                    moved |= total - values[node] > _SETTLED * total
                    values[node] = total
                    work += start[node + 1] - start[node]
            moved &= offsets[component + 1] - offsets[component] > 1
        component += 1
    return component


class Tree(NamedTuple):
    cost: Floats
    parent: Ints  # Negative at a source, and out of reach.


def cheapest_paths(costs: csr_array, entry_cost: Floats) -> Tree:
    """Paths may start at any node whose `entry_cost` is finite."""
    size, sources = len(entry_cost), np.flatnonzero(np.isfinite(entry_cost))
    least = entry_cost[sources].min(initial=0)
    start = np.append(costs.indptr, costs.nnz + len(sources)).astype(np.int32)
    target = np.append(costs.indices, sources).astype(np.int32)
    graph = csr_array((np.append(costs.data, entry_cost[sources] - least), target, start), (size + 1, size + 1))
    (cost,), (parent,) = dijkstra(graph, indices=[size], return_predecessors=True)
    return Tree(cost[:-1] + least, np.where(parent[:-1] == size, -1, np.maximum(parent[:-1], -1)).astype(np.int32))


def costs_of(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return -np.log(probabilities)


def up_to_roots(parent: Ints, amounts: Floats) -> tuple[Floats, Ints]:
    """For each node of a forest, the sum of the amounts on the way to its root, and that root. Roots add nothing."""
    totals, above = np.where(parent >= 0, amounts, 0), np.where(parent >= 0, parent, np.arange(len(parent)))
    while len(below := np.flatnonzero(parent[above] >= 0)):
        totals[below] += totals[above[below]]
        above[below] = above[above[below]]
    return totals, above.astype(np.int32)


def depths(parent: Ints) -> Ints:
    return up_to_roots(parent, np.ones(len(parent)))[0].astype(np.int32)


def best_paths(moves: csr_array, entering: Floats, leaving: Floats) -> tuple[Tree, Tree]:
    """The most probable paths of a chain to each node and from it, given the probabilities of their two ends."""
    costs = csr_array((np.maximum(costs_of(moves.data), 0), moves.indices, moves.indptr), moves.shape)
    return cheapest_paths(costs, costs_of(entering)), cheapest_paths(costs.T.tocsr(), costs_of(leaving))


def whole_paths(order: Longs, forward: Tree, backward: Tree, most: int) -> Ints:
    """The nodes of the best path through each listed node, without repeats, until there are at least `most`."""
    listed = np.empty(len(forward.parent), np.int32)
    marks = np.zeros(len(listed), np.int32)
    return listed[: _follow(order.astype(np.int32), forward.parent, backward.parent, marks, listed, most)]


@kernel
def _follow(order: Ints, before: Ints, after: Ints, marks: Ints, listed: Ints, most: int) -> int:
    count = 0
    for middle in order:
        if count >= most:
            break
        for side in range(1, 3):
            node = middle
            while node >= 0 and marks[node] & side == 0:
                if marks[node] == 0:
                    listed[count] = node
                    count += 1
                marks[node] |= side
                node = before[node] if side == 1 else after[node]
    return count


def by_best_path(moves: csr_array, root: int, goal: Mask) -> Ints:
    """The nodes, path by path, in order of the most probable path through each."""
    forward, backward = best_paths(moves, (np.arange(len(goal)) == root).astype(float), goal.astype(float))
    return whole_paths(np.argsort(forward.cost + backward.cost, kind="stable"), forward, backward, len(goal))
