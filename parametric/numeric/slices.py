"""Steps of one uniformised chain. The lanes would idle with a single point, so they take neighbouring states."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from parametric.numeric.lanes import WIDE, LaneArray, aligned_zeros, as_lanes, gather, load, multiply_add, store
from parametric.numeric.layout import Layout
from parametric.support.arrays import Floats, Ints, owners, starts_of
from parametric.support.kernels import kernel
from parametric.support.settings import limits

# A step must take long enough to hide the handing over between threads.
_EDGES_PER_THREAD = 150_000


class Slices:
    """The rows in slices of WIDE states, each padded to its longest row and stored column by column."""

    def __init__(self, layout: Layout, entry_start: Ints, entries: Floats) -> None:
        rows = layout.rows
        count, first = -(-rows.num_states // WIDE), rows.num_states - rows.num_choices
        lengths, entry = np.zeros(count * WIDE, np.int32), entry_start[layout.pattern]
        lengths[first : rows.num_states] = np.diff(rows.edge_start)
        start = starts_of(lengths.reshape(count, WIDE).max(axis=1))
        choice = owners(rows.edge_start)
        offset, state = np.arange(len(choice)) - rows.edge_start[choice], choice + first
        place = (start[state // WIDE] + offset) * WIDE + state % WIDE
        target, weight = np.zeros(start[-1] * WIDE, np.int32), aligned_zeros(start[-1], WIDE)
        target[place], weight.ravel()[place] = rows.target, entries[entry[choice] + offset]
        stay, self._reward, self._added, *self._values = (aligned_zeros(count, WIDE) for _ in range(5))
        stay[:] = 1
        self._moving = slice(first, rows.num_states)
        self._reward.ravel()[self._moving] = entries[entry + lengths[self._moving]]
        stay.ravel()[self._moving] = entries[entry + lengths[self._moving] + 1]
        self._rows = start, target, as_lanes(weight), as_lanes(stay), as_lanes(self._added)
        threads = max(1, min(limits.threads, len(target) // _EDGES_PER_THREAD))
        firsts = np.searchsorted(start, np.arange(threads) * start[-1] / threads).tolist()
        self._parts = list(pairwise([*firsts, count]))

    def step(self, source: Floats, result: Floats, steps: int, asked: Ints, trace: Floats, floor: float) -> None:
        """Like `Jumps.step`, on flat arrays."""
        self._added.ravel()[self._moving] = self._reward.ravel()[self._moving] + floor
        flat = [values.ravel() for values in self._values]
        lanes = [as_lanes(values) for values in self._values]
        flat[0][: len(source)] = source
        if len(self._parts) == 1:
            _step(self._rows, (flat[0], flat[1]), (lanes[0], lanes[1]), *self._parts[0], steps, asked, trace)
        else:
            with ThreadPoolExecutor(len(self._parts) - 1) as pool:
                for step in range(steps):
                    old, new = step % 2, 1 - step % 2
                    arrays = self._rows, (flat[old], flat[new]), (lanes[old], lanes[new])
                    others = [pool.submit(_step, *arrays, *part, 1, asked[:0], trace) for part in self._parts[1:]]
                    _step(*arrays, *self._parts[0], 1, asked, trace[step * len(asked) :])
                    for other in others:
                        other.result()
        source[:], result[:] = flat[0][: len(source)], flat[1][: len(source)]


@kernel
def _step(
    rows: tuple[Ints, Ints, LaneArray, LaneArray, LaneArray],
    flat: tuple[Floats, Floats],
    lanes: tuple[LaneArray, LaneArray],
    begin: int,
    end: int,
    steps: int,
    asked: Ints,
    trace: Floats,
) -> None:
    start, target, weight, stay, added = rows
    (flat_source, flat_result), (source, result) = flat, lanes
    for step in range(steps):
        for index in range(len(asked)):
            trace[step * len(asked) + index] = flat_source[asked[index]]
        for part in range(begin, end):
            total = multiply_add(load(stay, part), load(source, part), load(added, part))
            for column in range(start[part], start[part + 1]):
                total = multiply_add(load(weight, column), gather(flat_source, target, column * WIDE), total)
            store(result, part, total)
        source, result, flat_source, flat_result = result, source, flat_result, flat_source
