"""The paths of a chain in order of falling probability, by Eppstein's method.

A path follows the tree of best paths to the goal, but for a few sidetracks. Each path thus extends an earlier one
by one sidetrack, and takes logarithmic time to find however long it is.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from flint import fmpq

from parametric.algebra.numbers import to_fmpq
from parametric.counterexample.flow import cheapest_paths, depths
from parametric.counterexample.reachability_bound import ReachabilityBound
from parametric.counterexample.search_graph import SearchGraph
from parametric.support.arrays import Ints, Longs
from parametric.support.kernels import kernel
from parametric.support.progress import Progress
from parametric.support.settings import limits


class _Heap(NamedTuple):
    """A leftist heap of sidetracks that is never changed, so that nodes share most of theirs."""

    detour: float
    edge: int
    rank: int
    left: "_Heap | None"
    right: "_Heap | None"


def _inserted(heap: _Heap | None, detour: float, edge: int) -> _Heap:
    if heap is None or detour < heap.detour:
        return _Heap(detour, edge, 1, heap, None)
    left, right = heap.left, _inserted(heap.right, detour, edge)
    if left is None or left.rank < right.rank:
        return _Heap(heap.detour, heap.edge, 1 + (left.rank if left else 0), right, left)
    return _Heap(heap.detour, heap.edge, 1 + right.rank, left, right)


class _Found(NamedTuple):
    earlier: int  # The path that this one leaves, or -1.
    edge: int  # Where it does so.
    probability: fmpq
    length: int  # In nodes.


@dataclass(frozen=True, eq=False)
class Enumeration:
    start: Longs
    node: Ints
    limit: str | None  # What ended the search before the claim failed, if anything did.


class _Paths:
    def __init__(self, chain: SearchGraph) -> None:
        self._chain, self._rows, self._source = chain, chain.graph.rows, chain.graph.edge_state
        costs = chain.matrix(chain.cost)
        tree = cheapest_paths(costs.T.tocsr(), np.where(chain.goal, 0.0, np.inf))
        self._onward, self._depth, self._exists = tree.parent, depths(tree.parent), chain.goal.any()
        if self._exists:
            self._detour = np.maximum(costs.data + tree.cost[self._rows.target] - tree.cost[self._source], 0)
        # For the nodes met so far: the probability of the best path from there, and the sidetracks along it.
        self._known: dict[int, tuple[fmpq, _Heap | None]] = {-1: (fmpq(1), None)}

    def _weight(self, edge: int) -> fmpq:
        return self._chain.numbers.value(self._rows.weight[edge]) or fmpq(0)

    def _from(self, node: int) -> tuple[fmpq, _Heap | None]:
        pending = []
        while node not in self._known:
            pending.append(node)
            node = self._onward.item(node)
        probability, heap = self._known[node]
        for earlier in reversed(pending):
            for edge in range(self._rows.edge_start[earlier], self._rows.edge_start[earlier + 1]):
                if self._rows.target[edge] == node:
                    probability = probability * self._weight(edge)
                else:
                    heap = _inserted(heap, self._detour.item(edge), edge)
            node, self._known[earlier] = earlier, (probability, heap)
        return probability, heap

    def __iter__(self) -> Iterator[_Found]:
        if not self._exists:
            return
        probability, heap = self._from(self._chain.root)
        found = [_Found(-1, -1, probability, self._depth.item(self._chain.root) + 1)]
        yield found[0]
        ties = count()
        queue = [(heap.detour, next(ties), 0, heap)] if heap else []
        while queue:
            detour, _, earlier, heap = heapq.heappop(queue)
            source, target = self._source.item(heap.edge), self._rows.target.item(heap.edge)
            rest, further = self._from(target)
            probability = found[earlier].probability * (self._weight(heap.edge) * rest / self._known[source][0])
            length = found[earlier].length + self._depth.item(target) + 1 - self._depth.item(source)
            for other in heap.left, heap.right:
                if other:
                    heapq.heappush(queue, (detour + (other.detour - heap.detour), next(ties), earlier, other))
            if further:
                heapq.heappush(queue, (detour + further.detour, next(ties), len(found), further))
            found.append(_Found(earlier, heap.edge, probability, length))
            yield found[-1]

    def spelt_out(self, found: list[_Found]) -> tuple[Longs, Ints]:
        earlier, edge = (np.array([path[field] for path in found], np.int32) for field in (0, 1))
        start = np.cumsum([0, *(path.length for path in found)], dtype=np.int64)
        branch = np.append(self._rows.target, np.int32(self._chain.root))[edge]
        nodes = np.empty(start[-1], np.int32)
        _spell(start, earlier, branch, self._depth, self._onward, nodes)
        return start, nodes


@kernel
def _spell(start: Longs, earlier: Ints, branch: Ints, depth: Ints, onward: Ints, nodes: Ints) -> None:
    for path in range(len(earlier)):
        node = branch[path]
        shared = start[path + 1] - start[path] - depth[node] - 1
        for place in range(shared):
            nodes[start[path] + place] = nodes[start[earlier[path]] + place]
        for place in range(start[path] + shared, start[path + 1]):
            nodes[place] = node
            node = onward[node]


def most_probable_paths(chain: SearchGraph, claim: ReachabilityBound, most: int) -> Enumeration:
    """The fewest paths by which the claim fails, or as many as the limits allow."""
    paths, found = _Paths(chain), list[_Found]()
    missing, steps, limit = to_fmpq(claim.threshold), 0, None
    source = iter(paths)
    with Progress("Finding paths", unit="paths") as progress:
        while missing > 0 if claim.strict else missing >= 0:
            if len(found) == most:
                limit = f"max_paths={most:,}"
                break
            path = next(source)
            if found and steps + path.length > limits.path_steps:
                limit = f"{limits.path_steps:,} steps in all (parametric.limits.path_steps)"
                break
            found.append(path)
            missing, steps = missing - path.probability, steps + path.length
            progress.update(len(found))
    return Enumeration(*paths.spelt_out(found), limit)
