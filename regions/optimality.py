"""Proving that one policy is optimal on a whole box, by the signs of the conditions of a piece of the solution."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from parametric.algebra.numbers import to_fmpq, to_fraction
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import FunctionTable
from parametric.checking.policy import Policy
from parametric.errors import Error
from parametric.language.properties import Property, Query, Threshold
from parametric.solving.conditions import Condition, sign_condition
from parametric.solving.derivation import Derivation
from parametric.solving.domain import Point, sign_at
from parametric.solving.pieces import Branch, Piece
from parametric.solving.piecewise_function import PiecewiseFunction
from parametric.statespace.model import Model
from parametric.statespace.points import signs_at
from parametric.statespace.region_syntax import Region
from parametric.statespace.sparse import Constraint
from parametric.support.arrays import Longs, gather_segments
from regions.analysis import Leaves, Verdict
from regions.bounds.domain import Domain
from regions.boxes import Boxes
from regions.reading import read_region, require_default_region
from regions.results import Budget

# Samples lie near the centre but off it and off the diagonals, where policies tend to tie.
_SAMPLE_GRID, _SAMPLE_PLACES = 64, (31, 35, 27, 37, 25, 39, 23)

Answer = tuple[Policy | None, RationalFunction | float]


@dataclass(frozen=True, eq=False)
class PolicyLeaves(Leaves):
    """A box with a proved policy counts as safe."""

    answer: Longs  # The place of that policy among the answers, or -1.

    @staticmethod
    def unknown(boxes: Boxes) -> "PolicyLeaves":
        return PolicyLeaves(**vars(Leaves.unknown(boxes)), answer=np.full(len(boxes), -1))


class Optimality:
    """Finds pieces as boxes ask for them. It is not to be shared between threads."""

    def __init__(self, model: Model, property: str | Property, region: Region | None) -> None:
        if not isinstance(model, Model):
            raise Error(f"expected a model from parametric.load or parametric.parse; got {model!r:.60}")
        if not model.kind.has_choices:
            raise Error(f"policies need an MDP, and this model is a {model.kind.upper()}; use regions.partition")
        resolved = model.resolve(property)
        expression = resolved.expression
        query = expression.query if isinstance(expression, Threshold) else expression
        if not isinstance(query, Query):
            raise Error("a policy is optimal for a single query, such as Pmax=? [F ...]", expression.position)
        self._piecewise = PiecewiseFunction(model, resolved, "function")
        self.property_text = resolved.text
        self.region = read_region(region, model.parameters)
        self._is_default = region is None
        self.answers: list[Answer] = []
        self._numbers: dict[object, int] = {}
        # Where each known piece holds, and the number of its answer: None if the value is undefined there.
        self._pieces: list[tuple[Domain, int | None]] = []

    @cached_property
    def _valid(self) -> Domain:
        piecewise = self._piecewise
        if self._is_default:
            require_default_region(piecewise.model, piecewise.spaces, piecewise.original.expression)
        return Domain(piecewise.constraints, piecewise.functions, self.region)

    def judge(self, boxes: Boxes, budget: Budget) -> PolicyLeaves:
        (valid, invalid), leaves = self._valid.validity(boxes), PolicyLeaves.unknown(boxes)
        leaves.verdict[invalid] = Verdict.INVALID.code
        axes = self._valid.unsettled_axes(boxes) | valid[:, None]
        samples = boxes.points(boxes.low + boxes.widths * np.resize(_SAMPLE_PLACES, len(self.region)) // _SAMPLE_GRID)
        left, place = np.flatnonzero(valid), 0
        while len(left) and budget.elapsed < budget.seconds:
            if is_new := place == len(self._pieces):
                self._pieces.append(self._piece_at(tuple(to_fmpq(low) for low, _ in samples.exact(left[0]).sides)))
            domain, number = self._pieces[place]
            inside = domain.validity(samples[left])[0]
            inside[0] |= is_new
            members, left, place = left[inside], left[~inside], place + 1
            if len(members):
                axes[members] = domain.unsettled_axes(boxes[members])
                if number is not None:
                    proved = members[domain.validity(boxes[members])[0]]
                    leaves.verdict[proved], leaves.answer[proved] = Verdict.SAFE.code, number
        leaves.scores[~axes] = 0
        return leaves

    def _piece_at(self, point: Point) -> tuple[Domain, int | None]:
        # The function's own branches may come from other points, with policies that do not serve this one.
        signs = signs_at(self._piecewise.functions, [to_fraction(value) for value in point])
        derivation = Derivation(self._piecewise.queries, signs, point)
        piece = Piece(Branch.of(self._piecewise.functions, derivation), self._piecewise.domain, {}, ())
        conditions = [*piece.conditions, *self._same_edges(piece.policy, point)]
        table = FunctionTable(self._piecewise.functions.parameters)
        constraints = [
            Constraint(table.intern(condition.function), relation, None)
            for condition in conditions
            for relation in ((">=", "!=") if condition.relation == ">" else (condition.relation,))
        ]
        return Domain(constraints, table, self.region), self._number(piece)

    def _same_edges(self, policy: Policy | None, point: Point) -> list[Condition]:
        """Where an edge that the policy takes vanishes, the optimum may stay as it is and yet need another policy."""
        if policy is None:
            return []
        rows, functions = self._piecewise.model.explore().rows, self._piecewise.functions
        taken = rows.weight[gather_segments(rows.edge_start, policy.choices)[1]]
        explored = np.concatenate([space.rows.weight for space in self._piecewise.spaces])
        weights = [functions[index] for index in np.intersect1d(taken, explored).tolist()]
        return [sign_condition(weight, sign_at(weight, point)) for weight in weights if not weight.is_constant()]

    def _number(self, piece: Piece) -> int | None:
        if isinstance(piece.value, float) and math.isnan(piece.value):
            return None
        # Policies that differ only in states that they never reach count as one.
        key = None if piece.policy is None else piece.policy.reached_choices().tobytes(), piece.value
        if key not in self._numbers:
            self.answers.append((piece.policy, piece.value))
            self._numbers[key] = len(self.answers) - 1
        return self._numbers[key]
