"""A property in any arithmetic, for the points that are like a given one."""

import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import reduce
from itertools import starmap
from typing import Any, Protocol, TypeVar

import numpy as np
from flint import fmpq

from parametric.algebra.gates import Gates
from parametric.algebra.numbers import to_fraction
from parametric.algebra.piecewise import Signs
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import ZERO
from parametric.arrays import Ints, Mask
from parametric.checking.extended import apply_extended
from parametric.checking.filters import PRINTING
from parametric.checking.nested import decide_at
from parametric.checking.policy import Policy
from parametric.elimination.chain import first_choices
from parametric.elimination.circuits import Recording
from parametric.elimination.eliminate import Arithmetic
from parametric.elimination.exact import Rationals, solve_exactly
from parametric.elimination.functions import Functions
from parametric.elimination.policies import optimality_conditions, under_policy
from parametric.elimination.unroll import unroll_all
from parametric.elimination.values import chain_values, require_rational
from parametric.errors import Error, UnsupportedError
from parametric.language.evaluation import RELATIONS, evaluate
from parametric.language.properties import Filter, Probability, Query, Threshold
from parametric.language.syntax import Apply, Expression, Kind, Literal, Op, Parameter, Type
from parametric.language.traversal import has_operator
from parametric.numeric.points import bounds_at
from parametric.reduction.problem import INFINITE, MINUS_INFINITE, UNDEFINED, Decide, Prepared, Problem, Reduction
from parametric.solving.conditions import Condition
from parametric.solving.domain import Point, sign_at
from parametric.solving.policies import whole_policy
from parametric.statespace.model import Model

Found = TypeVar("Found")
# States of the whole model, or None for the initial states.
Where = tuple[int, ...] | None
# A value for each state, or one for all. A float is an infinity, or NaN where the value is undefined.
Values = list[Any]

_SPECIAL_VALUES = {INFINITE: math.inf, MINUS_INFINITE: -math.inf, UNDEFINED: math.nan}
_FOLDS = {Op.ADD: operator.add, Op.MULTIPLY: operator.mul, Op.DIVIDE: operator.truediv}
# From this many choices on, floats find a policy to start from.
_WARM_START_CHOICES = 200


class NoPointError(Exception):
    """The property takes a decision that signs alone do not settle."""


class Source(Protocol):
    @property
    def model(self) -> Model: ...

    def prepared(self, query: Query, whole: bool, decide: Decide) -> Prepared: ...


class Derivation:
    """Each decision (a policy, a nested bound, a minimum) is taken at the point and recorded with its conditions."""

    def __init__(self, source: Source, expression: Expression, signs: Signs, point: Point | None) -> None:
        self._source, self._expression, self._signs, self.point = source, expression, signs, point
        self._table = source.model.functions
        self._lock = threading.RLock()
        self._remembered: dict[tuple[Any, ...], Any] = {}
        self._conditions: list[Callable[[Functions], Iterable[Condition]]] = []
        self.reductions: list[Reduction] = []
        self._policies: dict[Reduction, list[Ints]] = {}
        self.divisors: list[Callable[[Arithmetic[Any]], Any]] = []
        self.decides = False
        # A pass that solves nothing finds the reductions, and whether there is anything to decide.
        self._outline = Recording(self._table, Gates())
        outlined = self._values(expression, None, self._outline)
        self.special_value = outlined[0] if isinstance(outlined[0], float) else None
        self._is_ambiguous = any(value is not outlined[0] for value in outlined)
        if self._is_ambiguous:
            self._require_one_value()

    def _require_one_value(self) -> None:
        first, *others = self._values(self._expression, None, self._rationals())
        if any(other != first if type(other) is type(first) else True for other in others):
            raise Error(
                "the initial states have different values; combine them with a filter, "
                'such as filter(avg, ..., "init") or filter(max, ..., "init")',
                self._expression.position,
            )

    def build(self, arithmetic: Arithmetic[Any]) -> Any:
        with self._lock:
            return self._values(self._expression, None, arithmetic)[0]

    def policy(self) -> Policy | None:
        """For a single query on an MDP, unless being optimal takes memory."""
        if not isinstance(self._expression, Query) or self._source.model.kind is not Kind.MDP:
            return None
        with self._lock:
            if self.decides:
                self.build(self._rationals())
            prepared = self._prepared(self._expression, False)
            reduction = self._remembered["reduction", prepared]
        if reduction.lift_policy is None:
            return None
        choices = self._policies.get(reduction) or self._any_optimal(reduction.problem)
        return whole_policy(self._source.model, prepared.space, reduction.lift_policy(choices))

    def conditions(self) -> list[Condition]:
        """Where the same decisions are right, provided that the reductions hold."""
        if not self.decides:
            return []
        with self._lock:
            self._values(self._expression, None, self._rationals())
            functions = Functions(self._table)
            values = self._values(self._expression, None, functions) if self._is_ambiguous else []
            # Finding conditions can take further decisions, which lengthen the list as it is read.
            found = [condition for find in self._conditions for condition in find(functions)]
        return found + [Condition(value - values[0], "=") for value in values if not isinstance(value, float)]

    def _any_optimal(self, problem: Problem) -> list[Ints]:
        """For a problem on which the value has not needed a decision."""
        if self.point is not None:
            return solve_exactly(problem, self.point).policy
        return [first_choices(problem), *(self._any_optimal(problem.inner.problem) if problem.inner else [])]

    def _once(self, key: tuple[Any, ...], find: Callable[[], Found]) -> Found:
        if key not in self._remembered:
            self._remembered[key] = find()
        found: Found = self._remembered[key]
        return found

    def _require_point(self) -> Point:
        self.decides = True
        if self.point is None:
            raise NoPointError
        return self.point

    def _rationals(self) -> Rationals:
        return Rationals(self._table, self._require_point())

    def _values(self, number: Expression, where: Where, arithmetic: Arithmetic[Any]) -> Values:
        if not number.is_parametric and not has_operator(number):
            return [arithmetic[index] for index in self._plain(number, where)]
        match number:
            case Parameter():
                return [arithmetic[self._table.intern(RationalFunction.parameter(number.name, self._table.ring))]]
            case Query():
                return self._query(number, where, arithmetic)
            case Filter():
                return self._filter(number, where, arithmetic)
            case Apply(op=Op.IF):
                return self._choose(number, where, arithmetic)
            case Apply(op=Op.MIN | Op.MAX):
                return self._extremes(number, where, arithmetic, lambda a: self._operands(number, where, a))
            case Apply(op=Op.NEGATE | Op.ADD | Op.MULTIPLY | Op.DIVIDE):
                return self._arithmetic(number, where, arithmetic)
            case Apply(op=Op.POWER, operands=(_, Literal(value=exponent))) if exponent.denominator == 1:
                return self._arithmetic(number, where, arithmetic)
        what = f"'{number.op}' of a result" if isinstance(number, Apply) else "a quantile"
        raise UnsupportedError(f"{what} is no rational function; check gives its value at a point", number.position)

    def _plain(self, number: Expression, where: Where) -> list[int]:
        if not number.is_stateful:
            return [self._table.constant(evaluate(number))]
        space = self._source.model.explore()
        indices: list[int] = space.values.evaluate(number)[space.initial if where is None else list(where)].tolist()
        return indices

    def _operands(self, number: Apply, where: Where, arithmetic: Arithmetic[Any]) -> list[Values]:
        """For each state, the value of each operand."""
        columns = [self._values(operand, where, arithmetic) for operand in number.operands]
        return [[column[row % len(column)] for column in columns] for row in range(max(map(len, columns)))]

    def _arithmetic(self, number: Apply, where: Where, arithmetic: Arithmetic[Any]) -> Values:
        exponent = int(evaluate(number.operands[1])) if number.op is Op.POWER else 0
        results = []
        for row, operands in enumerate(self._operands(number, where, arithmetic)):
            if any(isinstance(operand, float) for operand in operands):
                results.append(self._with_infinity(number, where, row, operands, arithmetic))
                continue
            if arithmetic is self._outline and (number.op is Op.DIVIDE or exponent < 0):
                self._note_divisor(number, where, row)
            try:
                if number.op is Op.POWER:
                    results.append(operands[0] ** exponent)
                else:
                    results.append(-operands[0] if number.op is Op.NEGATE else reduce(_FOLDS[number.op], operands))
            except ZeroDivisionError:
                results.append(math.nan)
        return results

    def _note_divisor(self, number: Apply, where: Where, row: int) -> None:
        """Cancelling can hide a division by zero."""
        place = int(number.op is Op.DIVIDE)
        if not isinstance(number.operands[place], Literal):
            self.divisors.append(lambda arithmetic: self._operands(number, where, arithmetic)[row][place])

    def _with_infinity(self, number: Apply, where: Where, row: int, operands: Values, arithmetic: Any) -> Any:
        """Only the signs of the finite operands matter, and in a sum not even those."""
        special = [operand for operand in operands if isinstance(operand, float)]
        if number.op in (Op.ADD, Op.NEGATE) or any(map(math.isnan, special)):
            return -special[0] if number.op is Op.NEGATE else sum(special)

        def decide() -> Any:
            self._conditions.append(lambda functions: map(self._same_sign, self._finite(number, where, row, functions)))
            exact = self._operands(number, where, self._rationals())[row]
            cells = [np.array([value if isinstance(value, float) else to_fraction(value)], object) for value in exact]
            return apply_extended(number.op, Type.REAL, cells, number.position)[0]

        result = self._once(("infinite", number, where, row), decide)
        return result if isinstance(result, float) else arithmetic[self._table.constant(result)]

    def _finite(self, number: Apply, where: Where, row: int, functions: Functions) -> Iterator[RationalFunction]:
        return (value for value in self._operands(number, where, functions)[row] if not isinstance(value, float))

    def _same_sign(self, function: RationalFunction) -> Condition:
        sign = sign_at(function, self._require_point())
        return Condition(function * (sign or 1), ">" if sign else "=")

    def _extremes(
        self, number: Apply | Filter, where: Where, arithmetic: Arithmetic[Any], rows: Callable[[Any], list[Values]]
    ) -> Values:
        """The least or the greatest value of each row."""
        side = 1 if (number.op if isinstance(number, Apply) else number.operation) == "max" else -1
        candidates = rows(arithmetic)
        if all(value is row[0] for row in candidates for value in row) and arithmetic is self._outline:
            self._remembered["extreme", number, where] = [0] * len(candidates)

        def rank(value: fmpq | float) -> tuple[bool, Fraction | float]:
            return value != value, side * (value if isinstance(value, float) else to_fraction(value))

        def conditions(functions: Functions) -> Iterator[Condition]:
            for row, best in zip(rows(functions), self._remembered["extreme", number, where], strict=True):
                for value in row:
                    if not isinstance(value, float) and not isinstance(row[best], float):
                        yield Condition((row[best] - value) * side, ">=")

        def decide() -> list[int]:
            self._conditions.append(conditions)
            return [max(range(len(row)), key=lambda place: rank(row[place])) for row in rows(self._rationals())]

        return [row[best] for row, best in zip(candidates, self._once(("extreme", number, where), decide), strict=True)]

    def _choose(self, choice: Apply, where: Where, arithmetic: Arithmetic[Any]) -> Values:
        condition, then, otherwise = choice.operands
        states = tuple(self._source.model.explore().initial.tolist()) if where is None else where
        taken = self._holds(condition, states)
        results: dict[int, Any] = {}
        for branch, side in (then, True), (otherwise, False):
            if chosen := tuple(state for state in states if taken[state] == side):
                values = self._values(branch, chosen, arithmetic)
                results |= {state: values[row % len(values)] for row, state in enumerate(chosen)}
        return [results[state] for state in states]

    def _filter(self, filter: Filter, where: Where, arithmetic: Arithmetic[Any]) -> Values:
        operation = filter.operation
        if operation in PRINTING:
            return self._values(filter.operand, where, arithmetic)
        if operation == "range":
            raise UnsupportedError("a range is two functions; solve the filters min and max", filter.position)
        states = tuple(np.flatnonzero(self._holds(filter.states)).tolist())
        if operation == "count":
            return [arithmetic[self._table.constant(int(self._holds(filter.operand, states)[list(states)].sum()))]]
        if (not states and operation != "sum") or (len(states) > 1 and operation == "state"):
            raise Error(f"the filter '{operation}' matches {len(states):,} states", filter.position)
        if operation in ("first", "state"):
            return self._values(filter.operand, (self._first(states),), arithmetic)
        if operation in ("min", "max"):
            return self._extremes(filter, None, arithmetic, lambda a: [self._values(filter.operand, states, a)])
        values = self._values(filter.operand, states, arithmetic) if states else []
        values = values * len(states) if len(values) == 1 else values
        if special := [value for value in values if isinstance(value, float)]:
            return [sum(special)]
        total = reduce(operator.add, values, arithmetic[ZERO])
        return [total / arithmetic[self._table.constant(len(states))] if operation == "avg" else total]

    def _first(self, states: Sequence[int]) -> int:
        """PRISM's first state is the one with the least values of the variables."""
        values = self._source.model.explore().values
        columns = [values.column(name)[list(states)] for name in reversed(values.variables)]
        return states[int(np.lexsort(columns)[0])] if columns else states[0]

    def _holds(self, condition: Expression, states: Where = None) -> Mask:
        """The truth in each state of the whole model. It is kept the same in `states`, by default in all."""
        model = self._source.model
        space = model.explore()
        if not condition.is_parametric and not has_operator(condition):
            return space.values.satisfying(condition)

        def decide() -> Mask:
            self._freeze(condition, tuple(range(space.rows.num_states)) if states is None else states)
            return decide_at(model, [to_fraction(value) for value in self._require_point()])(space, condition)

        return self._once(("holds", condition, states), decide)

    def _freeze(self, condition: Expression, states: tuple[int, ...]) -> None:
        """Record what keeps each comparison inside a condition as it is."""
        match condition:
            case Threshold(query=Probability() as query, bound=Literal(value=bound)) if not 0 < bound < 1:
                self.reductions.append(self._prepared(query, True).qualitative(self._signs))
            case Threshold():
                self._freeze_comparison(condition.relation, condition.query, condition.bound, states)
            case Filter():
                inside = tuple(np.flatnonzero(self._holds(condition.states)).tolist())
                if condition.operation in ("argmin", "argmax"):
                    best = Filter(Type.REAL, condition.operation[3:], condition.operand, condition.states)
                    self._freeze_comparison(Op.EQUAL, condition.operand, best, inside)
                else:
                    self._freeze(condition.operand, states if condition.operation in PRINTING else inside)
            case Apply(operands=(left, right)) if left.type is not Type.BOOL:
                self._freeze_comparison(condition.op, left, right, states)
            case Apply():
                for operand in condition.operands:
                    if operand.is_parametric or has_operator(operand):
                        self._freeze(operand, states)

    def _freeze_comparison(self, relation: Op, left: Expression, right: Expression, states: tuple[int, ...]) -> None:
        sides = Apply(Type.BOOL, relation, (left, right))

        def conditions(functions: Functions) -> Iterator[Condition]:
            for first, second in {tuple(pair) for pair in self._operands(sides, states, functions)}:
                if not isinstance(first, float) and not isinstance(second, float):
                    yield _same_truth(relation, first - second, sign_at(first - second, self._require_point()))

        if states:
            self._operands(sides, states, self._outline)
            self._conditions.append(conditions)

    def _prepared(self, query: Query, whole: bool) -> Prepared:
        return self._once(
            ("prepared", query, whole), lambda: self._source.prepared(query, whole, lambda _, inner: self._holds(inner))
        )

    def _query(self, query: Query, where: Where, arithmetic: Arithmetic[Any]) -> Values:
        prepared = self._prepared(query, where is not None)
        reduction: Reduction = self._once(("reduction", prepared), lambda: self._reduce(prepared))
        mapped = reduction.state_map[prepared.space.initial if where is None else list(where)]
        wanted = np.unique(mapped[mapped >= 0])
        solved: Values = []
        if len(wanted) and arithmetic is self._outline:
            self.decides |= not reduction.problem.is_chain
            # Each value that is not solved yet stands as a parameter of its own.
            solved = [
                self._outline.gates.parameter(-1 - state - (self.reductions.index(reduction) << 32))
                for state in wanted.tolist()
            ]
        elif len(wanted):
            problem, states = self._once(("chain", reduction, where), lambda: self._optimal_chain(reduction, wanted))
            solved = chain_values(problem, states, arithmetic)
        by_state = _SPECIAL_VALUES | dict(zip(wanted.tolist(), solved, strict=True))
        return [by_state[state] for state in (mapped[:1] if (mapped == mapped[0]).all() else mapped).tolist()]

    def _reduce(self, prepared: Prepared) -> Reduction:
        self.reductions.append(prepared.reduce(self._signs))
        require_rational(self.reductions[-1].problem)
        return self.reductions[-1]

    def _optimal_chain(self, reduction: Reduction, wanted: Ints) -> tuple[Problem, Ints]:
        if reduction.problem.is_chain:
            return reduction.problem, wanted
        point = [to_fraction(value) for value in self._require_point()]
        problem, states = unroll_all(reduction.problem, wanted)
        guess = None
        if problem.rows.num_choices >= _WARM_START_CHOICES:
            guess = bounds_at(problem, [point], states[:0], policy=True).policy
        policy = solve_exactly(problem, point, guess).policy
        if problem.rows is reduction.problem.rows:
            self._policies[reduction] = policy
        self._conditions.append(lambda functions: starmap(Condition, optimality_conditions(problem, policy, functions)))
        return under_policy(problem, policy), states


def _same_truth(relation: Op, difference: RationalFunction, sign: int) -> Condition:
    """The condition under which comparing the difference with zero gives what it gives for this sign."""
    alike = {other for other in (-1, 0, 1) if RELATIONS[relation](other, 0) == RELATIONS[relation](sign, 0)}
    if alike in ({0}, {-1, 1}):
        return Condition(difference, "=" if 0 in alike else "!=")
    return Condition(difference if 1 in alike else -difference, ">=" if 0 in alike else ">")
