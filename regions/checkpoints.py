"""A file that a long refinement keeps up to date, and from which the same call goes on after a crash."""

import os
import time
from collections.abc import Callable

from parametric.errors import Error
from parametric.support.files import FilePath, require_writable
from regions import storage
from regions.analysis import Analysis
from regions.fingerprints import TOO_OLD, vouches

DEFAULT_CHECKPOINT_SECONDS = 10.0

# However many boxes there are, saving takes at most about a tenth of the time.
_WORK_PER_SAVE = 10


class Checkpoint:
    def __init__(self, path: FilePath, seconds: float, record: Callable[[], storage.Record]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise Error(f"checkpoint must be the path of a file; got {path!r:.60}")
        if not isinstance(seconds, int | float) or not seconds >= 0:
            raise Error(f"checkpoint_seconds must be a number that is not negative; got {seconds!r:.60}")
        require_writable(path)
        self._path, self._seconds, self._record = path, float(seconds), record
        self._due = time.monotonic() + self._seconds
        self._is_open = False

    def open(self, analysis: Analysis) -> storage.Record | None:
        """What the file holds, if that has proved more. A file for another question is refused, never overwritten."""
        own = self._record()
        stored = storage.read_record(self._path) if os.path.exists(self._path) else own
        regions = [record.refinement.undecided.boxes.region for record in (stored, own)]
        is_same = regions[0] == regions[1] and (stored is own or vouches(stored.fingerprint, analysis))
        if is_same is None:
            raise Error(f"the checkpoint {self._path} {TOO_OLD}; remove or rename it")
        if not is_same:
            raise Error(f"the checkpoint {self._path} is for another model, property or region; remove or rename it")
        self._is_open = True
        return stored if stored.refinement.coverage > own.refinement.coverage else None

    def save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        if not self._is_open:
            return
        started = time.monotonic()
        storage.write_record(self._path, self._record())
        ended = time.monotonic()
        self._due = ended + max(self._seconds, _WORK_PER_SAVE * (ended - started))
