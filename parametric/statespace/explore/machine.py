"""The Python side of the interpreter: its memory, and the answers to what it asks."""

import time
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from parametric.errors import Error
from parametric.statespace.explore import interpreter as vm
from parametric.statespace.explore.bytecode import Bytecode
from parametric.statespace.explore.layout import in_state
from parametric.support.arrays import Longs

Scalar = TypeVar("Scalar", bound=np.generic)

_LONGEST_BLOCK = 2**16  # States; by then the cost of a call no longer shows.
_CALL_SECONDS = 0.05  # A kernel cannot be interrupted, so each call is kept about this short.


class Index:
    """A hash index for the interpreter, at most five eighths full."""

    def __init__(self, bits: int) -> None:
        self.entries = np.zeros(1 << bits, np.int64)
        self.shift = vm.TAG_BITS - bits

    @property
    def capacity(self) -> int:
        return len(self.entries) * 5 // 8

    def grown(self, needed: int) -> "Index":
        bits = vm.TAG_BITS - self.shift
        bits = max(bits + (2 if bits < 22 else 1), (needed * 8 // 5).bit_length())
        if bits > vm.TAG_BITS:
            raise Error("the model has more states than 32-bit numbers can count")
        larger = Index(bits)
        vm.reindex(self.entries, larger.entries, larger.shift)
        return larger


def enlarged(array: NDArray[Scalar], used: int, size: int) -> NDArray[Scalar]:
    """A longer copy. The part not yet written to takes no memory."""
    larger = np.empty(size, array.dtype)
    larger[:used] = array[:used]
    return larger


class Pace:
    """How many states to give a kernel at once, so that it returns often enough for an interrupt."""

    def __init__(self) -> None:
        self._states = 256
        self._started = time.monotonic()

    def next_block(self) -> int:
        started, self._started = self._started, time.monotonic()
        quick = self._started - started < _CALL_SECONDS
        self._states = min(self._states * 4, _LONGEST_BLOCK) if quick else max(self._states // 2, 1)
        return self._states


class Machine:
    """Finished bytecode with its registers and memo. One thread uses it at a time."""

    def __init__(self, bytecode: Bytecode) -> None:
        self.bytecode = bytecode
        self.code = np.array(bytecode.code, np.int64)
        self.registers = np.array(bytecode.registers, np.int64)
        self.registers[vm.WIDTH] = bytecode.layout.width
        self.memo = np.empty(0, np.int64)
        self._use_index(Index(8))

    def _use_index(self, index: Index) -> None:
        self.index = index
        self.memo = enlarged(self.memo, len(self.memo), 3 * index.capacity)
        self.registers[vm.MEMO_CAPACITY], self.registers[vm.MEMO_SHIFT] = index.capacity, index.shift

    def serve(self, status: int, state: list[int]) -> None:
        """Give the interpreter what it stopped for in this state, or raise the fault that it met."""
        if status == vm.NEED_MEMO:
            self._use_index(self.index.grown(0))
            return
        address = self.registers.item(vm.SUBJECT)
        try:
            if status == vm.FAULT:
                raise self.bytecode.faults[address](self.bytecode.layout.unpack(state))
            fields, answer = self.bytecode.questions[address]
            valuation = {field.name: field.read(state) for field in fields}
            self.memo[3 * self.registers.item(vm.RESULT) + 2] = answer(valuation)
        except Error as error:
            raise in_state(error, self.bytecode.layout.unpack(state)) from None

    def run(self, entry: int, states: Longs, results: NDArray[Scalar]) -> NDArray[Scalar]:
        """Fill `results` with the value of the code at `entry` in each state."""
        pace, done = Pace(), 0
        while done < len(states):
            block = np.ascontiguousarray(states[done : done + pace.next_block()])
            words, values = block.reshape(-1), np.empty(len(block), np.int64)
            self.registers[vm.EXPANDED] = 0
            while status := vm.evaluate_states(
                self.code, entry, self.registers, self.index.entries, self.memo, words, values
            ):
                self.serve(status, block[self.registers[vm.EXPANDED]].tolist())
            results[done : done + len(block)] = values
            done += len(block)
        return results
