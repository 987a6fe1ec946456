"""A whole property over a batch of boxes: conditions in three-valued logic, numbers in interval arithmetic.

Every table has a row for each state of a site and a column for each box. What it says holds at the valid points.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from parametric.arrays import Floats, Longs, Mask, equal_columns
from parametric.checking.filters import PRINTING
from parametric.checking.intervals import Intervals, apply_to_intervals, compare, sum_rows
from parametric.language.evaluation import RELATIONS, evaluate, require_rational
from parametric.language.properties import Filter, Query, Threshold
from parametric.language.syntax import MIRRORED, Apply, Expression, Label, Op, Type
from parametric.language.traversal import has_operator, negate, walk
from regions.bounds.bernstein import INDEFINITE, NEGATIVE, POSITIVE, ZERO, Status
from regions.bounds.domain import Domain
from regions.bounds.functions import FunctionSigns
from regions.bounds.hulls import FunctionRanges
from regions.bounds.queries import Meaning, Queries, Site, is_qualitative, nested_conditions, unsupported
from regions.bounds.signs import BIT_OF_SIGN
from regions.bounds.terms import difference_margins
from regions.bounds.thresholds import is_narrow, is_settled, relative
from regions.boxes import SCALE, Boxes

# For a set of signs, the signs that a greater value can have, and those that a smaller one can.
_OR_MORE = np.array([INDEFINITE if s & NEGATIVE else POSITIVE | s & ZERO for s in range(8)], np.uint8)
_OR_LESS = np.array([INDEFINITE if s & POSITIVE else NEGATIVE | s & ZERO for s in range(8)], np.uint8)
_BIT_OF_RELATION = {Op.LESS: NEGATIVE, Op.EQUAL: ZERO, Op.GREATER: POSITIVE}
_DEADLOCK = Label(Type.BOOL, "deadlock")
_ONE_STATE = ("first", "state")


class Truth(NamedTuple):
    """Where a condition holds at every point, and where at none."""

    holds: Mask
    fails: Mask

    @staticmethod
    def of(signs: Status, allowed: int) -> "Truth":
        return Truth(signs | allowed == allowed, signs & allowed == 0)

    def negated(self) -> "Truth":
        return Truth(self.fails, self.holds)

    def for_all(self) -> "Truth":
        return Truth(np.all(self.holds, axis=0, keepdims=True), np.any(self.fails, axis=0, keepdims=True))


@dataclass(frozen=True, eq=False)
class Batch:
    """The boxes being evaluated, and what the evaluation notes about them on its way, by row of `rows`."""

    boxes: Boxes
    rows: Longs
    scores: Floats  # How much splitting each side would help.
    rising: Mask  # Whether values seem to grow along each side.
    # Bounds found on the way, over all states of the site.
    bounds: dict[tuple[Expression, Site], Intervals] = field(default_factory=dict)
    # Whether to go by samples. Where they say nothing, a condition both holds and fails.
    guessing: bool = False

    @staticmethod
    def of(boxes: Boxes) -> "Batch":
        return Batch(boxes, np.arange(len(boxes)), np.zeros(boxes.low.shape), np.ones(boxes.low.shape, np.bool_))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: Mask | Longs) -> "Batch":
        return replace(self, boxes=self.boxes[selection], rows=self.rows[selection])

    def note_bounds(self, number: Expression, site: Site, lower: Floats, upper: Floats) -> None:
        noted = self.bounds.setdefault((number, site), Intervals.unknown(len(self.scores)))
        noted.put(self.rows, Intervals(lower.min(axis=0), upper.max(axis=0)))


def as_comparison(condition: Expression) -> tuple[Expression, Op, Expression] | None:
    """A comparison of two numbers, with a constant on the right if there is one."""
    if isinstance(condition, Threshold):
        return condition.query, condition.relation, condition.bound
    if not isinstance(condition, Apply) or condition.op not in RELATIONS or condition.operands[0].type is Type.BOOL:
        return None
    left, right = condition.operands
    return (right, MIRRORED[condition.op], left) if is_constant(left) else (left, condition.op, right)


def is_constant(number: Expression) -> bool:
    return not number.is_parametric and not number.is_stateful


def allowed_signs(relation: Op) -> int:
    """The signs of left minus right for which the relation holds."""
    return sum(bit for sign, bit in BIT_OF_SIGN.items() if RELATIONS[relation](sign, 0))


class Formulas:
    def __init__(self, queries: Queries, domain: Domain) -> None:
        self._queries = queries
        self._domain = domain
        self._ranges: dict[tuple[Expression, Site], tuple[FunctionRanges, Longs]] = {}
        self._differences: dict[tuple[Expression, Expression, Site], FunctionSigns] = {}

    def truth(self, condition: Expression, site: Site, batch: Batch) -> Truth:
        shape = (len(site), len(batch))
        if not len(batch) or not len(site):
            return Truth(np.zeros(shape, np.bool_), np.zeros(shape, np.bool_))
        if not condition.is_parametric and not has_operator(condition):
            # A deadlock shows only once its state is expanded.
            space = self._queries.model.explore() if _DEADLOCK in walk(condition) else self._queries.space(site)
            holds = np.repeat(space.values.satisfying(condition)[site.within(space), None], len(batch), axis=1)
            return Truth(holds, ~holds)
        if comparison := as_comparison(condition):
            return self._compare(*comparison, site, batch)
        match condition:
            case Filter(operation=operation) if operation in PRINTING:
                return self.truth(condition.operand, site, batch)
            case Filter(operation="forall" | "exists" | "first" | "state"):
                return Truth(*(np.repeat(row, len(site), axis=0) for row in self._quantify(condition, batch)))
            case Apply(op=Op.NOT, operands=(operand,)):
                return self.truth(operand, site, batch).negated()
            case Apply(op=Op.AND):
                return self._conjoin(condition.operands, site, batch)
            case Apply(op=Op.OR):
                return self._conjoin(tuple(map(negate, condition.operands)), site, batch).negated()
            case Apply(op=Op.IMPLIES, operands=(premise, conclusion)):
                return self._conjoin((premise, negate(conclusion)), site, batch).negated()
            case Apply(op=Op.IF | Op.EQUAL | Op.UNEQUAL):
                test, then, *rest = (self.truth(operand, site, batch) for operand in condition.operands)
                otherwise = rest[0] if rest else then.negated()
                sides = zip(then, otherwise, strict=True)
                result = Truth(*((a | test.fails) & (b | test.holds) for a, b in sides))
                return result.negated() if condition.op is Op.UNEQUAL else result
        raise unsupported(condition)

    def enclose(self, number: Expression, site: Site, batch: Batch) -> Intervals:
        result = self.bound(number, site, batch, (False, True))
        batch.note_bounds(number, site, *result)
        return result

    def bound(self, number: Expression, site: Site, batch: Batch, sides: tuple[bool, ...]) -> Intervals:
        """Bounds of which only those in `sides` (True for the upper) need be finite."""
        if not has_operator(number):
            return self._plain(number, site, batch)
        match number:
            case Query():
                return self._bound_query(number, site, batch, sides)
            case Filter(operation=operation) if operation in PRINTING:
                return self.bound(number.operand, site, batch, sides)
            case Filter(operation="min" | "max" | "sum" | "avg" | "count" | "first" | "state"):
                return Intervals(*(np.tile(row, (len(site), 1)) for row in self._aggregate(number, batch, sides)))
            case Apply(op=Op.IF, operands=(condition, *branches)):
                test = self.truth(condition, site, batch)
                both = zip(*(self.bound(branch, site, batch, sides) for branch in branches), strict=True)
                joined = zip(both, (np.minimum, np.maximum), strict=True)
                return Intervals(*(np.select(test, [a, b], join(a, b)) for (a, b), join in joined))
            case Apply(op=op) if op is not Op.MODULO:
                operands = [self.bound(operand, site, batch, (False, True)) for operand in number.operands]
                flat = apply_to_intervals(op, [Intervals(low.ravel(), high.ravel()) for low, high in operands])
                return Intervals(*(ends.reshape(len(site), len(batch)) for ends in flat))
        raise unsupported(number)

    def _plain(self, number: Expression, site: Site, batch: Batch) -> Intervals:
        if (number, site) not in self._ranges:
            space = self._queries.space(site)
            indices, places = np.unique(space.values.evaluate(number)[site.within(space)], return_inverse=True)
            self._ranges[number, site] = FunctionRanges(space.functions, indices, self._queries.region), places
        ranges, places = self._ranges[number, site]
        batch.scores[batch.rows] += batch.boxes.widths * ranges.axes / SCALE
        return Intervals(*(ranges.bound(batch.boxes, upper=upper)[places] for upper in (False, True)))

    def _conjoin(self, conditions: tuple[Expression, ...], site: Site, batch: Batch) -> Truth:
        holds, fails = self.truth(conditions[0], site, batch)
        for condition in conditions[1:]:
            undecided = ~np.all(fails, axis=0)
            further = self.truth(condition, site, batch[undecided])
            holds[:, undecided] &= further.holds
            fails[:, undecided] |= further.fails
        return Truth(holds, fails)

    def _compare(self, left: Expression, relation: Op, right: Expression, site: Site, batch: Batch) -> Truth:
        allowed = allowed_signs(relation)
        if is_constant(right):
            threshold = Fraction(require_rational(evaluate(right)))
            if isinstance(left, Query):
                return Truth.of(self._signs(left, threshold, allowed, site, batch), allowed)
            is_order = relation not in (Op.EQUAL, Op.UNEQUAL)
            if isinstance(left, Filter) and is_order and left.operation in ("min", "max", *_ONE_STATE):
                each = self._compare(left.operand, relation, right, self._queries.select(left), batch)
                in_all = (left.operation == "max") == (relation in (Op.LESS, Op.AT_MOST))
                result = each.for_all() if in_all else each.negated().for_all().negated()
                return Truth(*(np.repeat(row, len(site), axis=0) for row in result))
        return Truth.of(self._difference_signs(left, right, allowed, site, batch), allowed)

    def _difference_signs(self, left: Expression, right: Expression, allowed: int, site: Site, batch: Batch) -> Status:
        """Intervals first, and functions where they fail."""
        if batch.guessing:
            return np.zeros((len(site), len(batch)), np.uint8)
        # The operands' scores are weighed against each other before they meet those of other comparisons.
        own = replace(batch, scores=np.zeros_like(batch.scores))
        first, second = self.enclose(left, site, own), self.enclose(right, site, own)
        excluded = (compare(relation, first, second)[1] * bit for relation, bit in _BIT_OF_RELATION.items())
        signs = np.asarray(INDEFINITE - sum(excluded), np.uint8)
        if (failed := ~np.all(is_settled(signs, allowed), axis=0)).any():
            if (key := (left, right, site)) not in self._differences:
                margins = difference_margins(self._queries, *key)
                self._differences[key] = FunctionSigns(margins, self._queries.model.functions, self._domain)
            part = batch[failed]
            part.scores[part.rows] += relative(own.scores[part.rows])
            hopeless = bool(is_narrow(part.boxes, own.scores[part.rows]).any())
            functions = self._differences[key]
            signs[:, failed] = functions.narrow(signs[:, failed], part.boxes, self._queries.work, hopeless=hopeless)
        return signs

    def _signs(self, query: Query, threshold: Fraction, allowed: int, site: Site, batch: Batch) -> Status:
        if batch.guessing and nested_conditions(query):
            return np.zeros((len(site), len(batch)), np.uint8)
        signs = np.full((len(site), len(batch)), INDEFINITE, np.uint8)
        for meaning, members, bias in self._meanings(query, batch):
            part = batch[members]
            test = self._queries.test(query, site, meaning, threshold, allowed)
            found = test.guess(part.boxes) if batch.guessing else test.compare(part.boxes)
            signs[:, members] &= found.signs if bias == 0 else (_OR_LESS if bias > 0 else _OR_MORE)[found.signs]
            part.scores[part.rows] += found.scores * ~np.all(is_settled(found.signs, allowed), axis=0)[:, None]
            part.rising[part.rows] = found.rising
            if bias == 0 and not is_qualitative(query, threshold):
                part.note_bounds(query, site, found.lower, found.upper)
        return signs

    def _bound_query(self, query: Query, site: Site, batch: Batch, sides: tuple[bool, ...]) -> Intervals:
        result = Intervals(*(np.full((len(site), len(batch)), end) for end in (-np.inf, np.inf)))
        for meaning, members, bias in self._meanings(query, batch):
            values, part = self._queries.values(query, site, meaning), batch[members]
            for upper in sides:
                if bias != (-1 if upper else 1):
                    result[upper][:, members] = values.bound(part.boxes, upper=upper)
            part.scores[part.rows] += part.boxes.widths * values.axes / SCALE
        return result

    def _meanings(self, query: Query, batch: Batch) -> Iterator[tuple[Meaning, Longs, int]]:
        """State sets for the nested conditions, and the boxes on which they give the value, or with a bias a bound."""
        conditions = nested_conditions(query)
        if not conditions:
            yield {}, np.arange(len(batch)), 0
            return
        everywhere = Site.of(True, np.arange(self._queries.model.num_states))
        truths = [self.truth(condition, everywhere, batch) for condition in conditions]
        least, most = np.stack([truth.holds for truth in truths]), np.stack([~truth.fails for truth in truths])
        decided, direction = (least == most).all(axis=(0, 1)), query.footprint(self._queries.model.kind).monotone
        options = [(least, decided, 0)] + [(least, ~decided, -direction), (most, ~decided, direction)] * abs(direction)
        for table, chosen, bias in options:
            if len(columns := np.flatnonzero(chosen)):
                for group in equal_columns(np.packbits(table[:, :, columns].reshape(-1, len(columns)), axis=0)):
                    masks = table[:, :, columns[group[0]]].copy()
                    yield dict(zip(conditions, masks, strict=True)), columns[group], bias

    def _quantify(self, filter: Filter, batch: Batch) -> Truth:
        operand = negate(filter.operand) if filter.operation == "exists" else filter.operand
        if has_operator(filter.states) and filter.operation not in _ONE_STATE:
            everywhere = Site.of(True, np.arange(self._queries.model.num_states))
            each = self._conjoin((filter.states, negate(operand)), everywhere, batch).negated()
        else:
            each = self.truth(operand, self._queries.select(filter), batch)
        return each.for_all().negated() if filter.operation == "exists" else each.for_all()

    def _aggregate(self, filter: Filter, batch: Batch, sides: tuple[bool, ...]) -> Intervals:
        site = self._queries.select(filter)
        if filter.operation == "count":
            each = self.truth(filter.operand, site, batch)
            return Intervals(each.holds.sum(axis=0, dtype=np.float64), (~each.fails).sum(axis=0, dtype=np.float64))
        if not len(site):
            return Intervals(*np.zeros((2, len(batch))))
        table = self.bound(filter.operand, site, batch, sides)
        if filter.operation not in ("sum", "avg"):
            return Intervals(*(ends.max(axis=0) if filter.operation == "max" else ends.min(axis=0) for ends in table))
        count = np.full(len(batch), float(len(site)))
        total = sum_rows(table)
        return total if filter.operation == "sum" else apply_to_intervals(Op.DIVIDE, [total, Intervals(count, count)])
