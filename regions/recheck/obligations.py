"""Proofs that a property has one truth value inside a cell."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

import numpy as np

from parametric.errors import UnsupportedError
from parametric.language.core import INITIAL, nested_conditions
from parametric.language.evaluation import RELATIONS
from parametric.language.properties import Filter, Property, Query, Threshold
from parametric.language.syntax import Apply, Expression, Literal, Op, Type
from parametric.language.traversal import has_operator, negate
from parametric.reduction.prepare import prepare
from parametric.solving.conditions import ALLOWED_SIGNS
from parametric.solving.pieces import Piece
from parametric.solving.piecewise_function import PiecewiseFunction
from parametric.statespace.model import Model
from parametric.support.arrays import Mask
from regions.recheck.cells import Cell, Undecided
from regions.recheck.comparisons import LARGE, Comparison

_ORDERS = (Op.LESS, Op.AT_MOST, Op.AT_LEAST, Op.GREATER)
_MOST_NESTING_STATES = 300  # A nested condition takes a proof for each state.

# Given a cell, the truth value to prove, and whether slow methods may be used, it raises Undecided or returns.
Obligation = Callable[[Cell, bool, bool], None]


class Obligations:
    """A `place` is a state of the whole model if `whole`, and otherwise a place among the initial states."""

    def __init__(self, model: Model, property: Property, initial_count: int) -> None:
        self._model, self._property, self._initial_count = model, property, initial_count
        self._comparison = cache(self._new_comparison)
        self._at = cache(self._claim_at)

    def of_property(self) -> Obligation:
        """It holds if it does in every initial state."""
        expression = self._property.expression
        try:
            return self._in_all(expression, False, range(self._initial_count))
        except _NoPartsError:
            return _ByPieces(self._model, self._property, Filter(Type.BOOL, "forall", expression, INITIAL))

    def _in_all(self, condition: Expression, whole: bool, places: Iterable[int]) -> Obligation:
        return _conjunction([self._at(condition, whole, place) for place in places])

    def _claim_at(self, condition: Expression, whole: bool, place: int) -> Obligation:
        match condition:
            case _ if whole and _is_fixed(condition):
                return partial(_fixed, bool(self._model.explore().values.satisfying(condition)[place]))
            case Apply(op=Op.NOT, operands=(operand,)):
                return _negated(self._at(operand, whole, place))
            case Apply(op=Op.AND):
                return _conjunction([self._at(operand, whole, place) for operand in condition.operands])
            case Apply(op=Op.OR):
                return _negated(_conjunction([_negated(self._at(each, whole, place)) for each in condition.operands]))
            case Apply(op=Op.IMPLIES, operands=(premise, conclusion)):
                return self._at(Apply(Type.BOOL, Op.OR, (negate(premise), conclusion)), whole, place)
            case Apply(op=Op.EQUAL | Op.UNEQUAL, operands=(left, right)) if left.type is Type.BOOL:
                ways = (Apply(Type.BOOL, Op.IMPLIES, pair) for pair in ((left, right), (right, left)))
                same = _conjunction([self._at(way, whole, place) for way in ways])
                return same if condition.op is Op.EQUAL else _negated(same)
            case Filter(operation="exists"):
                opposite = Filter(Type.BOOL, "forall", negate(condition.operand), condition.states)
                return _negated(self._at(opposite, whole, place))
            case Filter(operation="forall") if condition.states == INITIAL:
                return self._in_all(condition.operand, False, range(self._initial_count))
            case Filter(operation="forall") if _is_fixed(condition.states):
                states = np.flatnonzero(self._model.explore().values.satisfying(condition.states))
                return self._in_all(condition.operand, True, states.tolist())
            case Threshold(query=query, relation=op, bound=limit) | Apply(op=op, operands=(Query() as query, limit)):
                if op in _ORDERS and not limit.is_parametric and not limit.is_stateful:
                    return partial(self._compare, Threshold(Type.BOOL, query, op, limit), whole, place)
            case Apply(op=op, operands=(Filter(operation="min" | "max") as best, limit)):
                if op in _ORDERS and not limit.is_stateful:
                    each = Apply(Type.BOOL, op, (best.operand, limit))
                    in_all = (best.operation == "max") == (op in (Op.LESS, Op.AT_MOST))
                    quantified = Filter(Type.BOOL, "forall" if in_all else "exists", each, best.states)
                    return self._at(quantified, whole, place)
        if whole or self._initial_count > 1:
            raise _NoPartsError
        return _ByPieces(self._model, self._property, condition)

    def _compare(self, threshold: Threshold, whole: bool, place: int, cell: Cell, truth: bool, slow: bool) -> None:
        """A state in which a nested condition is undecided counts against the claim."""
        wants_less = (threshold.relation in (Op.LESS, Op.AT_MOST)) == truth
        direction = threshold.query.footprint(self._model.kind).monotone * (1 if wants_less else -1)
        meaning = tuple(
            bytes(self._truth(condition, state, cell, direction) for state in range(self._model.num_states))
            for condition in nested_conditions(threshold.query)
        )
        self._comparison(threshold, whole, meaning).prove(place, cell, truth, slow)

    def _truth(self, condition: Expression, state: int, cell: Cell, direction: int) -> bool:
        if self._model.num_states > _MOST_NESTING_STATES:
            raise UnsupportedError("the model is too large for rechecking nested operators")
        for truth in (True, False) if direction == 0 else (direction < 0,):
            with suppress(Undecided, _NoPartsError):
                self._at(condition, True, state)(cell, truth, False)
                return truth
        if direction == 0:
            raise Undecided("a nested condition changes inside the box")
        return direction > 0

    def _new_comparison(self, threshold: Threshold, whole: bool, meaning: tuple[bytes, ...]) -> Comparison:
        masks = dict(zip(nested_conditions(threshold.query), meaning, strict=True))

        def decide(_: object, condition: Expression) -> Mask:
            return np.frombuffer(masks[condition], np.bool_).copy()

        return Comparison(prepare(self._model, threshold.query, decide=decide, all_states=whole), threshold, whole)


class _NoPartsError(Exception):
    """A condition cannot be rechecked state by state."""


def _is_fixed(condition: Expression) -> bool:
    return not condition.is_parametric and not has_operator(condition)


def _fixed(holds: bool, cell: Cell, truth: bool, slow: bool) -> None:
    if holds != truth:
        raise Undecided("a condition on the state has the other value")


def _negated(claim: Obligation) -> Obligation:
    return lambda cell, truth, slow: claim(cell, not truth, slow)


def _conjunction(claims: list[Obligation]) -> Obligation:
    def prove(cell: Cell, truth: bool, slow: bool) -> None:
        failure = Undecided("a filter has no states")
        for claim in claims:
            try:
                claim(cell, truth, slow)
            except Undecided as undecided:
                if truth:
                    raise
                failure = undecided
            else:
                if not truth:
                    return
        if not truth:
            raise failure

    return prove


class _ByPieces:
    """Any other condition, by the piece around the cell's sample of a function whose sign tells if it holds."""

    def __init__(self, model: Model, property: Property, condition: Expression) -> None:
        one, zero = (Literal(Type.REAL, Fraction(value)) for value in (1, 0))
        number, self._relation = Apply(Type.REAL, Op.IF, (condition, one, zero)), RELATIONS[Op.GREATER]
        if isinstance(condition, Apply) and condition.op in RELATIONS and condition.operands[0].type is not Type.BOOL:
            left, right = condition.operands
            number = Apply(Type.REAL, Op.ADD, (left, Apply(Type.REAL, Op.NEGATE, (right,))))
            self._relation = RELATIONS[condition.op]
        self._piecewise = PiecewiseFunction(model, replace(property, expression=number), "function")
        self._piece = cache(lambda branch: Piece(branch, self._piecewise.domain, {}, ()))

    def __call__(self, cell: Cell, truth: bool, slow: bool) -> None:
        if sum(len(space.rows.target) for space in self._piecewise.spaces) * len(cell.sides) > LARGE:
            raise UnsupportedError("the model is too large for rechecking this kind of property")
        piece = self._piece(self._piecewise.branch_at(cell.sample, strictly=True))
        if not all(cell.signs(each.function) <= set(ALLOWED_SIGNS[each.relation]) for each in piece.conditions):
            raise Undecided("a nested bound or an optimal policy changes inside the box")
        values = [piece.value] if isinstance(piece.value, float) else cell.signs(piece.value)
        if any(math.isnan(value) or self._relation(value, 0) != truth for value in values):
            raise Undecided("the exact bounds are too wide")
