"""Lifting on an executor or a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from parametric.support.arrays import Floats
from parametric.support.workers import LANES, Workers
from regions.analysis import Analysis
from regions.bounds.lifting import Lifting, Request
from regions.boxes import Boxes

_MOST_BOXES_PER_ROUND = 8192
# A local batch takes about as long as the way to a Dask worker and back.
_ROUND_GROWTH = 8


def round_size(analysis: Analysis, workers: Workers) -> int:
    """How many boxes to judge at once, so that every worker gets a worthwhile part."""
    if workers.count == 1:
        return analysis.batch_size
    return max(
        min(_ROUND_GROWTH * analysis.batch_size * workers.count, _MOST_BOXES_PER_ROUND), 2 * LANES * workers.count
    )


@contextmanager
def distributed(analysis: Analysis, workers: Workers) -> Iterator[None]:
    """Meanwhile, the workers share each batch of boxes that the analysis bounds."""

    def run(lifting: Lifting, boxes: Boxes, request: Request) -> Floats:
        if not lifting.work:
            return lifting.bound(boxes, request)
        batches = [(boxes[share], request) for share in workers.shares(len(boxes))]
        return np.concatenate(workers.map(Lifting.bound, lifting, batches), axis=1)

    before, analysis.queries.run = analysis.queries.run, run
    try:
        with workers:
            yield
    finally:
        analysis.queries.run = before
