"""The one loop behind every call: it owns the limits, Ctrl-C, the progress bar and the turn of the checkpoint."""

import math
import numbers
from collections.abc import Callable, Generator
from enum import StrEnum

from parametric.errors import Error
from parametric.support.calls import GRACE_SECONDS, Clock, OutOfTime, interruptibly
from parametric.support.progress import Progress
from parametric.support.settings import limits

DEFAULT_SECONDS = 600.0
# Up to this many parameters, the limit on boxes holds in full.
_FEW_PARAMETERS = 6
_LEAST_BOXES = 64


class Stop(StrEnum):
    """Why a computation ended."""

    DONE = "done"
    TIME = "time"
    DEPTH = "depth"
    BOXES = "boxes"
    INTERRUPTED = "interrupted"

    @property
    def reason(self) -> str | None:
        """For an early end, the cause in words."""
        return _REASONS.get(self)


_REASONS = {
    Stop.TIME: "the time limit was reached",
    Stop.DEPTH: "the rest is at the depth limit, is too near the bound, or has no value",
    Stop.BOXES: "the limit on boxes was reached",
    Stop.INTERRUPTED: "interrupted",
}

# A task yields how much it has done whenever its result is fit to be read, and returns why it ended.
Task = Generator[float, None, Stop]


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
        self._is_given = max_boxes is not None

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


def drive(task: Task, budget: Budget, progress: Progress, after_step: Callable[[], None] | None = None) -> Stop:
    """Run a task until it ends, the time is up, or Ctrl-C is pressed. Its first step explores the model."""

    def loop() -> Stop:
        try:
            with progress:
                while True:
                    progress.update(next(task))
                    if after_step:
                        after_step()
                    if budget.elapsed >= budget.seconds:
                        return Stop.TIME
        except StopIteration as end:
            return Stop(end.value)
        finally:
            task.close()

    try:
        return interruptibly(loop, budget.seconds + GRACE_SECONDS, budget)
    except OutOfTime:
        return Stop.TIME
    except KeyboardInterrupt:
        return Stop.INTERRUPTED
