"""Work on an executor or a Dask cluster. What all batches share, their subject, goes to each worker once."""

import pickle
import threading
import time
import uuid
import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import asdict
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

from parametric.errors import Error
from parametric.support.floating import gradual_underflow
from parametric.support.progress import Progress
from parametric.support.settings import limits

Outcome = TypeVar("Outcome")

LANES = 16  # The cases that one sweep of the solver handles at once.

_KEPT_PARCELS = 64  # A pool's worker is never told that a call has ended, so it drops the oldest
_KEPT_BYTES = 2**29  # beyond this number, or this size.
_SECONDS_BETWEEN_COUNTS = 2.0  # Counting a cluster's workers takes a round trip to the scheduler.
_SECONDS_BETWEEN_LOOKS = 0.1  # At whether the call is cancelled.


class _Parcel:
    """A pickled subject. Each thread works on a copy of its own, so subjects need not be thread-safe."""

    def __init__(self, packed: bytes) -> None:
        self.key, self.packed = uuid.uuid4().hex, packed
        self._copies = threading.local()

    def work(self, call: Callable[..., Outcome], arguments: tuple[Any, ...]) -> list[Outcome]:
        if not hasattr(self._copies, "subject"):
            self._copies.subject = pickle.loads(self.packed)
        with gradual_underflow():
            return [call(self._copies.subject, *arguments)]


# In a worker process: the parcels that have arrived, the most recently used last.
_received: OrderedDict[str, _Parcel] = OrderedDict()
_receiving = threading.Lock()


def _receive(key: str, packed: bytes | None) -> _Parcel | None:
    with _receiving:
        if key in _received:
            _received.move_to_end(key)
        elif packed is not None:
            while len(_received) >= _KEPT_PARCELS or sum(len(kept.packed) for kept in _received.values()) > _KEPT_BYTES:
                _received.popitem(last=False)
            _received[key] = _Parcel(packed)
        return _received.get(key)


def _offer(key: str, packed: bytes | None) -> bool:
    """Whether this worker now has the parcel."""
    return _receive(key, packed) is not None


def _forget(keys: Sequence[str]) -> None:
    with _receiving:
        for key in keys:
            _received.pop(key, None)


def _work(
    key: str, packed: bytes | None, settings: dict[str, int], call: Callable[..., Outcome], arguments: tuple[Any, ...]
) -> list[Outcome]:
    """The caller's limits hold here too. An empty answer asks for the parcel."""
    for name, value in settings.items():
        setattr(limits, name, value)
    parcel = _receive(key, packed)
    return [] if parcel is None else parcel.work(call, arguments)


class Workers:
    """The user's executor, which is never shut down here. Whatever it fails to do is done in this process."""

    def __init__(self, executor: object = None) -> None:
        self._executor: Executor | None = None
        self._client: Any = None
        self._parcels: WeakKeyDictionary[Any, _Parcel] = WeakKeyDictionary()
        self._delivered: set[str] = set()
        self._threads, self._counted = 0, -_SECONDS_BETWEEN_COUNTS
        if isinstance(executor, Executor):
            self._executor, self._threads = executor, getattr(executor, "_max_workers", limits.threads)
        elif hasattr(executor, "get_executor") and hasattr(executor, "nthreads"):
            self._executor, self._client = executor.get_executor(pure=False), executor
        elif executor is not None:
            raise Error(f"executor must be a concurrent.futures executor or a Dask Client; got {executor!r:.60}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Free the memory of a cluster's workers. Any later work is done in this process."""
        if self._client is not None and self._delivered:
            self._attempt(lambda: self._client.run(_forget, list(self._delivered), on_error="ignore"))
        self._executor, self._client, self._threads = None, None, 0

    @property
    def count(self) -> int:
        """How many batches can run at once."""
        return max(self._live_threads(), 1)

    def _live_threads(self) -> int:
        """Workers of a cluster may come and go."""
        if self._client is not None and time.monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
            self._attempt(self._recount)
        return self._threads

    def _recount(self) -> None:
        self._threads, self._counted = sum(self._client.nthreads().values()), time.monotonic()

    def shares(self, size: int, unit: int = LANES) -> list[slice]:
        """A part of a batch for each worker, by default in whole sets of vector lanes."""
        length = -(-max(size, 1) // (self.count * unit)) * unit
        return [slice(start, start + length) for start in range(0, max(size, 1), length)]

    def map(self, call: Callable[..., Outcome], subject: object, batches: Sequence[tuple[Any, ...]]) -> list[Outcome]:
        """`call(subject, *batch)` for each batch. A batch too small to share among the workers is not worth sending."""
        done: dict[int, Outcome] = {}
        if (threads := self._live_threads()) and len(batches) >= min(threads, 2):
            self._attempt(lambda: self._distribute(call, subject, batches, done))
        return [done[place] if place in done else call(subject, *batch) for place, batch in enumerate(batches)]

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except Error:
            raise
        except Exception as error:  # Executors fail in many ways. A fault of the work itself shows again here.
            self._executor, self._client, self._threads = None, None, 0
            cause = f"{type(error).__name__}: {error!s:.200}"
            warnings.warn(f"the executor failed ({cause}); the work goes on in this process", stacklevel=2)

    def _distribute(
        self,
        call: Callable[..., Outcome],
        subject: object,
        batches: Sequence[tuple[Any, ...]],
        done: dict[int, Outcome],
    ) -> None:
        if is_new := subject not in self._parcels:
            self._parcels[subject] = _Parcel(pickle.dumps(subject, pickle.HIGHEST_PROTOCOL))
        parcel = self._parcels[subject]
        if is_new and self._client is not None:
            self._deliver(parcel)
        running: dict[Future[list[Outcome]], int] = {}
        try:
            for place, batch in enumerate(batches):
                running[self._submit(parcel, call, batch, enclose=is_new and self._client is None)] = place
            with Progress("Waiting for workers", len(batches), "batches") as progress:
                while running and self._live_threads():
                    for future in wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                        place = running.pop(future)
                        if answer := future.result():
                            done[place] = answer[0]
                            continue
                        if self._client is not None:
                            self._deliver(parcel)
                        running[self._submit(parcel, call, batches[place], enclose=self._client is None)] = place
                    progress.update(len(done))
        finally:
            for future in running:
                future.cancel()

    def _deliver(self, parcel: _Parcel) -> None:
        """Send a parcel to just the workers of a cluster that lack it. A pool's workers cannot be addressed."""
        self._delivered.add(parcel.key)
        answers = self._client.run(_offer, parcel.key, None, on_error="ignore")
        if lacking := [address for address, has_it in answers.items() if not has_it]:
            self._client.run(_offer, parcel.key, parcel.packed, workers=lacking, on_error="ignore")

    def _submit(
        self, parcel: _Parcel, call: Callable[..., Outcome], batch: tuple[Any, ...], enclose: bool
    ) -> Future[list[Outcome]]:
        executor: Any = self._executor
        if isinstance(executor, ThreadPoolExecutor):
            return executor.submit(copy_context().run, parcel.work, call, batch)
        settings = {name: value for name, value in asdict(limits).items() if name != "threads"}
        packed = parcel.packed if enclose else None
        future: Future[list[Outcome]] = executor.submit(_work, parcel.key, packed, settings, call, batch)
        return future
