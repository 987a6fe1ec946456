"""Anderson acceleration of a fixed-point iteration. It only finds candidates, and proves nothing."""

import numpy as np

from parametric.numeric.lanes import (
    LaneArray,
    aligned_zeros,
    as_lanes,
    greater,
    load,
    magnitude,
    multiply_add,
    spread,
    store,
    where,
)
from parametric.numeric.sweeps import UNDERFLOW
from parametric.support.arrays import Floats, Mask
from parametric.support.kernels import kernel

_MEMORY = 5  # The work for each state grows with its square, and old steps say little once choices change.
# Each state's rows in the history: the last differences of residuals, the residual, then the same for images.
_RESIDUAL, _IMAGE_STEPS, _IMAGE, _ROWS = _MEMORY, _MEMORY + 1, 2 * _MEMORY + 1, 2 * _MEMORY + 2
_QUICK = 0.3  # Plain iteration will do while each step shrinks the change by this factor.
_RIDGE = 1e-11  # Recent steps are nearly parallel, and this keeps their equations regular.


class Anderson:
    """Call `observe` after each application of the map to `block`, and then `extrapolate`.

    Changes count relative to each value, or to `floor` if that is larger; without a floor they are absolute.
    Acceleration starts only once plain iteration turns out to be slow, since it costs as much as several sweeps.
    """

    def __init__(self, block: Floats, floor: float | None) -> None:
        self._width = block.shape[1]
        self._block = as_lanes(block)
        self._floor = 0.0 if floor is None else max(floor, UNDERFLOW)
        point = aligned_zeros(*block.shape)
        point[:] = block
        self._point = as_lanes(point)
        self._history: LaneArray | None = None
        self._sums = aligned_zeros((_MEMORY + 1) ** 2 + 1, self._width)
        self._changes: list[float] = []
        self._calls = 0
        # For each remembered step and each lane, whether it is of use.
        self._known = np.zeros((_MEMORY, self._width), np.bool_)

    def observe(self) -> tuple[Floats, Floats]:
        """The largest change of any state, and the length of the whole change, for each lane."""
        slot = self._calls % _MEMORY
        self._sums[:] = 0
        if self._history is None and len(self._changes) > 2 and not self._changes[-1] < _QUICK * self._changes[-2]:
            self._history = as_lanes(aligned_zeros(len(self._block) * _ROWS, self._width))
        history = self._point[:0] if self._history is None else self._history
        _observe(self._block, self._point, history, slot, self._floor, as_lanes(self._sums))
        if self._history is None:
            self._changes.append(float(self._sums[-1].max()))
        else:
            self._known[slot] = self._calls > 0
            self._calls += 1
        return self._sums[-1].copy(), np.sqrt(self._sums[-2])

    def forget(self, lanes: Mask) -> None:
        self._known[:, lanes] = False

    def extrapolate(self) -> None:
        """Move to the combination of recent images whose residual is least."""
        if self._history is None:
            return
        products = np.nan_to_num(self._sums[:-1].T.reshape(-1, _MEMORY + 1, _MEMORY + 1), posinf=0, neginf=0)
        gram = products[:, :_MEMORY, :_MEMORY]
        lengths = np.sqrt(np.einsum("lii->li", gram))
        scale = (self._known.T & (lengths > 1e-100)) / np.maximum(lengths, 1e-100)
        gram = (gram + np.tril(gram, -1).transpose(0, 2, 1)) * scale[:, :, None] * scale[:, None, :]
        wanted = (products[:, _MEMORY, :_MEMORY] * scale)[:, :, None]
        weights = aligned_zeros(_MEMORY, self._width)
        weights[:] = -(np.linalg.solve(gram + _RIDGE * np.eye(_MEMORY), wanted)[:, :, 0] * scale).T
        _extrapolate(self._block, self._point, self._history, as_lanes(weights), self._floor)


@kernel
def _observe(block: LaneArray, points: LaneArray, history: LaneArray, slot: int, floor: float, sums: LaneArray) -> None:
    largest = squares = spread(block, 0.0)
    for state in range(len(block)):
        image, point = load(block, state), load(points, state)
        store(points, state, image)
        weight = 1.0 / greater(greater(magnitude(image), magnitude(point)), floor) if floor else spread(block, 1.0)
        change = magnitude(image - point) * weight
        largest, squares = greater(change, largest), multiply_add(change, change, squares)
        if len(history) == 0:
            continue
        row = state * _ROWS
        store(history, row + slot, image - point - load(history, row + _RESIDUAL))
        store(history, row + _RESIDUAL, image - point)
        store(history, row + _IMAGE_STEPS + slot, image - load(history, row + _IMAGE))
        store(history, row + _IMAGE, image)
        for first in range(_MEMORY + 1):
            scaled = load(history, row + first) * weight * weight
            for second in range(min(first + 1, _MEMORY)):
                where_to = first * (_MEMORY + 1) + second
                store(sums, where_to, multiply_add(scaled, load(history, row + second), load(sums, where_to)))
    store(sums, len(sums) - 2, squares)
    store(sums, len(sums) - 1, largest)


@kernel
def _extrapolate(block: LaneArray, points: LaneArray, history: LaneArray, weights: LaneArray, floor: float) -> None:
    for state in range(len(block)):
        row = state * _ROWS
        image = point = load(block, state)
        for step in range(_MEMORY):
            point = multiply_add(load(weights, step), load(history, row + _IMAGE_STEPS + step), point)
        # A value that overshot zero would get a meaningless relative weight.
        usable = point / image > 0.0 if floor else magnitude(point) < np.inf
        point = where(usable, point, image)
        store(block, state, point)
        store(points, state, point)
