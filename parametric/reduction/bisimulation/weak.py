"""Weak bisimulation of chains, which does not count the steps that stay inside a block.

A state is silent if all its edges stay in its block. The others must agree on where they go given that they leave
(in a CTMC, on the rates of leaving). States that earn a reward must agree on their whole rows.
"""

from dataclasses import replace

import numpy as np

from parametric.algebra.table import ZERO
from parametric.reduction.bisimulation.partition_refinement import ATTEMPTS, fingerprints
from parametric.reduction.bisimulation.signatures import merge_equal
from parametric.reduction.system import System, drop_edges, embed
from parametric.support.arrays import Ints, Longs, Mask, dense
from parametric.support.kernels import HASH_MULTIPLIER, as_long, kernel
from parametric.support.sorting import sort_together

_SEARCH_WORK_PER_EDGE = 200  # Keeps the search for silent cycles linear. Without it the quotient is only finer.
_WORK_PER_CALL = 1_000_000  # The kernel returns in a fraction of a second, so that Ctrl-C is seen.
_BLOCKS, _STALE, _SEARCH_CREDIT = range(3)
_LOW = 2**31 - 1


def weak_partition(system: System) -> Ints:
    """A block for each state. The system has been swept, so that a path that never changes its label is absorbed.

    Equal labels must imply equal rewards.
    """
    whole = system.graph.states_with(system.reward != ZERO) & (not system.rates)
    for attempt in range(ATTEMPTS):
        block = _propose(system, whole, attempt)
        if _is_stable(system, whole, block):
            return block
    return np.arange(system.rows.num_states, dtype=np.int32)


def _propose(system: System, whole: Mask, attempt: int) -> Ints:
    graph, rows, size = system.graph, system.rows, system.rows.num_states
    block = dense(system.final)
    population = np.bincount(block, minlength=size).astype(np.int32)
    counters = np.array([block.max() + 1, size, _SEARCH_WORK_PER_EDGE * len(rows.target) + 10**8], np.int64)
    prints, high, low = fingerprints(system.functions, rows.weight, attempt)
    incoming_start, incoming = graph.incoming
    inputs = (rows.edge_start[rows.choice_start], rows.target, rows.weight, incoming_start, graph.edge_state[incoming])
    marks = (np.zeros(size, np.bool_), np.zeros(size, np.bool_), np.zeros(size, np.bool_))
    scratch = (np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int64), counters)
    stale, primes = np.arange(size, dtype=np.int32), np.array([high, low])
    arguments = (*inputs, prints, primes, whole, system.rates, block, population, stale, *marks, *scratch)
    while counters[_STALE]:
        _split(*arguments)
    return dense(block)


def _is_stable(system: System, whole: Mask, block: Ints) -> bool:
    """The exact test of what the fingerprints proposed."""
    graph, size = system.graph, len(block)
    inert = (block[system.rows.target] == block[graph.edge_state]) & ~whole[graph.edge_state]
    leaves = graph.states_with(graph.choices_with(~inert))
    leaving = drop_edges(system, inert)
    rows = leaving.rows if system.rates else embed(replace(leaving, rates=True, reward=0 * system.reward)).rows
    states = np.arange(size + 1, dtype=np.int32)
    arrays = (rows, system.reward, block, ~leaves, states[:-1], states)
    signature = merge_equal(system.functions, *arrays, rates=system.rates, partition=block).block
    compared = leaves | graph.absorbing | system.rates
    return len(np.unique(signature[compared])) == int(block.max()) + 1


@kernel
def _split(
    start: Ints,
    target: Ints,
    weight: Ints,
    incoming_start: Ints,
    sources: Ints,
    prints: Longs,
    primes: Longs,
    whole: Mask,
    rates: bool,
    block: Ints,
    population: Ints,
    stale: Ints,
    silent: Mask,
    taken: Mask,
    queued: Mask,
    leaving: Ints,
    moved: Ints,
    signature: Longs,
    counters: Longs,
) -> None:
    """In each round, stale states of equal signature move to a new block, with the silent ones bound for them.

    Searches for such silent states share a credit. Once it is spent they look one step ahead, so that the time
    stays near linear and the partition may be finer than it could be.
    """
    work = 0
    while counters[_STALE] > 0 and work < _WORK_PER_CALL:
        count = 0
        for state in stale[: counters[_STALE]]:
            queued[state], silent[state] = False, not rates and start[state] < start[state + 1]
            key = np.int64(block[state])
            for lane in range(2):
                prime, mass, total = primes[lane], 0, 0
                for edge in range(start[state], start[state + 1]):
                    if whole[state] or block[target[edge]] != block[state]:
                        silent[state] = False
                        colour = (block[target[edge]] + 1 + (lane << 40)) * HASH_MULTIPLIER
                        colour = (colour ^ colour >> 31) * HASH_MULTIPLIER >> 32 & _LOW
                        residue = prints[weight[edge]] >> 32 * (1 - lane) & _LOW
                        mass, total = (mass + residue) % prime, (total + residue * colour) % prime
                exponent = 0 if rates or mass < 2 else prime - 2  # Fermat's inverse.
                while exponent > 0:
                    total = total * mass % prime if exponent & 1 else total
                    mass, exponent = mass * mass % prime, exponent >> 1
                key = (key ^ key >> 29) * HASH_MULTIPLIER + total
            work += 1 + start[state + 1] - start[state]
            if not silent[state]:
                leaving[count], signature[count] = state, key
                count += 1

        sort_together(signature, leaving, as_long(0), count)
        index = end = 0
        while index < count:
            first, key, home = end, signature[index], block[leaving[index]]
            while index < count and signature[index] == key and block[leaving[index]] == home:
                moved[end], taken[leaving[index]] = leaving[index], True
                index, end = index + 1, end + 1
            cursor = first
            while cursor < end:
                for source in sources[incoming_start[moved[cursor]] : incoming_start[moved[cursor] + 1]]:
                    if taken[source] or not silent[source] or block[source] != home:
                        continue
                    searched, found, bound = end, end + 1, True
                    moved[end], taken[source] = source, True
                    while bound and searched < found:
                        for successor in target[start[moved[searched]] : start[moved[searched] + 1]]:
                            counters[_SEARCH_CREDIT] -= 1
                            if not taken[successor]:
                                bound = bound and silent[successor] and block[successor] == home
                                bound = bound and counters[_SEARCH_CREDIT] > 0
                                if bound:
                                    moved[found], taken[successor] = successor, True
                                    found += 1
                        searched += 1
                    for member in moved[end:found]:
                        taken[member] = bound
                    end = found if bound else end
                cursor += 1
            splits = end - first < population[home]
            for member in moved[first:end]:
                taken[member], block[member] = False, counters[_BLOCKS] if splits else home
            if splits:
                population[home] -= end - first
                population[counters[_BLOCKS]] = end - first
                counters[_BLOCKS] += 1
            else:
                end = first

        counters[_STALE] = 0
        for member in moved[:end]:
            for edge in range(incoming_start[member] - 1, incoming_start[member + 1]):
                state = member if edge < incoming_start[member] else sources[edge]
                if not queued[state]:
                    queued[state], stale[counters[_STALE]] = True, state
                    counters[_STALE] += 1
