"""Poisson probabilities with a proven relative error."""

import math

import numpy as np

from parametric.algebra.numbers import ROUNDOFF
from parametric.support.arrays import Floats

# Probabilities below this are left out. Together they stay far below the kernels' allowance for underflow.
_NEGLIGIBLE = 1e-280
# By Bernstein's inequality, all probabilities beyond this many deviations plus this margin are negligible.
_DEVIATIONS, _MARGIN = 36, 440


class Poisson:
    """The distribution of the number of jumps, whose mean is known to within one rounding."""

    def __init__(self, mean: float) -> None:
        self.mean = mean
        mode, reach = int(mean), int(_DEVIATIONS * math.sqrt(mean)) + _MARGIN
        below = np.cumprod(np.arange(mode, max(mode - reach, 0), -1) / mean)[::-1]
        above = np.cumprod(mean / np.arange(mode + 1, mode + reach))
        weights = np.concatenate([below, [1.0], above])
        weights /= weights.sum()
        kept = np.flatnonzero(weights >= _NEGLIGIBLE)
        self._weights = weights[kept[0] : kept[-1] + 1]
        self._tails = np.cumsum(self._weights[::-1])[::-1]
        self.first = mode - len(below) + int(kept[0])
        self.end = self.first + len(self._weights)
        # For each weight: two roundings in the products, three in their sum, one from the mean, one in a mixture.
        self.relative_error = 8 * (len(self._weights) + 4) * ROUNDOFF

    def weights(self, begin: int, end: int) -> Floats:
        """The probabilities of `begin` jumps up to `end` jumps."""
        jumps = np.arange(begin, end) - self.first
        return np.where((jumps >= 0) & (jumps < len(self._weights)), self._weights.take(jumps, mode="clip"), 0.0)

    def tail(self, jumps: int) -> float:
        """An upper bound on the probability of at least this many jumps, the negligible aside."""
        return float(self._tails[max(jumps - self.first, 0)]) * (1 + self.relative_error) if jumps < self.end else 0.0
