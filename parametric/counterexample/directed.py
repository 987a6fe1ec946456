"""Directed search for the runs of a CTMC that most probably reach the goal in time.

A run is a sequence of states, whatever the delays. On the uniformised chain, each run so far has a distribution of
the number of steps that it took. A run can be dropped only for one that is at least as probable within every number
of steps, so a state keeps every run that no other beats in this way.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from parametric.algebra.numbers import to_float
from parametric.counterexample.frontier import Frontier
from parametric.counterexample.violation import too_close
from parametric.statespace.explore.machine import enlarged
from parametric.support.arrays import Floats, Ints
from parametric.support.kernels import kernel
from parametric.support.progress import Progress

Run = tuple[int, ...]
Heuristic = Callable[[dict[str, int | bool]], float]

_FEWEST_STEPS = 32  # Uniformised steps before the deadline, on average. Few are cheap, and faster states raise it.
_MOST_STEPS = 4096  # Each run stores a number for each step, so faster states are estimated coarsely.
_MOST_NUMBERS = 2**26  # 512 MB of floats, which a laptop can spare.
_TIE = 1 - 1e-12  # Runs that differ by rounding alone count as equal, so that one can be dropped.
_WIDENING = 10  # Each search starts afresh. At this factor the narrower ones cost little beside the last.


@dataclass(frozen=True)
class Options:
    heuristic: Heuristic | None
    greedy: bool
    max_paths: int
    max_states: int


class Runs(NamedTuple):
    runs: list[Run]
    lower: list[float]
    upper: list[float]
    complete: bool  # Whether they provably refute the claim.
    limit: str | None  # What ended the search early, if anything did.
    exhaustive: bool  # Whether no run that was passed over can be more probable, if the heuristic is optimistic.

    @property
    def mass(self) -> Fraction:
        return sum(map(Fraction, self.lower), Fraction(0))


class _TooSlow(Exception):
    """A state is left faster than the rate of uniformisation."""


class _Search:
    """Finds the `width` most probable runs."""

    def __init__(self, frontier: Frontier, options: Options, estimate: Callable[[int], float], steps: float) -> None:
        self._frontier, self._options, self._estimate = frontier, options, estimate
        self._time, self.steps = to_float(frontier.claim.horizon or Fraction(0)), steps
        self._span = int(steps + 8 * math.sqrt(steps)) + 20
        self._poisson = np.zeros(0)
        # For each run that was extended: its last state, the run before, the previous run with the same last state,
        # its number of jumps, and the probability of having left its last state within that many steps, one more, ...
        self._state, self._earlier = [-1], [-1]
        self._rival, self._jumps = np.zeros((2, 64), np.int32)
        self._within = np.ones(64 * self._span)
        self.limit: str | None = None
        self.exhaustive = not options.greedy

    def runs(self, initial: list[int], width: int) -> Iterator[tuple[Run, float]]:
        """Each with its estimated probability."""
        frontier, ties, latest = self._frontier, count(0, -1), dict[int, int]()
        queue = [(-math.inf, next(ties), state, 0, 1.0, 1.0) for state in initial[::-1]]
        heapq.heapify(queue)
        with Progress("Searching", unit="runs") as progress:
            while queue and not self._is_spent():
                _, _, state, earlier, jump, timely = heapq.heappop(queue)
                if frontier.goal[state]:
                    yield self._spelt_out(earlier, state), timely
                    continue
                run = len(self._state)
                if not frontier.moving[state] or self._time <= 0:
                    continue
                if (timely := self._extend(earlier, state, jump, latest.get(state, 0), width)) < 0:
                    continue
                latest[state] = run
                for target, jump in frontier.jumps(state).probabilities.items():
                    if frontier.goal[target] or frontier.moving[target]:
                        frontier.want(target)
                        promise = self._estimate(target) * (1 if self._options.greedy else timely * jump)
                        heapq.heappush(queue, (-promise, next(ties), target, run, jump, timely * jump))
                progress.update(run)

    def _is_spent(self) -> bool:
        if len(self._state) > self._options.max_states:
            self.limit = f"max_states={self._options.max_states:,}"
        elif len(self._state) * self._span > _MOST_NUMBERS:
            self.limit = f"{_MOST_NUMBERS * 8 // 2**20} MB for the search"
        return self.limit is not None

    def _extend(self, earlier: int, state: int, jump: float, rival: int, width: int) -> float:
        """Record a run and give the probability that it leaves `state` in time; -1 if enough others beat it."""
        needed = self._frontier.jumps(state).rate * self._time
        if needed > self.steps:
            if self.steps < _MOST_STEPS:
                self.steps = min(2 * needed, _MOST_STEPS)
                raise _TooSlow
            self.exhaustive = False
        run = len(self._state)
        if run == len(self._rival):
            self._rival, self._jumps = (enlarged(array, run, 2 * run) for array in (self._rival, self._jumps))
            self._within = enlarged(self._within, run * self._span, 2 * run * self._span)
        self._rival[run], self._jumps[run] = rival, self._jumps[earlier] + 1
        if self._jumps[run] + self._span > len(self._poisson):
            numbers = np.arange(2 * (self._jumps.item(run) + self._span))
            self._poisson = np.exp(numbers * math.log(self.steps) - self.steps - gammaln(numbers + 1))
        leaving = min(needed / self.steps, 1.0)
        arrays = self._within, self._rival, self._jumps, self._poisson
        timely = _delay(*arrays, self._span, earlier, run, jump, leaving, width, self._options.greedy)
        if timely >= 0:
            self._state.append(state)
            self._earlier.append(earlier)
        return timely

    def _spelt_out(self, run: int, last: int) -> Run:
        states = [last]
        while run:
            states.append(self._state[run])
            run = self._earlier[run]
        return tuple(states[::-1])


@kernel
def _delay(
    within: Floats,
    rivals: Ints,
    jumps: Ints,
    poisson: Floats,
    span: int,
    earlier: int,
    run: int,
    jump: float,
    leaving: float,
    width: int,
    first_come: bool,
) -> float:
    left = timely = 0.0
    for waits in range(span):
        left = left * (1 - leaving) + within[earlier * span + waits] * jump * leaving
        within[run * span + waits] = left
        timely += left * poisson[jumps[run] + waits]
    rival, beaten = rivals[run], 0
    while rival > 0:
        ahead, waits = jumps[run] - jumps[rival], span - 1
        while ahead >= 0 and waits >= 0:
            if within[rival * span + min(waits + ahead, span - 1)] < within[run * span + waits] * _TIE:
                break
            waits -= 1
        beaten += first_come or waits < 0
        if beaten == width:
            return -1.0
        rival = rivals[rival]
    return timely


class DirectedSearch:
    def __init__(self, frontier: Frontier, options: Options) -> None:
        self._frontier, self._options, self._claim = frontier, options, frontier.claim
        self._steps: float = _FEWEST_STEPS
        self._estimate = cache(self._promise)
        self.violated = True  # Whether that is proved, by the runs or otherwise.

    def _promise(self, state: int) -> float:
        if self._frontier.goal[state]:
            return math.inf if self._options.greedy else 1.0
        return self._options.heuristic(self._frontier.describe(state)) if self._options.heuristic else 1.0

    def find(self) -> Runs:
        """Runs by which the claim fails, or the best that the limits allow."""
        initial, width = self._frontier.initial.tolist(), 1
        found = self._best(initial, width)
        if found.complete:
            return found
        worst = self._violating_state()
        self.violated = worst is not None
        start = worst if worst is not None else found.runs[0][0] if found.runs else initial[0]
        if len(initial) > 1:
            found = self._best([start], width)
        while not found.complete and not found.limit and len(found.runs) == width:
            if width == self._options.max_paths:
                return found._replace(limit=f"max_paths={width:,}")
            width = min(width * _WIDENING, self._options.max_paths)
            wider = self._best([start], width)
            found = found._replace(limit=wider.limit) if wider.limit and wider.mass < found.mass else wider
        return found

    def _best(self, initial: list[int], width: int) -> Runs:
        while True:
            search, runs, mass = _Search(self._frontier, self._options, self._estimate, self._steps), [], 0.0
            try:
                for run, timely in search.runs(initial, width):
                    runs.append(run)
                    mass += timely
                    if len(runs) == width:
                        break
                    if self._claim.refuted_by(mass) and self._proved(runs, search).complete:
                        break
                return self._proved(runs, search)
            except _TooSlow:
                self._steps = search.steps

    def _proved(self, runs: list[Run], search: _Search) -> Runs:
        if not runs:
            return Runs([], [], [], self._claim.refuted_by(0), search.limit, search.exhaustive)
        proof = self._frontier.prove_runs(runs)
        alone = bool(proof.refutes.any())
        order = np.argsort(-proof.lower, kind="stable")
        lower, upper = proof.lower[order].tolist(), proof.upper[order].tolist()
        complete = alone or self._claim.refuted_by(sum(map(Fraction, lower)))
        return Runs([runs[place] for place in order], lower, upper, complete, search.limit, search.exhaustive)

    def _violating_state(self) -> int | None:
        """Explore until the claim is proved or refuted. None if that takes too many states."""
        frontier = self._frontier
        while True:
            proof = frontier.prove(hopeful=False)
            if proof.refutes.any():
                return int(frontier.initial[np.argmax(proof.lower)])
            is_whole = not frontier.unexpanded().any()
            proof = proof if is_whole else frontier.prove(hopeful=True)
            if not proof.refutes.any() and not proof.is_open:
                raise self._claim.holds(float(proof.upper.max()))
            if is_whole:
                raise too_close(self._claim)
            if frontier.num_states >= self._options.max_states:
                return None
            frontier.grow(min(4 * frontier.num_states, self._options.max_states))
