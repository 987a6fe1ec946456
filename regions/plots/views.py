"""The part of a region that a picture shows: some parameters vary along its axes, and the others are fixed."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from parametric.algebra.numbers import Number, to_float
from parametric.algebra.wording import number_text, point_text
from parametric.display.figures import Logarithmic, logarithmic_names, read_fixed, require_positive
from parametric.errors import Error
from parametric.support.arrays import Floats, Longs, Mask
from regions.boxes import SCALE, Box, Boxes


class View:
    """`names` are the parameters that vary, and `places` are their columns in the region's boxes."""

    def __init__(self, region: Box, fix: Mapping[str, Number] | None = None, log: Logarithmic = False) -> None:
        self.region = region
        self.fixed = {name: low for name, (low, high) in region.items() if low == high}
        for name, value in read_fixed(fix, region).items():
            self.fixed[name] = value
            low, high = region[name]
            if not low <= value <= high:
                raise Error(
                    f"{point_text({name: value})} lies outside its range, {number_text(low)} to {number_text(high)}"
                )
        self.names = [name for name in region if name not in self.fixed]
        if not self.names:
            raise Error("there is nothing to draw, as no parameter has a range; verify gives the verdict at a point")
        self.places = [region.names.index(name) for name in self.names]
        self.logarithmic = logarithmic_names(log, region.names).intersection(self.names)
        for name in self.names:
            if not 0 < self.ends(name)[1] - self.ends(name)[0] < math.inf:
                raise Error(f"the range of {name} is too wide or too narrow to draw with floats")
            if name in self.logarithmic:
                require_positive(name, self.ends(name)[0])

    def ends(self, name: str) -> tuple[float, float]:
        low, high = self.region[name]
        return to_float(low), to_float(high)

    @property
    def caption(self) -> str:
        return f"at {point_text(self.fixed)}" if self.fixed else ""

    @cached_property
    def _cut(self) -> dict[int, int]:
        """The coordinate of each fixed parameter whose side has a width."""
        sides = enumerate(self.region.items())
        return {
            place: math.floor((self.fixed[name] - low) * SCALE / (high - low))
            for place, (name, (low, high)) in sides
            if name in self.fixed and low < high
        }

    def meets(self, boxes: Boxes) -> Mask:
        """The boxes that tile the slice. Of two that only touch there, it is the upper one."""
        met = np.ones(len(boxes), np.bool_)
        for place, coordinate in self._cut.items():
            inside = min(coordinate, SCALE - 1)
            met &= (boxes.low[:, place] <= inside) & (inside < boxes.high[:, place])
        return met

    def share(self, boxes: Boxes) -> float:
        """The part of the slice that some of its boxes fill."""
        return float(np.prod(boxes.widths[:, self.places] / SCALE, axis=1).sum())

    def values(self, name: str, coordinates: Longs) -> Floats:
        low, high = self.ends(name)
        return np.asarray(low * (1 - coordinates / SCALE) + high * (coordinates / SCALE))

    def spaced(self, name: str, count: int) -> Longs:
        """Coordinates that lie evenly along the parameter's axis in the picture."""
        low, high = self.ends(name)
        shares = np.linspace(0, 1, count)
        if name in self.logarithmic:
            shares = (np.geomspace(low, high, count) - low) / (high - low)
        return (np.clip(shares, 0, 1) * SCALE).astype(np.int64)

    def points(self, coordinates: Longs) -> Boxes:
        """The points of the slice that have these coordinates, a column for each of `names`."""
        full = np.zeros((len(coordinates), len(self.region)), np.int64)
        full[:, self.places] = coordinates
        full[:, list(self._cut)] = list(self._cut.values())
        return Boxes(self.region, full, full)
