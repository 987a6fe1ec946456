"""What the results of all calls have in common."""

from dataclasses import dataclass
from enum import StrEnum

from regions.boxes import Box

STOPPED_EARLY = "stopped early"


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

    def added_to(self, text: str) -> str:
        """The description of a result, followed by the cause of an early end."""
        return f"{text}; {STOPPED_EARLY}: {self.reason}" if self.reason else text


_REASONS = {
    Stop.TIME: "the time limit was reached",
    Stop.DEPTH: "the rest is at the depth limit, is too near the bound, or has no value",
    Stop.BOXES: "the limit on boxes was reached",
    Stop.INTERRUPTED: "interrupted",
}


@dataclass(eq=False, repr=False)
class Result:
    """The question that a call was asked, and why it ended."""

    region: Box
    property_text: str
    stopped: Stop

    def _summary(self) -> str:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.stopped.added_to(self._summary())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.property_text:.120}: {Result.__str__(self)}>"
