"""Compiling expressions and updates for the interpreter.

Code is emitted back to front: each method takes the addresses to go on at and returns the address to enter by.
After its operation and next address, an instruction holds:

    TEST       word, mask, low, high, address otherwise      INCREMENT  word, mask, low, high, amount
    LOAD       register, word, shift, mask, base             STORE      register, word, shift, low, high, base
    CALL       stamp register, return register, entry        others     result, left, right, address otherwise
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from parametric.errors import Error
from parametric.language.evaluation import evaluate
from parametric.language.syntax import MIRRORED, TRUE, Apply, Assignment, Expression, Literal, Op, Type
from parametric.language.traversal import walk
from parametric.statespace.explore import interpreter as vm
from parametric.statespace.explore.layout import LARGEST, SMALLEST, Field, Layout
from parametric.statespace.explore.quotients import over_integers
from parametric.statespace.explore.ranges import Ranges, allowed_values, is_integer_division

Values = Mapping[str, int | bool]

_ARITHMETIC = {
    Op.ADD: vm.ADD,
    Op.MULTIPLY: vm.MULTIPLY,
    Op.MIN: vm.MINIMUM,
    Op.MAX: vm.MAXIMUM,
    Op.MODULO: vm.REMAINDER,
}
_SHARED_SIZE = 12  # Smaller expressions are cheaper to repeat than to call.


class Question(NamedTuple):
    """What Python is asked once for each distinct key, given the values of `fields`."""

    fields: tuple[Field, ...]
    answer: Callable[[Values], int]


class Bytecode:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.code = [0, 0]
        self.registers = [0] * vm.RESERVED
        self.questions: dict[int, Question] = {}
        self.faults: dict[int, Callable[[Values], Error]] = {}
        self._ranges = Ranges({name: (field.low, field.high) for name, field in layout.fields.items()})
        self._constants: dict[int, int] = {}
        self._seen: set[Expression] = set()
        self._shared: dict[Expression, tuple[int, int, int, int]] = {}
        self._safe: dict[Expression, bool] = {}
        self._spare = self._register()

    def emit(self, *words: int) -> int:
        self.code += words
        return len(self.code) - len(words)

    def condition(self, node: Expression, yes: int, no: int) -> int:
        if isinstance(node, Literal):
            return yes if node.value else no
        if self._is_repeated(node):
            return self._nonzero(node, yes, no)
        return self._condition(node, yes, no)

    def value(self, node: Expression, register: int, following: int) -> int:
        """Code that puts an integer or a truth value in a register."""
        if not self._is_repeated(node):
            return self._value(node, register, following)
        if node not in self._shared:
            result, stamp, caller = self._register(), self._register(), self._register()
            entry = self._value(node, result, self.emit(vm.RETURN, vm.NO, self._spare, caller, caller))
            self._shared[node] = result, stamp, caller, entry
        result, stamp, caller, entry = self._shared[node]
        return self.emit(vm.CALL, self._move(register, result, following), stamp, caller, entry)

    def ask(self, nodes: Sequence[Expression], answer: Callable[[Values], int], register: int, following: int) -> int:
        """Code that looks up `answer`, which may depend on the state only through the values of `nodes`."""
        row = self._register()
        entry = self.emit(vm.ANSWER, following, register, row, row)
        fields = {self.layout.field_of(part): None for node in nodes for part in walk(node)}
        self.questions[entry] = Question(tuple(filter(None, fields)), answer)
        root = self._constant(vm.FIRST_QUESTION - len(self.questions))
        keys = self._keys(nodes) or [Literal(Type.INT, 0)]
        for place in reversed(range(len(keys))):
            key = self._register()
            entry = self.value(keys[place], key, self.emit(vm.KEY, entry, row, row if place else root, key))
        return entry

    def fail(self, explain: Callable[[Values], Error]) -> int:
        return self._may_fail(explain, vm.REMAINDER, vm.NO, self._spare, self._constant(0), self._constant(0))

    def update(self, assignments: Sequence[Assignment]) -> list[int]:
        """The address of its code, then for each word the bits to keep and the bits to set beforehand."""
        entry, masks = vm.NO, [-1, 0] * self.layout.width
        for assignment in reversed(assignments):
            field, node = self.layout.fields[assignment.variable], assignment.value
            if isinstance(node, Literal) and field.low <= node.value <= field.high:
                masks[2 * field.word + 1] |= field.placed(int(node.value))
            elif (amount := self._increment(field, node)) is not None:
                entry = self._add_in_place(field, amount, assignment, entry) if amount else entry
                continue
            else:
                register = self._register()
                place = register, field.word, field.shift, field.low, field.high, field.base
                store = self._may_fail(partial(_out_of_range, field, assignment), vm.STORE, entry, *place)
                entry = self.value(node, register, store)
            masks[2 * field.word] &= ~(field.mask << field.shift)
        return [entry, *masks]

    def _increment(self, field: Field, node: Expression) -> int | None:
        """The constant that an expression adds to the field, if it is of that form and can stay in range."""
        terms = node.operands if isinstance(node, Apply) and node.op is Op.ADD else (node,)
        others = [term for term in terms if not isinstance(term, Literal)]
        if len(others) != 1 or self.layout.field_of(others[0]) is not field:
            return None
        amount = sum(int(term.value) for term in terms if isinstance(term, Literal))
        return amount if abs(amount) <= min(field.high - field.low, LARGEST) else None

    def _add_in_place(self, field: Field, amount: int, assignment: Assignment, following: int) -> int:
        low, high = field.placed(field.low - min(amount, 0)), field.placed(field.high - max(amount, 0))
        operands = field.word, field.mask << field.shift, low, high, amount << field.shift
        return self._may_fail(partial(_out_of_range, field, assignment), vm.INCREMENT, following, *operands)

    def _condition(self, node: Expression, yes: int, no: int) -> int:
        if test := allowed_values(node, self.layout):
            field, intervals = test
            for low, high in reversed(intervals):
                bounds = field.placed(low), field.placed(high)
                no = self.emit(vm.TEST, yes, field.word, field.mask << field.shift, *bounds, no)
            return no
        if not isinstance(node, Apply) or not _is_native(node):
            register = self._register()
            test_answer = self._jump(vm.EQUAL, register, self._constant(0), no, yes)
            return self._foreign(node, partial(self._condition, yes=yes, no=no), register, test_answer)
        op, operands = node.op, node.operands
        if op is Op.NOT:
            return self.condition(operands[0], no, yes)
        if op is Op.IMPLIES:
            return self.condition(operands[0], self.condition(operands[1], yes, no), yes)
        if op is Op.IF:
            return self.condition(operands[0], *(self.condition(operand, yes, no) for operand in operands[1:]))
        if op in MIRRORED:
            return self._comparison(op, operands, yes, no)
        entry = yes if op is Op.AND else no
        for operand in reversed(operands):
            entry = self.condition(operand, entry, no) if op is Op.AND else self.condition(operand, yes, entry)
        return entry

    def _comparison(self, op: Op, operands: Sequence[Expression], yes: int, no: int) -> int:
        left, right = self._operand(operands[0]), self._operand(operands[1])
        if op in (Op.UNEQUAL, Op.AT_LEAST, Op.AT_MOST):
            yes, no = no, yes
        order = (right, left) if op in (Op.GREATER, Op.AT_MOST) else (left, right)
        entry = self._jump(vm.EQUAL if op in (Op.EQUAL, Op.UNEQUAL) else vm.LESS, *order, yes, no)
        return self._fill(operands[0], left, self._fill(operands[1], right, entry))

    def _nonzero(self, node: Expression, yes: int, no: int) -> int:
        register = self._register()
        return self.value(node, register, self._jump(vm.EQUAL, register, self._constant(0), no, yes))

    def _value(self, node: Expression, register: int, following: int) -> int:
        if field := self.layout.field_of(node):
            return self.emit(vm.LOAD, following, register, field.word, field.shift, field.mask, field.base)
        if isinstance(node, Literal) and _is_small(node):
            return self._move(register, self._constant(int(node.value)), following)
        if node.type is Type.BOOL:
            return self._condition(node, *(self._move(register, self._constant(bit), following) for bit in (1, 0)))
        if not isinstance(node, Apply):
            return self._ask_value(node, register, following)
        if is_integer_division(node) and all(map(_is_small, node.operands[0].children)):
            return self._chain(node, vm.QUOTIENT, node.operands[0].children, register, following)
        if not _is_native(node):
            return self._foreign(node, lambda equal: self._value(equal, register, following), register, following)
        if node.op is Op.IF:
            branches = (self.value(operand, register, following) for operand in node.operands[1:])
            return self.condition(node.operands[0], *branches)
        if node.op is Op.NEGATE:
            return self._chain(node, vm.SUBTRACT, (Literal(Type.INT, 0), *node.operands), register, following)
        if node.op in _ARITHMETIC and len(node.operands) > 1:
            return self._chain(node, _ARITHMETIC[node.op], node.operands, register, following)
        return self.value(node.operands[0], register, following)

    def _foreign(self, node: Expression, compile: Callable[[Expression], int], register: int, following: int) -> int:
        """What the interpreter lacks: its form over integers where that holds, and elsewhere Python's answer."""
        rewritten = over_integers(node, self._ranges) if isinstance(node, Apply) else None
        if rewritten is None:
            return self._ask_value(node, register, following)
        equal, holds = rewritten
        entry = compile(equal)
        return entry if holds is TRUE else self.condition(holds, entry, self._ask_value(node, register, following))

    def _chain(self, node: Apply, operation: int, operands: Sequence[Expression], register: int, following: int) -> int:
        """Fold an operation over the operands from the left."""
        first, explain = self._operand(operands[0]), partial(_arithmetic_fault, node)
        for place in reversed(range(1, len(operands))):
            operand, step = operands[place], operation
            if operation == vm.ADD and isinstance(operand, Apply) and operand.op is Op.NEGATE and _is_native(operand):
                operand, step = operand.operands[0], vm.SUBTRACT
            right = self._operand(operand)
            following = self._may_fail(explain, step, following, register, register if place > 1 else first, right)
            following = self._fill(operand, right, following)
        return self._fill(operands[0], first, following)

    def _ask_value(self, node: Expression, register: int, following: int) -> int:
        def answer(values: Values) -> int:
            result = int(evaluate(node, values))
            if not SMALLEST < result <= LARGEST:
                raise _overflow(node)
            return result

        return self.ask(node.children, answer, register, following)

    def _keys(self, nodes: Sequence[Expression]) -> list[Expression]:
        """The largest parts that the kernel can work out without fail, and which together fix the nodes' values."""
        keys: dict[Expression, None] = {}
        pending, seen = list(reversed(nodes)), set()
        # The sign of a zero divisor depends on each of its factors.
        divisors = (part.children[1] for node in nodes for part in walk(node) if getattr(part, "op", "") is Op.DIVIDE)
        apart = {id(part) for divisor in divisors for part in walk(divisor) if getattr(part, "op", "") is Op.MULTIPLY}
        while pending:
            node = pending.pop()
            if not node.is_stateful or id(node) in seen:
                continue
            seen.add(id(node))
            if self.is_safe(node):
                keys[node] = None
                continue
            parts = node.children
            if isinstance(node, Apply) and node.op in (Op.ADD, Op.MULTIPLY) and id(node) not in apart:
                integers = tuple(part for part in parts if part.is_stateful and self.is_safe(part))
                if len(integers) > 1 and self.is_safe(joined := Apply(Type.INT, node.op, integers)):
                    keys[joined] = None
                    parts = tuple(part for part in parts if not self.is_safe(part))
            pending.extend(reversed(parts))
        return list(keys)

    def is_safe(self, node: Expression) -> bool:
        """Whether the kernel can work out the value alone, and without fail."""
        if not isinstance(node, Apply):
            return _is_small(node) if isinstance(node, Literal) else self.layout.field_of(node) is not None
        if node not in self._safe:
            safe = _is_native(node) and all(map(self.is_safe, node.operands)) and self._ranges.fits(node)
            if safe and node.op is Op.MODULO:
                safe = (self._ranges.span(node.operands[1]) or (0, 0))[0] > 0
            self._safe[node] = safe
        return self._safe[node]

    def _is_repeated(self, node: Expression) -> bool:
        """Whether a large expression was met before, so that its value is best kept for the state at hand."""
        if node.size < _SHARED_SIZE:
            return False
        repeated = node in self._seen
        self._seen.add(node)
        return repeated

    def _register(self, value: int = 0) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def _constant(self, value: int) -> int:
        if value not in self._constants:
            self._constants[value] = self._register(value)
        return self._constants[value]

    def _operand(self, node: Expression) -> int:
        return self._constant(int(node.value)) if isinstance(node, Literal) else self._register()

    def _fill(self, node: Expression, operand: int, following: int) -> int:
        return following if isinstance(node, Literal) else self.value(node, operand, following)

    def _move(self, register: int, source: int, following: int) -> int:
        return self.emit(vm.MOVE, following, register, source, source)

    def _jump(self, operation: int, left: int, right: int, yes: int, no: int) -> int:
        return self.emit(operation, yes, self._spare, left, right, no)

    def _may_fail(self, explain: Callable[[Values], Error], *words: int) -> int:
        address = self.emit(*words)
        self.faults[address] = explain
        return address


def _is_small(node: Expression) -> bool:
    """False for a literal that no register can hold."""
    return not isinstance(node, Literal) or (node.type is not Type.REAL and SMALLEST <= node.value <= LARGEST)


def _is_native(node: Apply) -> bool:
    """Whether the interpreter has this operation on these operands."""
    if node.type is Type.REAL or node.op is Op.POWER:
        return False
    return all(operand.type is not Type.REAL and _is_small(operand) for operand in node.operands)


def _overflow(node: Expression) -> Error:
    return Error("integer overflow: a value does not fit in 64 bits", node.position)


def _arithmetic_fault(node: Expression, values: Values) -> Error:
    evaluate(node, values)  # Raises for every fault but an overflow.
    return _overflow(node)


def _out_of_range(field: Field, assignment: Assignment, values: Values) -> Error:
    value = evaluate(assignment.value, values)
    if not SMALLEST <= value <= LARGEST:
        return Error(f"integer overflow: the new value of '{field.name}' does not fit in 64 bits", assignment.position)
    low, high = ("" if bound in (SMALLEST, LARGEST) else bound for bound in (field.low, field.high))
    return Error(f"the update sets '{field.name}' to {value}, outside its range [{low}..{high}]", assignment.position)
