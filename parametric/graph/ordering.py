"""A fill-reducing order in which to eliminate the states of each strongly connected component."""

from dataclasses import dataclass

import numpy as np

from parametric.graph.components import Components
from parametric.statespace.sparse import Rows
from parametric.support.arrays import Ints, Longs, Mask, starts_of
from parametric.support.kernels import kernel, subroutine

_BUCKETS = 256  # Enough for costs up to half a million, at 16 buckets for each doubling.
_EXACT_COSTS = 32  # Small costs are the common ones, so each has a bucket. Larger ones are rounded.
_WORK_FOR_FREE = 20_000  # Too little to notice, so a small component is planned however dense it is.
_MOST_FILL = 2**24  # The factors of 16 lanes then take 2 GB.


@dataclass(frozen=True, eq=False)
class Plan:
    """The pattern of a sparse elimination inside each component, over the edges of all choices together.

    Step i eliminates the state `order[i]`; a component keeps the steps that `Components.start` gives it.
    Its row first takes in the rows of the steps `earlier[earlier_start[i]:earlier_start[i + 1]]`, in that
    order, and then leads to the states `later[later_start[i]:later_start[i + 1]]` of its component.
    """

    order: Ints
    earlier_start: Ints
    earlier: Ints
    later_start: Ints
    later: Ints
    planned: Mask  # False for each component that would take too much work; its steps are empty.


def elimination_plan(rows: Rows, components: Components, work_per_edge: float, largest: float = np.inf) -> Plan:
    """Eliminate the state with the fewest incoming times outgoing edges first (Markowitz's rule).

    Components with more than `largest` states are not tried.
    """
    size = rows.num_states
    capacity = len(rows.target) + int(min(_MOST_FILL, work_per_edge * len(rows.target) + _WORK_FOR_FREE))
    order = components.order.copy()
    later, users = np.empty((2, capacity), np.int32)
    later_start, user_start = np.zeros((2, size + 1), np.int32)
    planned = np.diff(components.start) <= largest
    _plan_components(
        rows.edge_start[rows.choice_start],
        rows.target,
        components.component,
        components.start,
        float(work_per_edge),
        (order, later_start, later, user_start, users, planned),
        (np.zeros((2 * size, 3), np.int64), np.empty(8 * capacity + 32 * size, np.int32), np.zeros(1, np.int64)),
        (np.empty(_BUCKETS, np.int32), np.empty((size, 3), np.int32)),
        np.zeros(size, np.int32),
        np.zeros(size, np.int64),
    )
    step = np.empty(size, np.int32)
    step[order] = np.arange(size, dtype=np.int32)
    user_steps = step[users[: user_start[-1]]]
    earlier_start = starts_of(np.bincount(user_steps, minlength=size))
    earlier = np.empty(len(user_steps), np.int32)
    _transpose(user_start, user_steps, earlier_start.copy(), earlier)
    return Plan(order, earlier_start, earlier, later_start, later[: later_start[-1]].copy(), planned)


# Growing lists in one pool: list 2s holds the successors of s, and list 2s + 1 its predecessors.
_Lists = tuple[Longs, Ints, Longs]
_FIRST, _LENGTH, _ROOM = range(3)

# States in doubly linked buckets of about equal cost. An eliminated state is in the bucket _GONE.
_Queue = tuple[Ints, Ints]
_BUCKET, _PREVIOUS, _NEXT = range(3)
_GONE = -1


@subroutine
def _append(lists: _Lists, which: int, item: int) -> None:
    heads, pool, used = lists
    length = heads[which, _LENGTH]
    if length == heads[which, _ROOM]:
        for offset in range(length):
            pool[used[0] + offset] = pool[heads[which, _FIRST] + offset]
        heads[which, _FIRST] = used[0]
        heads[which, _ROOM] = 2 * length + 4
        used[0] += 2 * length + 4
    pool[heads[which, _FIRST] + length] = item
    heads[which, _LENGTH] = length + 1


@subroutine
def _dequeue(queue: _Queue, state: int) -> None:
    first, links = queue
    previous, following = links[state, _PREVIOUS], links[state, _NEXT]
    if previous >= 0:
        links[previous, _NEXT] = following
    else:
        first[links[state, _BUCKET]] = following
    if following >= 0:
        links[following, _PREVIOUS] = previous
    links[state, _BUCKET] = _GONE


@subroutine
def _enqueue(queue: _Queue, state: int, cost: int) -> None:
    first, links = queue
    bucket = 0
    while cost >= _EXACT_COSTS:
        cost >>= 1
        bucket += _EXACT_COSTS // 2
    bucket = min(bucket + cost, _BUCKETS - 1)
    links[state, _BUCKET] = bucket
    links[state, _PREVIOUS] = -1
    links[state, _NEXT] = first[bucket]
    if first[bucket] >= 0:
        links[first[bucket], _PREVIOUS] = state
    first[bucket] = state


@subroutine
def _bypass(lists: _Lists, incoming: Ints, seen: Longs, stamp: int, user: int, pivot: int) -> int:
    """Replace the edge from `user` to `pivot` by edges to the pivot's successors. Returns the work done."""
    heads, pool, _ = lists
    first = heads[2 * user, _FIRST]
    kept = 0
    seen[user] = stamp
    for offset in range(heads[2 * user, _LENGTH]):
        successor = pool[first + offset]
        seen[successor] = stamp
        pool[first + kept] = successor
        kept += successor != pivot
    heads[2 * user, _LENGTH] = kept
    for offset in range(heads[2 * pivot, _LENGTH]):
        successor = pool[heads[2 * pivot, _FIRST] + offset]
        if seen[successor] != stamp:
            _append(lists, 2 * user, successor)
            _append(lists, 2 * successor + 1, user)
            incoming[successor] += 1
    return int(heads[2 * pivot, _LENGTH] + 1 + kept // 8)


@kernel
def _plan_components(
    first_edge: Ints,
    target: Ints,
    component: Ints,
    start: Ints,
    work_per_edge: float,
    plan: tuple[Ints, Ints, Ints, Ints, Ints, Mask],
    lists: _Lists,
    queue: _Queue,
    incoming: Ints,
    seen: Longs,
) -> None:
    order, later_start, later, user_start, users, planned = plan
    heads, pool, used = lists
    first_in_bucket, links = queue
    stamp = 0
    for bucket in range(_BUCKETS):
        first_in_bucket[bucket] = -1
    for current in range(len(planned)):
        begin, end = start[current], start[current + 1]
        if not planned[current]:
            for step in range(begin, end):
                later_start[step + 1], user_start[step + 1] = later_start[begin], user_start[begin]
            continue
        used[0] = 0
        budget = float(_WORK_FOR_FREE)
        entries = 0
        for step in range(begin, end):
            state = order[step]
            stamp += 1
            seen[state] = stamp
            budget += work_per_edge * (first_edge[state + 1] - first_edge[state])
            for edge in range(first_edge[state], first_edge[state + 1]):
                successor = target[edge]
                if component[successor] == current and seen[successor] != stamp:
                    seen[successor] = stamp
                    _append(lists, 2 * state, successor)
                    _append(lists, 2 * successor + 1, state)
                    incoming[successor] += 1
                    entries += 1
        for step in range(begin, end):
            _enqueue(queue, order[step], np.int64(incoming[order[step]]) * heads[2 * order[step], _LENGTH])

        for step in range(begin, end):
            bucket = 0
            while first_in_bucket[bucket] < 0:
                bucket += 1
            pivot = first_in_bucket[bucket]
            _dequeue(queue, pivot)
            order[step] = pivot
            later_start[step + 1], user_start[step + 1] = later_start[step], user_start[step]
            outgoing = heads[2 * pivot, _LENGTH]
            cost = np.int64(incoming[pivot]) * outgoing
            # Costs mostly rise, so a hopeless component shows long before its budget is spent.
            hopeless = cost * (end - step) > 3 * budget
            if hopeless or later_start[step] + user_start[step] + entries + cost > len(later):
                planned[current] = False
            if not planned[current]:
                continue
            for offset in range(heads[2 * pivot + 1, _LENGTH]):
                user = pool[heads[2 * pivot + 1, _FIRST] + offset]
                if links[user, _BUCKET] != _GONE:
                    stamp += 1
                    entries -= heads[2 * user, _LENGTH]
                    budget -= _bypass(lists, incoming, seen, stamp, user, pivot)
                    entries += heads[2 * user, _LENGTH]
                    users[user_start[step + 1]] = user
                    user_start[step + 1] += 1
                    _dequeue(queue, user)
                    _enqueue(queue, user, np.int64(incoming[user]) * heads[2 * user, _LENGTH])
            for offset in range(outgoing):
                successor = pool[heads[2 * pivot, _FIRST] + offset]
                later[later_start[step + 1]] = successor
                later_start[step + 1] += 1
                incoming[successor] -= 1
                entries -= 1
                _dequeue(queue, successor)
                _enqueue(queue, successor, np.int64(incoming[successor]) * heads[2 * successor, _LENGTH])
        if not planned[current]:
            for step in range(begin, end):
                later_start[step + 1], user_start[step + 1] = later_start[begin], user_start[begin]


@kernel
def _transpose(start: Ints, items: Ints, cursor: Ints, transposed: Ints) -> None:
    for owner in range(len(start) - 1):
        for item in items[start[owner] : start[owner + 1]]:
            transposed[cursor[item]] = owner
            cursor[item] += 1
