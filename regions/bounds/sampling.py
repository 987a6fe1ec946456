"""Values at corners of boxes. They prove nothing: they say which bound is worth trying and which side to split."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from parametric.support.arrays import Floats, Longs, Mask, row_keys
from regions.bounds.values import ValueBounds
from regions.boxes import Boxes

MOST_AXES_FOR_ALL_CORNERS = 4  # Their 16 corners fill one set of vector lanes.
_KEPT_NUMBERS = 2**24  # 128 MB of floats.
_HUGE = 1e300  # Stands for infinity, so that differences of samples are numbers.


@dataclass(frozen=True, eq=False)
class Survey:
    """`least` and `most` are by state and box; the others by box and parameter."""

    least: Floats
    most: Floats
    crossing: Floats  # The share of the sampled edges along a parameter that cross the threshold.
    variation: Floats  # The mean change along them.
    rising: Mask


@cache
def corner_patterns(dimension: int) -> Mask:
    """For each corner, the sides on which it lies at the high end."""
    return np.asarray(np.arange(2**dimension)[:, None] >> np.arange(dimension) & 1, np.bool_)


class Sampler:
    """Remembers its samples, since neighbouring boxes share corners."""

    def __init__(self, values: ValueBounds) -> None:
        self._values = values
        self._precision, self._scale = 1.0, 0.0
        self._rows: dict[bytes, int] = {}
        self._samples = np.empty((0, len(values.states)))

    def survey(self, boxes: Boxes, threshold: float, precision: float, scale: float) -> Survey:
        """Sample all corners, or with many parameters one corner, its neighbours and the two likely extremes."""
        full = self._samples.size + len(self._rows) * boxes.low.shape[1] > _KEPT_NUMBERS
        if full or precision < self._precision:
            self._precision, self._scale = precision, scale
            self._rows, self._samples = {}, self._samples[:0]
        axes = np.flatnonzero(self._values.axes & (boxes.low < boxes.high).any(axis=0))
        if len(axes) <= MOST_AXES_FOR_ALL_CORNERS:
            patterns = corner_patterns(len(axes))
            start = np.nonzero(~patterns.T)[1].reshape(len(axes), -1 if len(axes) else 1)
            end = start + (1 << np.arange(len(axes)))[:, None]
        else:
            patterns = np.eye(len(axes) + 1, len(axes), -1, np.bool_)
            start, end = np.zeros((len(axes), 1), np.int64), np.arange(1, len(axes) + 1)[:, None]
        samples = self._at_corners(boxes, axes, patterns[None])
        changes, above = samples[:, end] - samples[:, start], samples > threshold
        crossing, variation, slope = np.zeros((3, *boxes.low.shape))
        crossing[:, axes] = (above[:, end] != above[:, start]).mean(axis=(2, 3))
        variation[:, axes], slope[:, axes] = np.abs(changes).mean(axis=(2, 3)), changes.mean(axis=(2, 3))
        if len(axes) > MOST_AXES_FOR_ALL_CORNERS:
            extremes = np.stack([slope[:, axes] > 0, slope[:, axes] < 0], axis=1)
            samples = np.concatenate([samples, self._at_corners(boxes, axes, extremes)], axis=1)
            crossing[:] = 0
        return Survey(samples.min(axis=1).T, samples.max(axis=1).T, crossing, variation, slope > 0)

    def _at_corners(self, boxes: Boxes, axes: Longs, patterns: Mask) -> Floats:
        """Values by box, corner and state."""
        # On the border, each corner could take a reduction of its own.
        boxes = boxes.inland() if self._values.has_borders else boxes
        corners = np.repeat(boxes.low[:, None], patterns.shape[1], axis=1)
        corners[:, :, axes] = np.where(patterns, boxes.high[:, None, axes], boxes.low[:, None, axes])
        values = self._at(boxes.points(corners.reshape(len(boxes) * patterns.shape[1], -1)))
        return values.reshape(*corners.shape[:2], -1)

    def _at(self, points: Boxes) -> Floats:
        keys: list[bytes] = row_keys(points.low).tolist() if points.low.shape[1] else [b""] * len(points)
        new = {key: index for index, key in enumerate(keys) if key not in self._rows}
        if new:
            unseen = points[np.array(list(new.values()))]
            found = self._values.bound(unseen, upper=False, precision=self._precision, scale=self._scale)
            first = len(self._samples)
            self._samples = np.concatenate([self._samples, np.clip(found.T, -_HUGE, _HUGE)])
            self._rows.update(zip(new, range(first, len(self._samples)), strict=True))
        return self._samples[[self._rows[key] for key in keys]]
