"""Partition refinement on fingerprints: a proposal for the coarsest strong bisimulation.

A function's fingerprint is its value at a random point modulo two primes, so that equal sums have equal
fingerprints. Only states with a successor that changed its block are looked at again, and the largest part of a
split block keeps its number, so each state moves at most log n times.
"""

import random

import numpy as np
from flint import fmpq, fmpz

from parametric.algebra.table import FunctionTable
from parametric.graph.graph import sorted_by
from parametric.reduction.system import System
from parametric.support.arrays import Ints, Longs, dense, distinct
from parametric.support.kernels import HASH_MULTIPLIER, as_long, kernel, subroutine
from parametric.support.progress import Progress

ATTEMPTS = 4  # Fingerprints collide rarely, and each attempt draws new ones.

_WORTHWHILE_SHARE = 0.9  # With more blocks than this share of the states, solving gets hardly quicker.
_WORK_PER_EDGE = 40  # Lumping is optional, so it may cost only as much as some dozens of sweeps of a solver.
_WORK_PER_CALL = 5_000_000  # The kernel returns in a fraction of a second, so that Ctrl-C is seen.
_BLOCKS, _HEAD, _TAIL, _WORK = range(4)
_LOW = 2**31 - 1


def refine(system: System, attempt: int, thorough: bool) -> Ints | None:
    """A block for each state, or None if it was not worth going on."""
    graph, rows, size = system.graph, system.rows, system.rows.num_states
    block = dense(system.final)
    count = int(block.max()) + 1
    start, members = sorted_by(block, count)
    place = np.empty_like(members)
    place[members] = np.arange(size, dtype=np.int32)
    # A block is members[first:last], and those before `clean` need a new signature.
    first, last, clean, queue = (np.empty(size + 1, np.int32) for _ in range(4))
    first[:count], last[:count], clean[:count], queue[:count] = start[:-1], start[1:], start[1:], np.arange(count)
    counters = np.array([count, 0, count, 0], np.int64)
    capacity = 2 << max(size, int(np.diff(rows.choice_start).max())).bit_length()
    incoming_start, incoming = graph.incoming
    inputs = (rows.choice_start, rows.edge_start, rows.target, rows.weight, system.reward, incoming_start)
    sources, prints = graph.edge_state[incoming], fingerprints(system.functions, rows.weight, attempt)
    slots = (np.empty(capacity, np.int64), np.empty(size, np.int64), np.empty(capacity, np.int32))
    part_of, part_end, moved = np.empty((3, size + 1), np.int32)
    blocks = (block, members, place, first, last, clean, queue)
    most = size if thorough else int(_WORTHWHILE_SHARE * size)
    most_work = np.inf if thorough else _WORK_PER_EDGE * len(rows.target) + 10**6
    with Progress("Reducing", unit="blocks") as progress:
        while counters[_HEAD] < counters[_TAIL]:
            _refine(*inputs, sources, *prints, *blocks, *slots, part_of, part_end, moved, counters, most)
            if counters[_BLOCKS] > most or counters[_WORK] > most_work:
                return None
            progress.update(int(counters[_BLOCKS]))
    return block


def fingerprints(functions: FunctionTable, used: Ints, attempt: int) -> tuple[Longs, int, int]:
    """For each used function its two residues, in the halves of a word; then the two primes."""
    generator, prints = random.Random(attempt), np.zeros(len(functions), np.int64)
    listed = distinct(used)
    while True:
        high, low = _prime(generator), _prime(generator)
        point = [fmpq(generator.getrandbits(60)) for _ in functions.parameters]
        try:
            for index in listed:
                if functions.is_piecewise(index):
                    value = fmpq(generator.getrandbits(60))
                else:
                    value = functions.value(index) or functions[index].evaluate(point)
                residue = int(value.p % (high * low)) * pow(int(value.q % (high * low)), -1, high * low)
                prints[index] = residue % high << 32 | residue % low
        except (ZeroDivisionError, ValueError):
            continue
        return prints, high, low


def _prime(generator: random.Random) -> int:
    candidate = generator.randrange(2**30, 2**31 - 2**10) | 1
    while not fmpz(candidate).is_prime():
        candidate += 2
    return candidate


@subroutine
def _mix(word: int) -> int:
    word = (word ^ (word >> 31)) * HASH_MULTIPLIER + 1
    word = (word ^ (word >> 29)) * HASH_MULTIPLIER
    return int(word ^ (word >> 32 & _LOW))


@subroutine
def _cleared(keys: Longs, count: int) -> int:
    """Make room for `count` keys, and return the mask for their slots."""
    size = 2
    while size < 2 * count:
        size *= 2
    for slot in range(size):
        keys[slot] = 0
    return size - 1


@subroutine
def _slot(keys: Longs, mask: int, key: int) -> int:
    slot = key >> 8 & mask
    while keys[slot] != 0 and keys[slot] != key:
        slot = (slot + 1) & mask
    return slot


@subroutine
def _signature(
    table: tuple[Ints, Ints, Ints, Ints, Ints], prints: tuple[Longs, int, int], block: Ints, keys: Longs, state: int
) -> int:
    """A hash, never 0, of the set of a state's choices. It is linear in the weights that lead to each block."""
    (choice_start, edge_start, target, weight, reward), (residues, high_prime, low_prime) = table, prints
    mask, total = _cleared(keys, choice_start[state + 1] - choice_start[state]), 0
    for choice in range(choice_start[state], choice_start[state + 1]):
        high = low = 0
        for edge in range(edge_start[choice], edge_start[choice + 1]):
            colour = _mix(as_long(block[target[edge]]))
            high += (residues[weight[edge]] >> 32) * (colour >> 32 & _LOW)
            low += (residues[weight[edge]] & _LOW) * (colour & _LOW)
            high -= (high >> 62) * (high_prime << 31)
            low -= (low >> 62) * (low_prime << 31)
        key = _mix(_mix(high % high_prime << 32 | low % low_prime) + reward[choice]) | 1
        slot = _slot(keys, mask, key)
        total += key - keys[slot]  # A repeated choice counts once.
        keys[slot] = key
    return _mix(total) | 1


@subroutine
def _count_parts(signature: Longs, count: int, keys: Longs, slot_part: Ints, part_of: Ints, sizes: Ints) -> int:
    """Number the distinct signatures, and count how often each occurs."""
    mask, parts = _cleared(keys, count), 0
    for index in range(count):
        slot = _slot(keys, mask, signature[index])
        if keys[slot] == 0:
            keys[slot], slot_part[slot], sizes[parts] = signature[index], parts, 0
            parts += 1
        part_of[index] = slot_part[slot]
        sizes[slot_part[slot]] += 1
    return parts


@kernel
def _refine(
    choice_start: Ints,
    edge_start: Ints,
    target: Ints,
    weight: Ints,
    reward: Ints,
    incoming_start: Ints,
    sources: Ints,
    prints: Longs,
    high_prime: int,
    low_prime: int,
    block: Ints,
    members: Ints,
    place: Ints,
    first: Ints,
    last: Ints,
    clean: Ints,
    queue: Ints,
    keys: Longs,
    signature: Longs,
    slot_part: Ints,
    part_of: Ints,
    part_end: Ints,
    moved: Ints,
    counters: Longs,
    most: int,
) -> None:
    table = (choice_start, edge_start, target, weight, reward)
    pause = counters[_WORK] + _WORK_PER_CALL
    while counters[_HEAD] < counters[_TAIL] and counters[_WORK] < pause and counters[_BLOCKS] <= most:
        current = queue[counters[_HEAD] % len(queue)]
        counters[_HEAD] += 1
        begin, end = first[current], last[current]
        stale = clean[current] - begin
        clean[current] = begin

        for index in range(stale):
            state = moved[index] = members[begin + index]
            signature[index] = _signature(table, (prints, high_prime, low_prime), block, keys, as_long(state))
            counters[_WORK] += edge_start[choice_start[state + 1]] - edge_start[choice_start[state]]

        # Group the stale members by signature. They all differ from the clean ones, which form the last part.
        parts = _count_parts(signature, stale, keys, slot_part, part_of, part_end)
        part_end[parts] = end - begin - stale
        largest, largest_size, position = 0, 0, as_long(begin)
        for part in range(parts + 1):
            size = part_end[part]
            if size > largest_size:
                largest, largest_size = part, size
            part_end[part] = position
            position += size
        part_end[parts] = end
        for index in range(stale):
            position = part_end[part_of[index]]
            members[position], place[moved[index]] = moved[index], position
            part_end[part_of[index]] += 1

        moved_count = 0
        for part in range(parts + 1):
            if part == largest:
                first[current], clean[current], last[current] = begin, begin, part_end[part]
            elif begin < part_end[part]:
                number = counters[_BLOCKS]
                counters[_BLOCKS] += 1
                first[number], clean[number], last[number] = begin, begin, part_end[part]
                for index in range(begin, part_end[part]):
                    block[members[index]], moved[moved_count] = number, members[index]
                    moved_count += 1
            begin = part_end[part]

        for index in range(moved_count):
            for edge in range(incoming_start[moved[index]], incoming_start[moved[index] + 1]):
                source = sources[edge]
                home = block[source]
                boundary = clean[home]
                if place[source] >= boundary and last[home] - first[home] > 1:
                    if boundary == first[home]:
                        queue[counters[_TAIL] % len(queue)] = home
                        counters[_TAIL] += 1
                    other = members[boundary]
                    members[place[source]], place[other] = other, place[source]
                    members[boundary], place[source] = source, boundary
                    clean[home] += 1
            counters[_WORK] += 1 + incoming_start[moved[index] + 1] - incoming_start[moved[index]]
