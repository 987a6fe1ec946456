"""Progress bars that appear after a second, in a terminal or a notebook, and never in piped output."""

import sys
import threading
import time
import warnings
from typing import Any, Self

from parametric.support.calls import check_cancelled

_DELAY_SECONDS = 1.0  # A bar for a shorter job would only flicker.
_LEAST_DELAY_SECONDS = 0.2  # So would one for a short stage of a long job.
_LONGEST_PAUSE_SECONDS = 2.0  # After a longer pause, a stage counts as a new job.


class _Job(threading.local):
    """Stages that follow each other closely are one job to whoever waits, so they share the delay."""

    started = ended = -float("inf")
    open_stages = 0

    def enter(self) -> float:
        """When the bar of a stage that starts now is due."""
        now = time.monotonic()
        self.open_stages += 1
        if self.open_stages > 1:
            return now + _DELAY_SECONDS
        if now - self.ended > _LONGEST_PAUSE_SECONDS:
            self.started = now
        return max(self.started + _DELAY_SECONDS, now + _LEAST_DELAY_SECONDS)

    def leave(self) -> None:
        self.open_stages -= 1
        self.ended = time.monotonic()


_job = _Job()


class Progress:
    """A context manager that costs nothing, not even an import, until the bar is due."""

    def __init__(self, description: str, total: float | None = None, unit: str = "") -> None:
        self._options: dict[str, Any] = {"desc": description.capitalize(), "total": total, "unit": f" {unit}"}
        self._due = float("inf")
        self._bar: Any = None

    def update(self, done: float) -> None:
        """Report the total amount done so far."""
        check_cancelled()
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif time.monotonic() > self._due and done != self._options["total"]:
            # In a notebook without ipywidgets, tqdm warns before it falls back on a plain bar.
            with warnings.catch_warnings(action="ignore"):
                from tqdm.auto import tqdm

            self._bar = tqdm(initial=done, leave=False, unit_scale=True, **self._options)

    def __enter__(self) -> Self:
        due = _job.enter()
        if "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty()):
            self._due = due
        return self

    def __exit__(self, *_: object) -> None:
        _job.leave()
        if self._bar is not None:
            self._bar.close()
