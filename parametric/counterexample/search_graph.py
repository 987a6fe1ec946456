"""What the searches work on: the states that matter, with plain numbers for probabilities."""

import math
import operator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from parametric.algebra.numbers import to_float
from parametric.algebra.table import ZERO, FunctionTable
from parametric.counterexample.proof import LOST, Part, Proof, cut, live_graph, losing, with_sink
from parametric.counterexample.reachability_bound import ReachabilityBound
from parametric.counterexample.violation import Violation
from parametric.graph.attraction import attract
from parametric.graph.graph import Graph, keep_choices, keep_edges
from parametric.reduction.product import counting_steps, product
from parametric.statespace.sparse import Rows
from parametric.support.arrays import Floats, Ints, Mask, distinct, indices_of, mask_of, owners, ranks


@dataclass(frozen=True, eq=False)
class SearchGraph:
    """Nodes stand for states of the model, or under a step bound for a state at a step.

    Weights are positive constants, and no two edges of a choice share a target. Edges from a goal are LOST.
    """

    numbers: FunctionTable
    rows: Rows
    root: int
    goal: Mask
    state: Ints
    choice: Ints  # The model's choice for each choice here.
    step: Ints | None = None

    @property
    def size(self) -> int:
        return self.rows.num_states

    @cached_property
    def graph(self) -> Graph:
        """Without the LOST edges."""
        return live_graph(self.rows)

    @cached_property
    def probability(self) -> Floats:
        """For each number of the table."""
        return np.array([to_float(self.numbers.value(index) or Fraction(0)) for index in range(len(self.numbers))])

    @cached_property
    def cost(self) -> Floats:
        """For each number of the table, minus its logarithm, which does not underflow."""
        values = (self.numbers.value(index) for index in range(len(self.numbers)))
        return np.array([max(0, math.log(int(value.q)) - math.log(int(value.p))) if value else 0.0 for value in values])

    def matrix(self, by_number: Floats) -> csr_array:
        """Choices by nodes, with an entry for each edge of `graph`, in the same order."""
        rows = self.graph.rows
        return csr_array((by_number[rows.weight], rows.target, rows.edge_start), (rows.num_choices, self.size))

    @cached_property
    def moves(self) -> csr_array:
        """Choices by nodes: where a choice leads once it has left its node."""
        rows, choice = self.rows, owners(self.rows.edge_start)
        leaves = rows.target != owners(rows.choice_start)[choice]
        probability = np.maximum(self.probability[rows.weight], np.finfo(float).tiny)
        leaving = np.bincount(choice[leaves], probability[leaves], rows.num_choices)
        kept = leaves & (rows.target != LOST)
        entries = probability[kept] / leaving[choice[kept]], rows.target[kept], ranks(kept)[rows.edge_start]
        return csr_array(entries, (rows.num_choices, self.size))

    def among(self, nodes: Mask) -> "SearchGraph":
        """Only these nodes and the root."""
        nodes = nodes.copy()
        nodes[self.root] = True
        rows, choices = cut(self.rows, nodes)
        step = None if self.step is None else self.step[nodes]
        root = int(np.count_nonzero(nodes[: self.root]))
        return SearchGraph(self.numbers, rows, root, self.goal[nodes], self.state[nodes], self.choice[choices], step)

    def trimmed(self) -> "SearchGraph":
        """Only the root and the nodes on a path from it to a goal."""
        reached = self.graph.reachable(np.array([self.root], np.int32))
        return self.among(reached & attract(self.graph, self.goal).states)

    def part(self, initial: Ints) -> Part:
        return Part(self.numbers, (), self.rows, self.goal, initial)

    def under_policy(self, claim: ReachabilityBound) -> "SearchGraph":
        """The chain of a policy by which the claim fails."""
        if self.rows.num_choices == self.size:
            return self
        chosen = Proof(claim, self.part(np.array([self.root], np.int32)), policy=True).choices()
        rows = keep_choices(self.rows, mask_of(chosen, self.rows.num_choices))
        return replace(self, rows=rows, choice=self.choice[chosen]).trimmed()


def build_search_graph(
    violation: Violation, initial: int, edges: Mask | None = None, *, unroll: bool = True
) -> SearchGraph:
    """The paths from one initial state over these edges. A CTMC gives its embedded chain."""
    space, numbers = violation.space, FunctionTable(())
    constant = np.zeros(len(space.functions), np.int32)
    for function in distinct(space.rows.weight):
        constant[function] = numbers.constant(violation.numbers[function])
    kept = violation.moving[violation.graph.edge_state]
    rows = losing(replace(space.rows, weight=constant[space.rows.weight]), ~(kept if edges is None else kept & edges))
    rows = keep_edges(rows, rows.weight != ZERO)
    states, choices = (np.arange(count, dtype=np.int32) for count in (rows.num_states, rows.num_choices))
    search_graph = SearchGraph(numbers, rows, initial, violation.goal, states, choices).trimmed()
    rows = _merged(numbers, search_graph.rows)
    if space.kind.has_rates:
        exit_rate = numbers.segment_sums(rows.edge_start, rows.weight)[owners(rows.edge_start)]
        rows = replace(rows, weight=numbers.combine(operator.truediv, rows.weight, exit_rate))
    search_graph, steps = replace(search_graph, rows=rows), violation.claim.steps
    return _unrolled(search_graph, steps) if unroll and steps is not None else search_graph


def _merged(numbers: FunctionTable, rows: Rows) -> Rows:
    keys = owners(rows.edge_start) * np.int64(rows.num_states + 1) + rows.target
    order = np.argsort(keys, kind="stable")
    first = np.diff(keys[order], prepend=LOST - 1) != 0
    if first.all():
        return rows
    weight = numbers.segment_sums(indices_of(np.append(first, True)), rows.weight[order])
    return Rows(rows.choice_start, ranks(first)[rows.edge_start], rows.target[order[first]], weight)


def _unrolled(search_graph: SearchGraph, steps: int) -> SearchGraph:
    """A layer of nodes for each step."""
    rows, root = with_sink(search_graph.rows), np.array([search_graph.root], np.int32)
    memory = counting_steps(np.arange(rows.num_states) < search_graph.size, max(steps, 0))
    unfolded = product(rows, memory, root, limit="path_steps")
    nodes, step = unfolded.state, unfolded.count(0).astype(np.int32)
    rows = cut(unfolded.rows, np.arange(unfolded.rows.num_states) < len(nodes))[0]
    goal, choice = search_graph.goal[nodes] & (steps >= 0), search_graph.choice[unfolded.choice]
    return SearchGraph(search_graph.numbers, rows, 0, goal, search_graph.state[nodes], choice, step).trimmed()
