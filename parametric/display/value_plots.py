"""Values over one or two parameters as a curve, a contour map or a surface."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import LogLocator, MaxNLocator

from parametric.display.figures import BLUE, INK, RED, VERBATIM, axes_or_new, figure_of, lighten_frame, set_axis
from parametric.errors import Error
from parametric.support.arrays import Floats

# The values along each axis of a picture, by the name of the axis.
Rulers = Mapping[str, Floats]

_COLOURS = "viridis"
_LEVELS = 10  # More shades cannot be told apart on the colour bar.
_SIZE = (5.6, 4.7)  # Inches: nearly square axes beside a colour bar.
_MOST_MARKED_POINTS = 15  # With more, markers hide the curve.
_CURVE_STYLES = [(BLUE, "-"), (RED, "--"), ("#117733", "-."), ("#882255", ":"), (INK, (0, (5, 1, 1, 1, 1, 1)))]


def draw_curves(
    ax: Axes | None, rulers: Rulers, curves: Mapping[str, Floats], log: Collection[str], log_value: bool
) -> Axes:
    """Curves by their labels, if any. Each further one on the same Axes has its own colour and dashes."""
    ax = axes_or_new(ax)
    ((name, ruler),) = rulers.items()
    ends = [*ruler, *(ax.get_xlim() if ax.lines else ())]
    for label, values in curves.items():
        colour, dashes = _CURVE_STYLES[len(ax.lines) % len(_CURVE_STYLES)]
        marker = "o" if len(ruler) <= _MOST_MARKED_POINTS else ""
        ax.plot(ruler, _finite(values), color=colour, ls=dashes, lw=1.8, marker=marker, markersize=4, label=label)
    if min(ends) < max(ends):
        set_axis(ax, "x", name, min(ends), max(ends), name in log)
    if log_value:
        ax.set_yscale("log")
    else:
        limit_height(ax, np.concatenate([np.asarray(line.get_ydata(), np.float64) for line in ax.lines]))
    lighten_frame(ax)
    if labelled := [line for line in ax.lines if not str(line.get_label()).startswith("_child")]:
        for text in ax.legend(labelled, [str(line.get_label()) for line in labelled], frameon=False).get_texts():
            text.set(**VERBATIM)
    return ax


def limit_height(ax: Axes, values: Floats, *needed: float) -> None:
    """Let a curve leave the picture near a pole."""
    if np.isfinite(values).any():
        ends = [*main_range(_finite(values)), *needed]
        if (margin := (max(ends) - min(ends)) / 20) > 1e-9 * max(map(abs, ends)):
            ax.set_ylim(min(ends) - margin, max(ends) + margin)


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def draw_contours(ax: Axes | None, rulers: Rulers, values: Floats, log: Collection[str], log_value: bool) -> Axes:
    """`values` has a row for each value of the first parameter. Where it is not finite the map stays white."""
    values = _finite(np.where(values > 0, values, np.nan) if log_value else values).T
    # Without their last, noisy bits, probabilities do not pass the level 1, and a constant has no contours.
    mantissas, exponents = np.frexp(values)
    values = np.ldexp(np.round(mantissas * 2**28), exponents - 28)
    if np.isnan(values).all():
        raise Error("no value in the picture is finite" + " and positive" * log_value)
    ax = axes_or_new(ax, _SIZE)
    for axis, (name, ruler) in zip("xy", rulers.items(), strict=True):
        set_axis(ax, axis, name, ruler.min(), ruler.max(), name in log)
    low, high = main_range(values)
    if log_value:
        # Values may fall to zero at a border, and the decades on the way there would crowd out all others.
        low = max(low, float(np.nanquantile(values, 0.02)))
        steps = (1.0,) if high > 1000 * low else (1.0, 2.0, 5.0)
        levels = _spanning(np.asarray(LogLocator(subs=steps, numticks=_LEVELS).tick_values(low, high)), low, high)
    else:
        levels = np.asarray(MaxNLocator(_LEVELS, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
    beyond = bool(np.nanmin(values) < levels[0]), bool(np.nanmax(values) > levels[-1])
    extend = {(True, True): "both", (True, False): "min", (False, True): "max"}.get(beyond, "neither")
    norm = LogNorm() if log_value else None
    bands = ax.contourf(*rulers.values(), values, levels, cmap=_COLOURS, extend=extend, norm=norm)
    ax.contour(*rulers.values(), values, levels[1:-1], colors="white", linewidths=0.5, linestyles="solid", alpha=0.7)
    figure_of(ax).colorbar(bands, ax=ax, format="%g", ticks=levels)
    return ax


def _spanning(levels: Floats, low: float, high: float) -> Floats:
    return levels[max(0, np.searchsorted(levels, low) - 1) : np.searchsorted(levels, high) + 1 + (low == high)]


def main_range(values: Floats) -> tuple[float, float]:
    """The range of the values, less the spike of a pole, which would flatten everything else."""
    least, low, high, most = np.nanquantile(values, [0, 0.05, 0.95, 1]).tolist()
    if least >= 0 and most <= 1:
        return least, most
    reach = 3 * (high - low) or np.inf
    return (least if least >= low - reach else low), (most if most <= high + reach else high)


def draw_surface(ax: Axes | None, rulers: Rulers, values: Floats, log: Collection[str], log_value: bool) -> Axes:
    """3D Axes have no logarithmic scale, so they get the logarithms."""
    if isinstance(ax, Axes) and ax.name != "3d":
        raise Error("a surface needs 3D Axes, as from figure.add_subplot(projection='3d')")
    ax = axes_or_new(ax, _SIZE, projection="3d")
    space: Any = ax  # The methods of 3D Axes have no types.
    x, y = np.meshgrid(*(np.log10(ruler) if name in log else ruler for name, ruler in rulers.items()), indexing="ij")
    heights = _finite(np.log10(np.where(values > 0, values, np.nan)) if log_value else values)
    space.plot_surface(x, y, heights, cmap=_COLOURS, rcount=50, ccount=50, edgecolor="#00000022", linewidth=0.2)
    for name, set_label in zip(rulers, (space.set_xlabel, space.set_ylabel), strict=True):
        set_label(f"log10 {name}" if name in log else name, **VERBATIM)
    space.set_zlabel("log10 value" if log_value else "value")
    for ruler in space.xaxis, space.yaxis, space.zaxis:
        ruler.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    # Look up the slope, so that the high side hides nothing.
    known = np.nan_to_num(heights)
    rises = [np.diff(known, axis=axis).sum() >= 0 for axis in (0, 1)]
    space.view_init(24, {(True, True): -125, (True, False): 145, (False, True): -35, (False, False): 55}[*rises])
    space.set_box_aspect(None, zoom=0.88)
    return ax
