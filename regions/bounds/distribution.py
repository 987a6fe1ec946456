"""Lifting on an executor or a cluster. The workers belong to a call, while bounds are kept from one to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from parametric.support.arrays import Floats
from parametric.support.workers import LANES, Workers
from regions.bounds.lifting import Lifting, Request
from regions.boxes import Boxes

MOST_BOXES_PER_STEP = 8192  # Bounds the memory of a step, and the work that is lost when it is cancelled.
_ROUND_GROWTH = 8  # A local batch takes about as long as the way to a Dask worker and back.

_workers: ContextVar[Workers] = ContextVar("workers")


def present_workers() -> Workers:
    return _workers.get(None) or Workers()


@contextmanager
def working_with(workers: Workers) -> Iterator[None]:
    """Meanwhile, these workers share each batch of boxes that this thread bounds."""
    token = _workers.set(workers)
    try:
        with workers:
            yield
    finally:
        _workers.reset(token)


def round_size(batch_size: int) -> int:
    """How many boxes to judge at once, so that every worker gets a worthwhile part."""
    if (count := present_workers().count) == 1:
        return batch_size
    return max(min(_ROUND_GROWTH * batch_size * count, MOST_BOXES_PER_STEP), 2 * LANES * count)


def shared_bound(lifting: Lifting, boxes: Boxes, request: Request) -> Floats:
    if not lifting.work:
        return lifting.bound(boxes, request)
    workers = present_workers()
    batches = [(boxes[share], request) for share in workers.shares(len(boxes))]
    return np.concatenate(workers.map(Lifting.bound, lifting, batches), axis=1)
