"""Sets of states or commands of least size. A search in floats proposes them, and the sound solver judges each.

Each set of commands that falls short rules out others, and the smallest one left is tried next.
"""

import time
from collections.abc import Callable
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from parametric.algebra.numbers import to_float
from parametric.counterexample.acyclic_minimum import narrow_optimum
from parametric.counterexample.flow import LEAST_THRESHOLD, Equations, cheapest_paths, is_reliable
from parametric.counterexample.formulation import SLACK, Program, contract, formulate
from parametric.counterexample.search_graph import build_search_graph
from parametric.counterexample.violation import Violation
from parametric.support.arrays import Floats, Ints, Mask, distinct, indices_of, mask_of, owners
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


def edges_of_commands(violation: Violation, commands: Mask) -> Mask:
    """The edges for which all the commands that move together are among these."""
    return _missing_command(violation, commands) < 0


def _missing_command(violation: Violation, commands: Mask) -> Ints:
    """For each edge, a command that it needs and that is not among these, or -1."""
    origins = violation.origins
    missing, absent = np.full(len(origins.start) - 1, -1, np.int32), ~commands[origins.command]
    missing[owners(origins.start)[absent]] = origins.command[absent]
    return missing[origins.edge]


def fewest_commands(violation: Violation, deadline: float) -> Smallest:
    count = len(violation.claim.model.definition.program.commands)

    def refuting(commands: Mask) -> Mask:
        return violation.prove(violation.initial, edges_of_commands(violation, commands)).refutes

    def refutes(commands: Mask) -> bool:
        return bool(refuting(commands).any())

    used = mask_of(violation.origins.command, count)
    best, needed = used.copy(), np.zeros(count, np.bool_)
    for command in indices_of(used).tolist():
        if time.monotonic() > deadline:
            break
        others = np.arange(count) != command
        if refutes(best & others):
            best &= others
        else:
            needed[command] = np.array_equal(best, used) or not refutes(others)
    least = int(np.count_nonzero(needed))
    if least < best.sum() and time.monotonic() < deadline:
        program = Program(np.ones(count))
        program.require([(1.0, program.items)], needed.astype(float))
        shortfalls = _Shortfalls(violation, program)
        better, bound = lightest(program, refutes, int(best.sum()), deadline, shortfalls.rule_out)
        best, least = best if better is None else better, max(least, bound)
    return Smallest(best, int(violation.initial[np.argmax(refuting(best))]), least)


class _Shortfalls:
    """In a chain, a path that more commands allow has a first edge that was missing. That bounds what each adds."""

    def __init__(self, violation: Violation, program: Program) -> None:
        self._violation, self._program = violation, program
        self._threshold = to_float(violation.claim.threshold)

    @cached_property
    def _reach(self) -> Floats:
        return self._violation.prove(np.arange(self._violation.space.rows.num_states, dtype=np.int32)).upper

    @cached_property
    def _probability(self) -> Floats:
        """Of each edge, given that its state is left."""
        violation, rows, source = self._violation, self._violation.space.rows, self._violation.graph.edge_state
        numbers = np.zeros(len(violation.space.functions))
        for function in distinct(rows.weight):
            numbers[function] = to_float(violation.numbers[function])
        weight = numbers[rows.weight] * ((rows.target != source) & violation.moving[source])
        probability: Floats = weight / np.where(weight > 0, np.bincount(source, weight)[source], 1)
        return probability

    def rule_out(self, commands: Mask) -> None:
        violation, rows, source = self._violation, self._violation.space.rows, self._violation.graph.edge_state
        if violation.space.kind.has_choices or len(violation.initial) > 1 or self._threshold < LEAST_THRESHOLD:
            return
        missing = _missing_command(violation, commands)
        kept, shape = (missing < 0) & (self._probability > 0), (rows.num_states,) * 2
        incoming = csr_array((self._probability[kept], (rows.target[kept], source[kept])), shape)
        visits = Equations(incoming).solve(mask_of(violation.initial, shape[0]).astype(float), self._reach > 0)
        lacking = self._threshold * (1 - SLACK) - visits[violation.goal].sum()
        if lacking > 0 and is_reliable(visits):
            gain = visits[source] * self._probability * self._reach[rows.target]
            share = np.bincount(missing + 1, gain, len(commands) + 1)[1:] / lacking
            self._program.require([(np.clip(share, SLACK, 1)[None, :] * ~commands, self._program.items)], 1.0)
