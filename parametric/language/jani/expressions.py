"""JANI's expressions and functions."""

from collections.abc import Callable, Mapping

from parametric.algebra.numbers import exact
from parametric.errors import Position
from parametric.language.jani.document import Decimal, Item
from parametric.language.operators import ONE, ZERO, build, first_match, literal, require_type, widen
from parametric.language.scope import Scope
from parametric.language.syntax import Expression, Literal, Op, Type
from parametric.settings import limits

RELATIONS = {"<": Op.LESS, "≤": Op.AT_MOST, ">": Op.GREATER, "≥": Op.AT_LEAST}
_UNARY = {"¬": Op.NOT, "floor": Op.FLOOR, "ceil": Op.CEIL}
_ASSOCIATIVE = {"∧": Op.AND, "\N{LOGICAL OR}": Op.OR, "*": Op.MULTIPLY, "+": Op.ADD, "min": Op.MIN, "max": Op.MAX}
_BINARY = RELATIONS | {
    "=": Op.EQUAL,
    "≠": Op.UNEQUAL,
    "⇒": Op.IMPLIES,
    "/": Op.DIVIDE,
    "%": Op.MODULO,
    "pow": Op.POWER,
    "log": Op.LOG,
}
_TYPES = {"bool": Type.BOOL, "int": Type.INT, "real": Type.REAL}
_ARRAY_OPERATORS = ("aa", "av", "ac")

Extension = Callable[[Item, int], Expression | None]


def read_type(item: Item) -> Type:
    if isinstance(item.value, dict):
        if (kind := item["kind"].text()) != "bounded":
            raise item.unsupported(f"the type '{kind}' is")
        item = item["base"]
    if item.text() not in _TYPES:
        raise item.unsupported(f"the type '{item.text()}' is")
    return _TYPES[item.text()]


def convert(expression: Expression, type: Type, what: str, position: Position) -> Expression:
    require_type(expression, type, what, position)
    return widen(expression) if type is Type.REAL else expression


class Environment:
    """What names mean at one place. `extension` gets the first try at every operator."""

    def __init__(
        self,
        constants: Scope,
        names: Mapping[str, Expression],
        functions: Mapping[str, Item],
        extension: Extension | None = None,
    ) -> None:
        self.constants = constants
        self.names = names
        self.functions = functions
        self._extension = extension
        self._outermost = self
        self._calls: dict[tuple[str, tuple[Expression, ...]], Expression] = {}
        self._active: set[str] = set()

    def with_names(self, names: Mapping[str, Expression]) -> "Environment":
        return Environment(self.constants, {**self.names, **names}, self.functions)

    def read(self, item: Item, depth: int = 0) -> Expression:
        value = item.value
        if isinstance(value, str):
            return self.names.get(value) or self._constant(value, item)
        if isinstance(value, int):
            return literal(value)
        position = item.position
        if isinstance(value, Decimal):
            return literal(exact(value.text, "this number", position), value.text)
        if not isinstance(value, dict):
            raise item.error("expected an expression")
        limits.require("nesting", depth + 1, "the nesting of this expression", position)
        if "constant" in value:
            raise item.unsupported("the irrational constants e and π are")
        if "distribution" in value:
            raise item.unsupported("sampling from a distribution is")
        extended = self._extension(item, depth + 1) if self._extension else None
        return extended or self._operator(item["op"].text(), item, position, depth + 1)

    def _constant(self, name: str, item: Item) -> Expression:
        if name not in self.constants.known and name not in self.constants.missing:
            item.one_of([*self.names, *self.constants.names()], "name")
        return self.constants.lookup(name, item.position)

    def _operator(self, op: str, item: Item, position: Position, depth: int) -> Expression:
        if op in _BINARY:
            left, right = self.read(item["left"], depth), self.read(item["right"], depth)
            if op == "pow" and left.type is Type.INT and isinstance(right, Literal) and right.value < 0:
                left = widen(left)
            return build(_BINARY[op], (left, right), position)
        if op in _ASSOCIATIVE or op == "-":
            return self._chain("+" if op == "-" else op, item, position, depth)
        if op in _UNARY:
            return build(_UNARY[op], (self.read(item["exp"], depth),), position)
        if op == "ite":
            cases = []
            while item.op == "ite":
                cases.append((self.read(item["if"], depth), self.read(item["then"], depth)))
                item = item["else"]
            return first_match(cases, self.read(item, depth), position)
        if op == "call":
            return self._call(item, depth)
        if op in ("abs", "sgn", "trc"):
            return _by_sign(op, self.read(item["exp"], depth), position)
        raise item.unsupported("arrays are" if op in _ARRAY_OPERATORS else f"the operator '{op}' is")

    def _chain(self, op: str, item: Item, position: Position, depth: int) -> Expression:
        """JANI writes a long sum as deeply nested pairs."""
        operands = []
        pending = [(item, False)]
        while pending:
            item, is_negated = pending.pop()
            is_difference = op == "+" and item.op == "-"
            if is_difference or item.op == op:
                pending += [(item["right"], is_negated != is_difference), (item["left"], is_negated)]
            else:
                operand = self.read(item, depth)
                operands.append(build(Op.NEGATE, (operand,), position) if is_negated else operand)
        return build(_ASSOCIATIVE[op], operands, position)

    def _call(self, item: Item, depth: int) -> Expression:
        name, outermost = item["function"].one_of(self.functions, "function"), self._outermost
        function, arguments = self.functions[name], item.each("args")
        parameters = function.named("parameters")
        if len(arguments) != len(parameters):
            raise item.error(f"the function '{name}' takes {len(parameters)} arguments")
        values = tuple(
            convert(self.read(argument, depth), read_type(parameter["type"]), "this argument", argument.position)
            for argument, parameter in zip(arguments, parameters.values(), strict=True)
        )
        if (name, values) not in outermost._calls:
            if name in self._active:
                raise item.unsupported(f"recursive functions, such as '{name}', are")
            inner = outermost.with_names(dict(zip(parameters, values, strict=True)))
            inner._outermost, inner._active = outermost, self._active | {name}
            body = inner.read(function["body"], depth + 1)
            result = convert(body, read_type(function["type"]), f"the result of '{name}'", function.position)
            outermost._calls[name, values] = result
        return outermost._calls[name, values]


def _by_sign(op: str, operand: Expression, position: Position) -> Expression:
    def apply(op: Op, *operands: Expression) -> Expression:
        return build(op, operands, position)

    is_negative = apply(Op.LESS, operand, ZERO)
    if op == "abs":
        return apply(Op.IF, is_negative, apply(Op.NEGATE, operand), operand)
    if op == "trc":
        return apply(Op.IF, is_negative, apply(Op.CEIL, operand), apply(Op.FLOOR, operand))
    return apply(Op.IF, is_negative, literal(-1), apply(Op.IF, apply(Op.EQUAL, operand, ZERO), ZERO, ONE))
