"""The picture of a solution."""

from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from parametric.algebra.numbers import Number, to_float
from parametric.algebra.wording import point_text
from parametric.display.figures import Logarithmic, logarithmic_names, read_fixed, require_positive, set_title
from parametric.display.value_plots import draw_contours, draw_curves, draw_surface
from parametric.errors import Error
from parametric.statespace.region_syntax import Region, Side, read_sides
from parametric.support.arrays import Floats
from parametric.support.text import list_names

if TYPE_CHECKING:
    from parametric.solving.solution import Solution

_KINDS = {1: ("curve",), 2: ("contour", "surface")}
_POINTS = {"curve": 401, "contour": 121, "surface": 51}


def plot_solution(
    solution: "Solution",
    region: Region | None = None,
    *,
    ax: Axes | None = None,
    kind: str | None = None,
    fix: Mapping[str, Number] | None = None,
    log: Logarithmic = False,
    log_value: bool = False,
    label: str = "",
    title: str | None = None,
) -> Axes:
    """A parameter without a range in `region` or a value in `fix` runs from 0 to 1."""
    ranges = read_sides({} if region is None else region, solution.parameters, (Fraction(0), Fraction(1)))
    ranges |= {name: (value, value) for name, value in read_fixed(fix, solution.parameters).items()}
    fixed = {name: low for name, (low, high) in ranges.items() if low == high}
    free = [name for name in ranges if name not in fixed]
    if len(free) not in _KINDS:
        varying = f"{len(free)} vary ({list_names(free)}); give values to some with fix={{...}}"
        raise Error(f"a picture shows one or two parameters, but {varying if free else 'none varies'}")
    kind = kind or _KINDS[len(free)][0]
    if kind not in _KINDS[len(free)]:
        kinds = " or ".join(map(repr, _KINDS[len(free)]))
        raise Error(f"over {' and '.join(free)} the kind of picture is {kinds}, not {kind!r:.60}")

    logarithmic = logarithmic_names(log, solution.parameters)
    rulers = {name: _ruler(name, ranges[name], _POINTS[kind], name in logarithmic) for name in free}
    grid = dict(zip(free, np.meshgrid(*rulers.values(), indexing="ij"), strict=True))
    values = np.asarray(solution({**fixed, **grid}), np.float64)
    if not np.isfinite(values).any():
        cause = "the model is not valid there; give other ranges" if np.isnan(values).all() else "the value is infinite"
        raise Error(f"there is nothing to draw: {cause}")
    if kind == "curve":
        ax = draw_curves(ax, rulers, {label: values}, logarithmic, log_value)
    else:
        ax = (draw_contours if kind == "contour" else draw_surface)(ax, rulers, values, logarithmic, log_value)
    caption = f"at {point_text(fixed)}" if fixed and not label else ""
    set_title(ax, *([solution.title, caption] if title is None else [title]))
    return ax


def _ruler(name: str, side: Side, count: int, log: bool) -> Floats:
    low, high = map(to_float, side)
    if log:
        require_positive(name, low)
    return np.geomspace(low, high, count) if log else np.linspace(low, high, count)
