"""The global minimum or maximum of a property over a region, between proven bounds."""

import math
import numbers
from dataclasses import dataclass

from parametric.algebra.numbers import to_float
from parametric.errors import Error
from parametric.language.properties import Property
from parametric.statespace.model import Model
from parametric.statespace.region_syntax import Region
from parametric.support.progress import Progress
from parametric.support.showing import show
from parametric.support.text import list_names
from parametric.support.workers import Workers
from regions.analysis import Analysis
from regions.boxes import Box, Point
from regions.distribution import distributed
from regions.driver import DEFAULT_SECONDS, Budget, Stop, Task, drive
from regions.search.branching import Search
from regions.search.narrowing import narrowed
from regions.search.objective import Objective, require_number

_SIGNS = {"min": 1, "max": -1}


@dataclass(frozen=True)
class Optimum:
    """The optimum over the valid points of the region lies between `lower` and `upper`, as does the value at `point`.

    `point` is None only if the search stopped before it met a valid point. `checks` counts the boxes examined.
    """

    point: Point | None
    lower: float
    upper: float
    direction: str
    region: Box
    property_text: str
    stopped: Stop
    checks: int

    @property
    def value(self) -> float:
        """The end of the bracket that `point` is proved to reach."""
        return self.upper if self.direction == "min" else self.lower

    def __str__(self) -> str:
        where = f" at {describe_point(self.point)}" if self.point else ""
        reason = "" if self.stopped is Stop.DONE else f" (stopped early: {self.stopped})"
        return f"{self.direction}imum in [{self.lower!r}, {self.upper!r}]{where}{reason}"

    def __repr__(self) -> str:
        return f"<Optimum of {self.property_text:.120}: {self}>"

    def _repr_html_(self) -> str:
        return show("regions.plots.summaries.optimum_html", self)


def describe_point(point: Point) -> str:
    return list_names([f"{name}={to_float(value):.16g}" for name, value in point.items()])


def optimize(
    model: Model,
    property: str | Property,
    region: Region | None = None,
    direction: str = "min",
    precision: float = 1e-4,
    *,
    absolute: float = 0.0,
    time_limit: float | None = DEFAULT_SECONDS,
    max_boxes: int | None = None,
    executor: object = None,
) -> Optimum:
    """Bracket the least ("min") or greatest ("max") value, to a relative `precision` or a width of `absolute`.

    Of several initial states the worst counts. A limit or Ctrl-C gives the bracket so far; `.stopped` says why.
    """
    if not isinstance(direction, str) or direction not in _SIGNS:
        raise Error(f"the direction is 'min' or 'max', not {direction!r:.60}")
    if not isinstance(precision, numbers.Real) or not 0 < precision < 1:
        raise Error(f"the precision must be a number between 0 and 1, such as 1e-6, not {precision!r:.60}")
    if not isinstance(absolute, numbers.Real) or not float(absolute) >= 0:
        raise Error(f"absolute must be a number that is not negative; got {absolute!r:.60}")
    budget, workers = Budget(time_limit, None, max_boxes), Workers(executor)
    given = Analysis(model, property, region)
    require_number(given.property, "has an optimum")
    search: Search | None = None

    def steps() -> Task:
        nonlocal search
        analysis = narrowed(given)
        objective = Objective(analysis, analysis.node, _SIGNS[direction])
        search = Search(objective, float(precision), float(absolute), workers)
        with distributed(analysis, workers):
            while (stop := search.step(budget)) is None:
                yield search.checks
        return Stop.DEPTH if stop is Stop.DONE and not search.is_precise else stop

    stopped = drive(steps(), budget, Progress("Optimising", unit="boxes"))
    if search is None:
        return Optimum(None, -math.inf, math.inf, direction, given.region, given.property.text, stopped, 0)
    if search.incumbent is None and search.is_empty:
        raise Error(f"no point of {given.region!s:.200} has a valid model and a defined value")
    floor, best = search.floor, search.incumbent
    point = None if best is None else best.point.exact(0).centre
    lower, upper = sorted(_SIGNS[direction] * cost + 0.0 for cost in (floor, best.cost if best else math.inf))
    return Optimum(point, lower, upper, direction, given.region, given.property.text, stopped, search.checks)
