"""Sets of least size. A search in floats proposes them, and the sound solver accepts or rejects each."""

import time
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from parametric.algebra.numbers import to_float
from parametric.counterexample.acyclic_minimum import narrow_optimum
from parametric.counterexample.flow import cheapest_paths
from parametric.counterexample.formulation import contract, formulate
from parametric.counterexample.programs import Program
from parametric.counterexample.search_graph import build_search_graph
from parametric.counterexample.violation import Violation
from parametric.support.arrays import Mask, indices_of, mask_of
from parametric.support.progress import Progress

_Refutes = Callable[[Mask], bool]


class Smallest(NamedTuple):
    members: Mask
    initial: int
    least: int  # No set by which the claim fails is smaller.

    @property
    def size(self) -> int:
        return int(np.count_nonzero(self.members))


def fewest_states(violation: Violation, best: Smallest, deadline: float) -> Smallest:
    bounds = []
    for initial in violation.initial.tolist():
        if best.size == 1 or time.monotonic() > deadline:
            bounds.append(1)
            break
        members, least = _states_from(violation, initial, best.size, deadline)
        best = best if members is None else Smallest(members, initial, least)
        bounds.append(least)
    return best._replace(least=min(*bounds, best.size))


def _states_from(violation: Violation, initial: int, below: int, deadline: float) -> tuple[Mask | None, int]:
    size, refutes = violation.space.rows.num_states, partial(violation.refutes_within, initial)
    path = _shortest_path(violation, initial)
    least = int(np.count_nonzero(path))
    if least >= below:
        return None, below
    if refutes(path):
        return path, least
    system = contract(build_search_graph(violation, initial), violation.claim)

    def states_of(items: Mask) -> Mask:
        return mask_of(system.states[items[system.item]], size)

    if answer := narrow_optimum(system, to_float(violation.claim.threshold), below, deadline):
        if answer.chosen is None or refutes(states_of(answer.chosen)):
            return None if answer.chosen is None else states_of(answer.chosen), answer.least
        least = max(least, answer.least)
    program = formulate(system, violation.claim)
    items, bound = lightest(program, lambda items: refutes(states_of(items)), below, deadline)
    return None if items is None else states_of(items), max(least, bound)


def _shortest_path(violation: Violation, initial: int) -> Mask:
    """The states of a probable one among the paths with the fewest steps."""
    search_graph = build_search_graph(violation, initial, unroll=False)
    rows, cost = search_graph.graph.rows, search_graph.cost[search_graph.graph.rows.weight]
    lengths = 1 + cost / (2 * search_graph.size * (1 + cost.max(initial=0)))
    shape = search_graph.size, search_graph.size
    graph = csr_array((lengths, rows.target, rows.edge_start[rows.choice_start]), shape)
    tree = cheapest_paths(graph, np.where(np.arange(search_graph.size) == search_graph.root, 0.0, np.inf))
    path = [int(np.argmin(np.where(search_graph.goal, tree.cost, np.inf)))]
    while tree.parent[path[-1]] >= 0:
        path.append(tree.parent.item(path[-1]))
    return mask_of(search_graph.state[path], violation.space.rows.num_states)


def lightest(
    program: Program, refutes: _Refutes, below: int, deadline: float, learn: Callable[[Mask], None] | None = None
) -> tuple[Mask | None, int]:
    """The lightest accepted items found that weigh less than `below`, and a bound on the weight of any.

    `learn` is told of rejected items, and may add to the program.
    """
    best, least = None, 0
    with Progress("Minimising", unit="candidates") as progress:
        for number in count(1):
            chosen, bound = program.solve(below, deadline)
            least = max(least, bound)
            if chosen is None:
                break
            if not refutes(chosen):
                if learn:
                    learn(chosen)
                rejected, accepted = _largest_rejected(chosen, refutes, deadline)
                program.require([(~rejected[None, :], program.items)], 1.0)  # One of the others is needed.
                chosen = accepted
            if chosen is not None and program.weights[chosen].sum() < below:
                best, below = chosen, int(program.weights[chosen].sum())
            if least >= below:
                break
            progress.update(number)
    return best, min(least, below)


def _largest_rejected(rejected: Mask, refutes: _Refutes, deadline: float) -> tuple[Mask, Mask | None]:
    """Add items while the set stays rejected, so as to rule out more. Also gives an accepted set met on the way."""
    pending, accepted = [indices_of(~rejected)], None
    while pending and time.monotonic() < deadline:
        items = pending.pop()
        if not refutes(larger := rejected | mask_of(items, len(rejected))):
            rejected = larger
        elif len(items) > 1:
            pending += np.array_split(items, 2)
        elif accepted is None:
            accepted = larger
    return rejected, accepted
