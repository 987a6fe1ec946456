"""The limits of one call."""

import math
import numbers

from parametric.errors import Error
from parametric.support.calls import Clock
from parametric.support.settings import limits

DEFAULT_SECONDS = 600.0  # A goal that is out of reach must not hold up a script for ever.
_FEW_PARAMETERS = 6  # Up to this many, the limit on boxes holds in full.
_LEAST_BOXES = 64  # A few steps are affordable with any number of parameters.


class Budget(Clock):
    """Limits on the seconds from now, on how often a box is halved, and on the number of boxes."""

    def __init__(
        self, time_limit: float | None, max_depth: int | None, max_boxes: int | None, share: float = 1
    ) -> None:
        """`max_boxes` is by default this `share` of `limits.boxes`."""
        super().__init__()
        self.seconds = _read_limit("time_limit", time_limit, math.inf)
        self.depth = _read_limit("max_depth", max_depth, math.inf)
        self.boxes = _read_limit("max_boxes", max_boxes, share * limits.boxes)
        self.reserved = 0.0  # Seconds for what must follow the last step. They count as elapsed.
        self._is_given = max_boxes is not None

    @property
    def elapsed(self) -> float:
        return super().elapsed + self.reserved

    def boxes_for(self, dimension: int) -> float:
        """With more parameters a box costs more and covers less, so the default shrinks."""
        if self._is_given or dimension <= _FEW_PARAMETERS:
            return self.boxes
        return min(self.boxes, max(limits.boxes * (_FEW_PARAMETERS / dimension) ** 3, _LEAST_BOXES))


def _read_limit(name: str, value: object, default: float) -> float:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise Error(f"{name} must be a number that is not negative; got {value!r:.60}")
    return float(value)
