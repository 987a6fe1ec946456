"""What is known of numbers and of conditions that may not be known exactly."""

import math
from typing import Any, NamedTuple

import numpy as np

from parametric.support.arrays import Floats, Mask

# Below this, the allowance for underflow can outweigh the precision.
NEGLIGIBLE = 1e-230


class Bounds(NamedTuple):
    """Arrays of proved lower and upper bounds. `bounds[True]` is the upper."""

    lower: Floats
    upper: Floats

    @classmethod
    def unknown(cls, shape: int | tuple[int, ...]) -> "Bounds":
        return cls(np.full(shape, -math.inf), np.full(shape, math.inf))

    def take(self, selection: Any) -> "Bounds":
        return Bounds(self.lower[selection], self.upper[selection])

    def put(self, selection: Any, other: "Bounds") -> None:
        self.lower[selection], self.upper[selection] = other

    def narrow(self, selection: Any, other: "Bounds") -> None:
        """Intersect with other bounds on the same numbers. NaN in those says nothing."""
        known = self.take(selection)
        self.put(selection, Bounds(np.fmax(known.lower, other.lower), np.fmin(known.upper, other.upper)))

    def middle(self) -> Floats:
        with np.errstate(invalid="ignore"):
            middle = np.clip(self.lower / 2 + self.upper / 2, self.lower, self.upper)
        # Such bounds are all allowance for underflow, so the value is likely far smaller.
        is_zero = (self.lower <= 0) & (self.upper >= 0) & (np.maximum(-self.lower, self.upper) < NEGLIGIBLE)
        return np.where(is_zero, 0.0, middle)

    def is_unbounded(self) -> Mask:
        """Where an end is infinite, though the value is not known to lie beyond all floats."""
        with np.errstate(over="ignore"):
            return (np.isinf(self.lower) | np.isinf(self.upper)) & (np.nextafter(self.lower, math.inf) < self.upper)

    def meet(self, precision: float) -> Mask:
        """Where the width is at most `precision` times the value."""
        with np.errstate(all="ignore"):
            narrow = self.upper - self.lower <= precision * np.minimum(abs(self.lower), abs(self.upper))
        result: Mask = (self.lower == self.upper) | (narrow & np.isfinite(self.lower) & np.isfinite(self.upper))
        return result


class Truth(NamedTuple):
    """Where a condition surely holds, and where it surely fails."""

    holds: Mask
    fails: Mask

    @staticmethod
    def known(holds: Mask) -> "Truth":
        return Truth(holds, ~holds)

    def negated(self) -> "Truth":
        return Truth(self.fails, self.holds)
