"""Sliders for the threshold and for the slice of a map."""

import io
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from parametric.algebra.numbers import exact, to_float
from parametric.algebra.wording import share_text
from parametric.display.figures import PIXELS_PER_INCH, detached_axes, figure_of
from parametric.errors import Error
from parametric.support import html
from regions.boxes import SCALE
from regions.plots.curves import Bound
from regions.plots.maps import map_size, plot_partition
from regions.plots.views import View

if TYPE_CHECKING:
    from regions.partitioning import Partition

_STEPS = 100  # Of a slider: one for every few pixels.
_SAMPLES = 64  # Enough for a rough range of the values.
_KEPT_THRESHOLDS = 16  # Each holds a whole partition.


def interact(
    partition: "Partition", *, thresholds: tuple[float, float] | None = None, time_limit: float = 2.0, **options: Any
) -> Any:
    """`thresholds` is the range of the slider, and `time_limit` the seconds of refinement after each move."""
    try:
        import ipywidgets
    except ImportError:
        raise Error("sliders need the package ipywidgets: pip install ipywidgets") from None
    return _Sliders(ipywidgets, partition, thresholds, time_limit, options).widget


class _Sliders:
    def __init__(
        self,
        widgets: Any,
        partition: "Partition",
        thresholds: tuple[float, float] | None,
        time_limit: float,
        options: dict[str, Any],
    ) -> None:
        self._widgets, self._time_limit, self._options = widgets, time_limit, options
        self._coverage = min(partition.coverage, 0.99)
        region, log = partition.region, options.get("log", partition.logarithmic)
        whole, chosen = View(region, None, log), View(region, options.pop("fix", None), log)
        sliced = [name for name in whole.names if name in chosen.fixed] + chosen.names[2:]
        self._slices = {name: self._slice_slider(whole, name, chosen.fixed.get(name)) for name in sliced}
        bound = Bound.of(partition.analysis) if partition.has_model else None
        if bound is None and not sliced:
            raise Error("sliders need a property with one constant bound and its model, or three or more parameters")
        self._threshold: Any = bound and self._slider(
            "threshold", _threshold_stops(bound, whole, thresholds), bound.threshold
        )
        self._partitions = {bound.threshold if bound else Fraction(0): partition}

        self._image, self._status = widgets.Image(format="png"), widgets.HTML()
        sliders: list[Any] = [*filter(None, [self._threshold]), *self._slices.values()]
        self.widget = widgets.VBox([*sliders, self._image, self._status])
        self._draw()
        for slider in sliders:
            slider.observe(self._on_move, names="value")

    def _slider(self, name: str, stops: list[Fraction], start: Fraction) -> Any:
        return self._widgets.SelectionSlider(
            options=[(f"{to_float(stop):.4g}", stop) for stop in sorted({*stops, start})],
            value=start,
            description=name,
            continuous_update=False,
            layout={"width": "460px"},
        )

    def _slice_slider(self, view: View, name: str, start: Fraction | None) -> Any:
        low, high = view.region[name]
        stops = [low, *(stop for stop in _stops(*view.ends(name), name in view.logarithmic) if low < stop < high), high]
        return self._slider(name, stops, stops[len(stops) // 2] if start is None else start)

    def _on_move(self, _: object) -> None:
        # A notebook shows nothing of an error in a widget's handler.
        self._status.value = html.note("computing…")
        try:
            self._draw()
        except Error as error:
            self._status.value = html.note(error)

    def _partition(self) -> "Partition":
        """Start from the stored bounds of the nearest threshold so far, and refine only what they leave open."""
        threshold = self._threshold.value if self._threshold else Fraction(0)
        if threshold not in self._partitions:
            nearest = self._partitions[min(self._partitions, key=lambda other: abs(other - threshold))]
            moved = nearest.with_threshold(threshold).refine(self._coverage, time_limit=self._time_limit)
            first, *others = self._partitions.items()
            self._partitions = dict([first, *others[-_KEPT_THRESHOLDS:], (threshold, moved)])
        return self._partitions[threshold]

    def _draw(self) -> None:
        partition, fix = self._partition(), {name: slider.value for name, slider in self._slices.items()}
        size, image = map_size(View(partition.region, fix)), io.BytesIO()
        ax = plot_partition(partition, detached_axes(size), fix=fix, **self._options)
        figure_of(ax).savefig(image, format="png", dpi=1.5 * PIXELS_PER_INCH, facecolor="white")
        self._image.value, self._image.width = image.getvalue(), round(size[0] * PIXELS_PER_INCH)
        self._status.value = html.note(f"{share_text(partition.coverage)} decided, in {len(partition.leaves):,} boxes")


def _threshold_stops(bound: Bound, view: View, given: tuple[float, float] | None) -> list[Fraction]:
    """By default the range of the values at some points; it is logarithmic if they span several decades."""
    threshold = to_float(bound.threshold)
    if given is None:
        values = bound.values(view.points(np.random.default_rng(0).integers(SCALE, size=(_SAMPLES, len(view.names)))))
        low, high = np.nanquantile(np.append(values, threshold), [0.05, 0.95])
        if bound.is_probability and threshold >= 0.01 and high - low > 0.2:
            low, high = 0, 1
        low, high = min(low, threshold), max(high, threshold)
    elif not isinstance(given, tuple | list) or len(given) != 2 or exact(given[0]) >= exact(given[1]):
        raise Error(f"thresholds must be a pair (low, high); got {given!r:.60}")
    else:
        low, high = (to_float(exact(end)) for end in given)
    return _stops(low, high, log=0 < 1000 * low <= high) if low < high else _stops(low / 2, 2 * low or 1, log=False)


def _stops(low: float, high: float, log: bool) -> list[Fraction]:
    """About a hundred round numbers."""
    from matplotlib.ticker import MaxNLocator

    if log:
        return sorted({exact(f"{value:.2g}") for value in np.geomspace(low, high, _STEPS)})
    ticks = np.asarray(MaxNLocator(_STEPS, steps=[1, 2, 5, 10]).tick_values(low, high))
    return [exact(f"{value:.12g}") for value in ticks]
