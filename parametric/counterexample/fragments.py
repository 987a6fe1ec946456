"""A small critical subsystem: the best path, then the best fragments that leave it and return, then pruning."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial

import numpy as np

from parametric.algebra.numbers import to_float
from parametric.counterexample.flow import Equations, best_paths, by_best_path, depths, whole_paths
from parametric.counterexample.search_graph import SearchGraph, build_search_graph
from parametric.counterexample.violation import Violation
from parametric.support.arrays import Floats, Ints, Mask, indices_of, mask_of
from parametric.support.progress import Progress

_DOUBT = 1e-7  # An estimate this near the threshold, relatively, leaves the decision to the sound solver.
_TINY = 1e-280  # Below this, an estimate may have lost terms to underflow.
_GROWTH = 0.2  # A round adds this share of nodes, so that the number of rounds is logarithmic.
_POOL = 3  # Fragments are sought among this many times the nodes that whole paths need, to keep solves small.
_SMALL_POOL = 5000  # Solves on so few nodes are quick, so a smaller pool would only lose fragments.
_PRUNING_ROUNDS = 8  # Each costs several solves, and pruning only makes a valid answer smaller.
_SINGLE_TRIALS = 24  # Failed attempts to drop one state. Each costs a solve.
_POLICY_ROUNDS = 6  # Each repeats the whole search, and the subsystem is valid after any.
_RESOLUTION = 1000  # A thousandth of the size is not worth a solve.
_MOST_UNROLLED = 2_000_000  # Nodes. Beyond this, a chain is searched without its deadline, to save memory.


def find_subsystem(violation: Violation, initial: int) -> Mask:
    """States of the model among which the claim provably fails."""
    states = _search_among(violation, initial, None)
    # Within a subsystem another policy may be best, and may need fewer of its states.
    for _ in range(_POLICY_ROUNDS if violation.space.kind.has_choices else 0):
        states, before = _search_among(violation, initial, violation.edges_within(states)), states
        if np.array_equal(states, before):
            break
    return states


def _search_among(violation: Violation, initial: int, edges: Mask | None) -> Mask:
    claim, size = violation.claim, violation.space.rows.num_states
    unroll = violation.space.kind.has_choices or size * (claim.steps or 0) <= _MOST_UNROLLED
    chain = build_search_graph(violation, initial, edges, unroll=unroll).under_policy(claim)
    refutes = partial(violation.refutes_within, initial)
    if claim.refuted_by(0):
        return mask_of(np.array([initial], np.int32), size)
    # Where the chain ignores a deadline, an estimate on it can only rule a subsystem out.
    exact_chain = claim.horizon is None or chain.step is not None
    threshold = to_float(claim.threshold)
    for doubt in _DOUBT, np.inf:
        low = threshold * (1 - doubt) - _TINY if doubt < np.inf else -np.inf
        high = threshold * (1 + doubt) + _TINY if doubt < np.inf and exact_chain else np.inf
        if refutes(states := _Search(chain, size, low, high, refutes).run()):
            return states
    return mask_of(chain.state, size)


class _Search:
    """A set of states is critical if its estimate is above `high`, or at least `low` and `refutes` agrees."""

    def __init__(
        self, chain: SearchGraph, states: int, low: float, high: float, refutes: Callable[[Mask], bool]
    ) -> None:
        self._states, self._low, self._high, self._refutes = states, low, high, refutes
        self._use(chain)

    def _use(self, chain: SearchGraph) -> None:
        self._chain = chain
        self._reach, self._visits = Equations(chain.moves), Equations(chain.moves.T.tocsr())
        self._goal = chain.goal.astype(float)
        self._start = (np.arange(chain.size) == chain.root).astype(float)

    def run(self) -> Mask:
        order = by_best_path(self._chain.moves, self._chain.root, self._chain.goal)
        needed = _SMALL_POOL // _POOL
        while needed * _POOL < len(order) and not self._is_critical(self._of(order[:needed])):
            needed *= 2
        if needed * _POOL < len(order):
            self._use(self._chain.among(self._of(order[: needed * _POOL])[self._chain.state]).trimmed())
        return self._pruned(self._grown())

    def _of(self, nodes: Ints) -> Mask:
        return mask_of(self._chain.state[nodes], self._states)

    def _is_critical(self, states: Mask) -> bool:
        estimate = self._reach.solve(self._goal, states[self._chain.state])[self._chain.root]
        return bool(estimate > self._high or (estimate >= self._low and self._refutes(states)))

    def _grown(self) -> Mask:
        states = np.zeros(self._states, np.bool_)
        with Progress("Adding fragments", unit="states") as progress:
            while len(added := self._fragments(states[self._chain.state])):
                if self._is_critical(larger := states | self._of(added)):
                    return self._just_enough(states, added)
                states = larger
                progress.update(int(np.count_nonzero(states)))
        return mask_of(self._chain.state, self._states)

    def _just_enough(self, states: Mask, added: Ints) -> Mask:
        counts = [*range(0, len(added), _stride(states)), len(added)]
        place = bisect_left(counts[:-1], True, key=lambda count: self._is_critical(states | self._of(added[:count])))
        return states | self._of(added[: counts[place]])

    def _fragments(self, inside: Mask) -> Ints:
        """The nodes of the fragments that add the most probability for each new node, best first."""
        moves, outside = self._chain.moves, indices_of(~inside)
        entering = self._start + self._visits.matrix @ self._visits.solve(self._start, inside)
        returning = self._goal + moves @ self._reach.solve(self._goal, inside)
        forward, backward = best_paths(moves[outside][:, outside], entering[outside], returning[outside])
        cost = forward.cost + backward.cost + np.log(depths(forward.parent) + depths(backward.parent) + 1)
        order = np.argsort(cost, kind="stable")[: np.count_nonzero(np.isfinite(cost))]
        most = 1 + int(_GROWTH * (len(inside) - len(outside)))
        return outside[whole_paths(order, forward, backward, most)]

    def _flow(self, states: Mask) -> Floats:
        """For each state, about how much of the probability passes through it."""
        inside = states[self._chain.state]
        flow = self._visits.solve(self._start, inside) * self._reach.solve(self._goal, inside)
        flow[self._chain.root] = np.inf
        return np.bincount(self._chain.state, flow, self._states).astype(float)

    def _pruned(self, states: Mask) -> Mask:
        trials = _SINGLE_TRIALS if _stride(states) == 1 else 0
        for _ in range(_PRUNING_ROUNDS):
            flow, members = self._flow(states), indices_of(states)
            order = members[np.argsort(flow[members], kind="stable")][:-1]
            before, count = len(members), self._removable(states, order)
            states = states & ~mask_of(order[:count], self._states)
            for place in range(count + 1, min(count + 1 + trials, len(order))):
                trials -= 1
                if self._is_critical(smaller := states & ~mask_of(order[place : place + 1], self._states)):
                    states, trials = smaller, trials + 1
            if np.count_nonzero(states) == before:
                break
        return states

    def _removable(self, states: Mask, order: Ints) -> int:
        """How many of the listed states can go, from the first on."""

        counts = range(0, len(order) + 1, _stride(states))

        def too_many(count: int) -> bool:
            return not self._is_critical(states & ~mask_of(order[:count], self._states))

        most = 1
        while most < len(counts) and not too_many(counts[most]):
            most *= 2
        return counts[bisect_left(counts, True, most // 2 + 1, min(most, len(counts)), key=too_many) - 1]


def _stride(states: Mask) -> int:
    """How many states are tried together. In a large set, a single one is not worth a solve."""
    return 1 + int(np.count_nonzero(states)) // _RESOLUTION
