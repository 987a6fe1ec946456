"""A smallest set of commands: each set that falls short rules out others, and the smallest one left is tried next."""

import time
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from parametric.algebra.numbers import to_float
from parametric.counterexample.flow import LEAST_THRESHOLD, Equations, is_reliable
from parametric.counterexample.minimal import Smallest, lightest
from parametric.counterexample.programs import SLACK, Program
from parametric.counterexample.violation import Violation
from parametric.support.arrays import Floats, Ints, Mask, distinct, indices_of, mask_of, owners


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
