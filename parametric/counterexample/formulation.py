"""Mixed-integer programs for HiGHS, and the one whose solutions include every irredundant critical subsystem.

Each variable is a share of what the whole model allows at its node, so all lie in [0, 1] and a single binary bounds
each. Wherever floats are in doubt the program is loosened, never tightened: its optimum stays a lower bound.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array, eye_array, vstack

from parametric.algebra.numbers import to_float
from parametric.counterexample.flow import costs_of, is_reliable, solve_directly, up_to_roots
from parametric.counterexample.proof import Proof, with_sink
from parametric.counterexample.reachability_bound import ReachabilityBound
from parametric.counterexample.search_graph import SearchGraph
from parametric.graph.ends import end_components
from parametric.graph.graph import Graph
from parametric.support.arrays import Floats, Ints, Mask, indices_of, ranks

SLACK = 3e-5  # How far to loosen a constraint: well clear of the tolerance of HiGHS, which is 1e-6.

_OPTIMAL = 0
_OUT_OF_TIME = 1
_INFEASIBLE = 2
_ROUNDING = 1e-4  # A bound that passes a whole number by the tolerance of HiGHS must not be rounded up.

Term = tuple[Any, range]  # A matrix, or a number for a multiple of the identity, and the variables it applies to.
_LEAST_COEFFICIENT = 1e-8  # HiGHS would take one below 1e-9 for zero.
_TINY = 1e-290  # A floor that keeps entries positive and their reciprocals finite.


class Answer(NamedTuple):
    chosen: Mask | None  # The best solution found, if any.
    least: int  # No solution weighs less.


class Program:
    """Choose items of least total weight. Every variable lies in [0, 1]."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        self._integral: list[int] = []
        self._blocks: list[coo_array] = []
        self._lowest: list[Floats] = []
        self.items = self.variables(len(weights), integral=True)

    def variables(self, count: int, *, integral: bool = False) -> range:
        self._integral += [integral] * count
        return range(len(self._integral) - count, len(self._integral))

    def require(self, terms: Sequence[Term], lowest: float | Floats = 0.0) -> None:
        """Row by row, the terms add up to at least `lowest`."""
        parts = [
            coo_array(factor * eye_array(len(span)) if isinstance(factor, float) else factor) for factor, span in terms
        ]
        data, row = np.concatenate([part.data for part in parts]), np.concatenate([part.row for part in parts])
        column = np.concatenate([part.col + span.start for part, (_, span) in zip(parts, terms, strict=True)])
        self._blocks.append(coo_array((data.astype(float), (row, column)), (parts[0].shape[0], len(self._integral))))
        self._lowest.append(np.broadcast_to(lowest, parts[0].shape[0]))

    def solve(self, below: int, deadline: float) -> Answer:
        """Only solutions that weigh less than `below` are of interest."""
        from scipy.optimize import Bounds, LinearConstraint, milp  # It takes longer than most other counterexamples.

        seconds, width = deadline - time.monotonic(), len(self._integral)
        if seconds <= 0:
            return Answer(None, 0)
        objective = np.append(self.weights, np.zeros(width - len(self.items)))
        blocks = [coo_array((block.data, block.coords), (block.shape[0], width)) for block in self._blocks]
        matrix = csr_array(vstack([*blocks, coo_array(-objective[None, :])]))
        rows = LinearConstraint(matrix, np.concatenate([*self._lowest, [1 - below]]))
        # Presolve gains little here, and has cut off the optimum of a barely feasible program.
        options: Any = {"time_limit": seconds, "mip_rel_gap": 0.0, "presolve": False}
        solve = partial(milp, objective, integrality=np.array(self._integral), bounds=Bounds(0, 1), constraints=rows)
        # scipy cannot stop HiGHS. After Ctrl-C it goes on to its time limit, though nobody waits for it.
        found = solve(options=options)
        if found.status == _INFEASIBLE:
            return Answer(None, below)
        bound = found.mip_dual_bound if found.status in (_OPTIMAL, _OUT_OF_TIME) else None
        least = math.ceil(bound - _ROUNDING) if bound is not None and math.isfinite(bound) else 0
        return Answer(None if found.x is None else found.x[: len(self.items)] > 0.5, min(least, below))


@dataclass(frozen=True, eq=False)
class Contracted:
    """A search graph in which each stretch without a way in or a choice of way out is one node."""

    moves: csr_array  # Choices by nodes.
    gain: Floats  # For each choice, the probability of being at a goal.
    owner: Ints  # For each choice, its node.
    root: int
    reach: Floats  # For each node, at least the probability of reaching a goal.
    end: Ints  # For each node, its end component or -1.
    inside: Mask  # The choices that stay in their end component.
    needs: csr_array  # Nodes by items.
    states: Ints  # The model's states.
    item: Ints  # For each of them. States that the same nodes need are one item.

    @property
    def size(self) -> int:
        return len(self.reach)


def incidence(columns: Ints, width: int) -> csr_array:
    """One 1 in each row."""
    return csr_array((np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), width))


def contract(search_graph: SearchGraph, claim: ReachabilityBound) -> Contracted:
    moves, owner = search_graph.moves.tocoo(), search_graph.graph.choice_state
    source, target = owner[moves.row], moves.col
    only = (np.bincount(source, minlength=search_graph.size) == 1) & (np.diff(search_graph.rows.choice_start) == 1)
    has_one_way_in = np.bincount(target, minlength=search_graph.size)[target] == 1
    joined = only[source] & has_one_way_in & (target != search_graph.root)
    parent, cost = np.full(search_graph.size, -1, np.int32), np.zeros(search_graph.size)
    parent[target[joined]], cost[target[joined]] = source[joined], costs_of(moves.data[joined])
    cost, head = up_to_roots(parent, cost)
    heads = parent < 0
    node, size = ranks(heads)[head], int(np.count_nonzero(heads))
    choices = np.setdiff1d(np.arange(len(owner)), moves.row[joined])
    choices = choices[np.argsort(node[owner[choices]], kind="stable")]
    through = np.maximum(np.exp(-cost[owner[choices]]), _TINY)
    ends = end_components(Graph(with_sink(search_graph.rows)))
    states, place = np.unique(search_graph.state, return_inverse=True)
    needs = csr_array(incidence(place.astype(np.int32), len(states)).T @ incidence(node, size))
    needs.sort_indices()
    items: dict[bytes, int] = {}
    needed = np.split(needs.indices, needs.indptr[1:-1])
    item = np.array([items.setdefault(row.tobytes(), len(items)) for row in needed])
    return Contracted(
        csr_array(_scaled(through, search_graph.moves[choices][:, indices_of(heads)], np.ones(size))),
        through * search_graph.goal[owner[choices]],
        node[owner[choices]],
        int(node[search_graph.root]),
        np.maximum(Proof(claim, search_graph.part(indices_of(heads))).upper, _TINY),
        ends.component[:-1][heads],
        ends.inside[choices],
        csr_array(needs.T @ incidence(item.astype(np.int32), len(items)) > 0),
        states,
        item.astype(np.int32),
    )


def _scaled(left: Floats, matrix: csr_array, right: Floats, least: float = _TINY) -> csr_array:
    """Rows and columns multiplied. No entry vanishes."""
    entries = matrix.tocoo()
    data = np.maximum(left[entries.row] * right[entries.col] * entries.data, least)
    return csr_array((data, entries.coords), matrix.shape)


def formulate(system: Contracted, claim: ReachabilityBound) -> Program:
    program = Program(np.bincount(system.item).astype(float))
    threshold = to_float(claim.threshold)
    _connect(program, system)
    if len(system.owner) == system.size:
        visits = solve_directly(system.moves.T.tocsr(), (np.arange(system.size) == system.root).astype(float))
        if is_reliable(visits):
            _bound_visits(program, system, np.maximum(visits, _TINY), threshold)
            return program
    _bound_reach(program, system, threshold)
    return program


def _only_if_chosen(program: Program, system: Contracted, shares: range, by_node: csr_array | None = None) -> None:
    needs = system.needs.tocoo()
    at_node = incidence(needs.row.astype(np.int32), system.size)
    chosen = incidence(needs.col.astype(np.int32), len(program.items))
    program.require([(chosen, program.items), (-(at_node if by_node is None else at_node @ by_node), shares)])


def _connect(program: Program, system: Contracted) -> None:
    """The root is chosen. Any other node is of use only with a way in, and unless it is a goal, a way on."""
    needs = system.needs.astype(float)
    used = program.variables(system.size)
    _only_if_chosen(program, system, used)
    program.require([(needs.T, used), (-1.0, program.items)])
    at_owner = incidence(system.owner, system.size)
    links = csr_array(at_owner.T @ system.moves > 0).astype(float)
    links = links - diags_array(links.diagonal())
    is_root = np.arange(system.size) == system.root
    program.require([(links, used), (-1.0, used)], np.where(at_owner.T @ system.gain > 0, -1.0, 0.0))
    program.require([(links.T, used), (-1.0, used)], np.where(is_root, -1.0, 0.0))
    program.require([(is_root[None, :], used)], 1.0)


def _bound_visits(program: Program, system: Contracted, visits: Floats, threshold: float) -> None:
    """For a chain: the expected visits to each node come from its predecessors, and enough of them end in a goal."""
    share = program.variables(system.size)
    _only_if_chosen(program, system, share)
    inflow = _scaled(1 / visits, system.moves.T.tocsr(), visits, _LEAST_COEFFICIENT)
    program.require([(inflow, share), (-1.0, share)], np.where(np.arange(system.size) == system.root, -1 / visits, 0))
    total = system.reach[system.root]
    gain = _scaled(np.array([1 / total]), csr_array(system.gain[None, :]), visits, _LEAST_COEFFICIENT)
    program.require([(gain, share)], threshold / total - SLACK)


def _bound_reach(program: Program, system: Contracted, threshold: float) -> None:
    """The probability of reaching a goal from each node comes from the successors by one choice."""
    worth = np.maximum(system.moves @ system.reach + system.gain, _TINY)
    share, at_owner = program.variables(len(worth)), incidence(system.owner, system.size).T.tocsr()
    by_node = _scaled(1 / system.reach, at_owner, worth, _LEAST_COEFFICIENT)
    onward = _scaled(1 / worth, system.moves @ at_owner, worth, _LEAST_COEFFICIENT)
    program.require([(onward, share), (-1.0, share)], -system.gain / worth)
    program.require([(by_node[[system.root]], share)], threshold / system.reach[system.root] - SLACK)
    if len(worth) == system.size:
        _only_if_chosen(program, system, share)
        return
    taken = program.variables(len(worth), integral=True)
    program.require([(1.0, taken), (-1.0, share)])
    _only_if_chosen(program, system, taken, at_owner)
    if system.inside.any():
        _leave_end_components(program, system, taken)


def _leave_end_components(program: Program, system: Contracted, taken: range) -> None:
    """A policy that stays in an end component could claim any value there, so it must show a way out.

    Each node that takes a choice inside sends a unit along the edges of such choices, to a node that leaves.
    """
    edges = system.moves.tocoo()
    choice, target = (ends[system.inside[edges.row]].astype(np.int32) for ends in edges.coords)
    unit = 1 / np.bincount(system.end + 1)[system.end + 1]
    sent = program.variables(len(choice))
    program.require([(incidence(choice, len(taken)), taken), (-1.0, sent)])
    net = (incidence(system.owner[choice], system.size) - incidence(target, system.size)).T
    demand = incidence(system.owner, system.size).T @ diags_array(np.where(system.inside, -unit[system.owner], 1.0))
    program.require([(net, sent), (demand, taken)])
