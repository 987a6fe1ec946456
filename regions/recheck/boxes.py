"""Rechecking one box: bisect it until every part is proved, a point contradicts it, or the allowance is spent."""

import itertools
from collections import deque
from collections.abc import Sequence

from flint import fmpq

from parametric.algebra.numbers import to_fmpq, to_fraction
from parametric.algebra.piecewise import InvalidPieceError
from parametric.algebra.rational import RationalFunction
from parametric.checking.check import check
from parametric.errors import Error, LimitError, UnsupportedError
from parametric.language.properties import Property
from parametric.solving.conditions import ALLOWED_SIGNS
from parametric.statespace.model import Model
from parametric.statespace.points import violated
from parametric.support.calls import check_cancelled
from regions.analysis import Verdict
from regions.bounds.over_boxes import BoxQueries
from regions.boxes import Box, Point
from regions.recheck.cells import Cell, Factorisations, Sides, Undecided
from regions.recheck.obligations import Obligations

_MOST_CORNERS = 64  # All those of six parameters; each takes an exact solve.
# After this many cells of one box have failed, its corners are tried, and so are the slow methods.
_PATIENCE = 12


class Refuted(Exception):
    def __init__(self, point: Point, found: str) -> None:
        self.point, self.found = point, found


class Rechecker:
    def __init__(self, model: Model, property: Property, region: Box) -> None:
        self._model, self._property = model, property
        queries = BoxQueries(model, property.expression, region)
        self._constraints = queries.constraints
        self._claim = Obligations(model, property, len(queries.states(whole=False))).of_property()
        self._factorisations = Factorisations()

    def recheck(self, box: Box, verdict: Verdict, most_cells: float) -> None:
        """Return if the verdict is proved on the whole closed box, and otherwise raise Refuted or Undecided."""
        whole = tuple((to_fmpq(low), to_fmpq(high)) for low, high in box.sides)
        pending, seen, failures = deque([whole]), {whole}, 0
        while pending:
            cell = Cell(pending.popleft(), self._factorisations)
            try:
                self._prove(cell, verdict, failures >= _PATIENCE)
                parts = [cell.narrowed(axis, *[cell.sides[axis][end]] * 2) for axis, end in sorted(cell.touched)]
            except (Undecided, Error) as failure:
                failures += 1
                self._confront([(low + high) / 2 for low, high in cell.sides], verdict)
                parts = [] if isinstance(failure, UnsupportedError | LimitError) else _halves(cell, whole)
                is_over = not parts or len(seen) >= most_cells
                if is_over or failures == _PATIENCE:
                    for corner in itertools.islice(itertools.product(*map(dict.fromkeys, whole)), _MOST_CORNERS):
                        self._confront(corner, verdict)
                if is_over:
                    raise Undecided(str(failure).splitlines()[0]) from None
            pending.extend(part for part in parts if part not in seen)
            seen.update(parts)
            check_cancelled()
            if len(seen) > 2 * most_cells + 2:
                raise Undecided("the graph changes on too many faces of the box")

    def _prove(self, cell: Cell, verdict: Verdict, slow: bool) -> None:
        """Inside the cell, and on all facets that are not `touched` afterwards."""
        if len(cell.flat) == len(cell.sides) and self._confront(cell.sample, verdict):
            return
        functions = self._model.functions
        try:
            pieces = [functions.piece(c.function, lambda guard: cell.sign(functions[guard])) for c in self._constraints]
        except InvalidPieceError:
            if verdict is Verdict.INVALID:
                return
            raise
        signs = [set(ALLOWED_SIGNS[each.relation]) for each in self._constraints]
        wanted = list(zip(map(functions.__getitem__, pieces), signs, strict=True))
        if verdict is Verdict.INVALID:
            if not any(_fails(cell, *constraint) for constraint in wanted):
                raise Undecided("no single constraint fails on the whole box")
            return
        if not all(cell.signs(function) <= allowed for function, allowed in wanted):
            raise Undecided("the model may be invalid in part of the box")
        self._claim(cell, verdict is Verdict.SAFE, slow)

    def _confront(self, values: Sequence[fmpq], verdict: Verdict) -> bool:
        """Raise Refuted if the exact result at a point is another. False if there is no exact result."""
        point = dict(zip(self._model.parameters, map(to_fraction, values), strict=True))
        found: str = Verdict.INVALID
        if violated(self._model.functions, self._constraints, list(point.values())) is None:
            if verdict is Verdict.INVALID:
                raise Refuted(point, "valid")
            try:
                holds = check(self._model, self._property, at=point, exact=True).value
            except Error:
                return False
            found = Verdict.SAFE if holds else Verdict.UNSAFE
        if found != verdict:
            raise Refuted(point, found)
        return True


def _fails(cell: Cell, function: RationalFunction, allowed: set[int]) -> bool:
    """A constraint also fails at its poles."""
    numerator, denominator = cell.polynomial_signs(function.numerator), cell.polynomial_signs(function.denominator)
    return not any(b and a * b in allowed for a in numerator for b in denominator)


def _halves(cell: Cell, whole: Sides) -> list[Sides]:
    """Cut where something vanishes, or else across the side that has been cut the least."""
    shares = {
        axis: (high - low) / (whole[axis][1] - whole[axis][0])
        for axis, (low, high) in enumerate(cell.sides)
        if low < high
    }
    if not shares:
        return []
    widest = max(shares, key=lambda axis: (axis in cell.axes, shares[axis]))
    axis, middle = cell.cut or (widest, (cell.sides[widest][0] + cell.sides[widest][1]) / 2)
    low, high = cell.sides[axis]
    return [cell.narrowed(axis, low, middle), cell.narrowed(axis, middle, high)]
