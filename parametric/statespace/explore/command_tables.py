"""A program's commands in the form that the interpreter runs."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from parametric.algebra.table import ZERO
from parametric.errors import Error
from parametric.language.syntax import FALSE, Command, Expression, Program
from parametric.language.traversal import disjunction
from parametric.statespace.explore import interpreter as vm
from parametric.statespace.explore.bytecode import Bytecode, Values
from parametric.statespace.explore.guards import tabulate
from parametric.statespace.explore.layout import Layout
from parametric.statespace.explore.machine import enlarged
from parametric.statespace.weights import Weights


class _Slot(NamedTuple):
    command: int
    synchronisation: int
    group: int
    groups: int
    end: int


class Commands:
    """Rows are worked out when a command is first enabled, so one that never is cannot cause an error."""

    def __init__(self, program: Program, layout: Layout, weights: Weights, stop: Expression) -> None:
        self.bytecode = Bytecode(layout)
        self.rows = np.empty(256, np.int64)
        self.first_branch = [0, *accumulate(len(command.branches) for command in program.commands)]
        self._program = program
        self._weights = weights
        self._rows_used = 0
        self._branches: dict[int, list[int]] = {}
        self._row_code: dict[int, int] = {}
        self._writers: dict[int, dict[str, list[tuple[int, int]]]] = {}
        self._slots = [_Slot(-1, vm.STOPPED, 0, 1, 1), *_slots_of(program)]
        self.guards = tabulate([stop, *(program.commands[slot.command].guard for slot in self._slots[1:])], layout)
        records = []
        for slot, remainder in zip(self._slots, self.guards.remainders, strict=True):
            guard = self.bytecode.condition(remainder, vm.YES, vm.NO)
            row_code = self._compile(slot) if slot.command >= 0 and guard != vm.NO else vm.NO
            records += [guard, row_code, -1, slot.group, slot.groups, slot.end, slot.synchronisation]
        self.slots = np.array(records, np.int64)

    def supply_row(self, slot: int) -> None:
        """Work out the row of a slot whose weights are the same in every state."""
        self.slots[slot * vm.SLOT_SIZE + vm.ROW] = self._add_row(self._slots[slot].command, {})

    def _compile(self, slot: _Slot) -> int:
        """Compile the slot's branches, and return the code that finds its row."""
        number, bytecode = slot.command, self.bytecode
        command = self._program.commands[number]
        if number not in self._branches:
            self._branches[number] = [
                bytecode.emit(self.first_branch[number] + place, *bytecode.update(branch.assignments))
                for place, branch in enumerate(command.branches)
            ]
        ends = [end for branch in command.branches for end in (branch.weight, branch.upper) if end and end.is_stateful]
        clashes = list(self._clashes(slot))
        if not ends and not clashes:
            return vm.NO
        if number not in self._row_code:
            self._row_code[number] = bytecode.ask(ends, partial(self._add_row, number), vm.RESULT, vm.NO)
        entry = self._row_code[number]
        for variable, rivals in clashes:
            entry = bytecode.condition(rivals, bytecode.fail(partial(_clash, command, variable)), entry)
        return entry

    def _clashes(self, slot: _Slot) -> Iterator[tuple[str, Expression]]:
        """Each variable that an earlier group can update too, and the condition under which it does."""
        if slot.groups == 1:
            return
        commands, writers = self._program.commands, self._writers.setdefault(slot.synchronisation, {})
        for variable in {part.variable for branch in commands[slot.command].branches for part in branch.assignments}:
            earlier = writers.setdefault(variable, [])
            if earlier and earlier[0][0] < slot.group:
                yield variable, disjunction(*(commands[other].guard for group, other in earlier if group < slot.group))
            earlier.append((slot.group, slot.command))

    def _add_row(self, number: int, values: Values) -> int:
        weights = self._weights.row(self._program.commands[number], values)
        row = [0]
        for branch, weight in zip(self._branches[number], weights, strict=True):
            if weight != ZERO:
                row += branch, weight
        row[0] = len(row) // 2
        start, self._rows_used = self._rows_used, self._rows_used + len(row)
        if self._rows_used > len(self.rows):
            self.rows = enlarged(self.rows, start, 2 * self._rows_used)
        self.rows[start : self._rows_used] = row
        return start


def _slots_of(program: Program) -> Iterator[_Slot]:
    end = 1
    for number, synchronisation in enumerate(program.synchronisations):
        groups = [
            [command for command in group if program.commands[command].guard != FALSE]
            for group in synchronisation.groups
        ]
        if all(groups):
            end += sum(map(len, groups))
            for place, group in enumerate(groups):
                yield from (_Slot(command, number, place, len(groups), end) for command in group)


def _clash(command: Command, variable: str, values: Values) -> Error:
    return Error(f"this command and one that synchronises with it both update '{variable}'", command.position)
