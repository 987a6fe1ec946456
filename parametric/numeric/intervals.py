"""Bounds for problems with intervals. The usual solvers do the work, on the distributions that nature picks."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import cast

import numpy as np

from parametric.algebra.numbers import ROUNDOFF, to_signed_float
from parametric.algebra.table import ONE, ZERO
from parametric.numeric.corners import choose_corners, take_steps
from parametric.numeric.enclosure import Points
from parametric.numeric.game import Game, Vertices
from parametric.numeric.hulls import Cases
from parametric.numeric.iteration import is_inductive
from parametric.numeric.lanes import aligned_zeros, as_lanes
from parametric.numeric.layout import Layout
from parametric.numeric.stage import Stage
from parametric.numeric.uniformisation import values_at_times
from parametric.reduction.intervals import LOWER_END, UPPER_END, IntervalProblem
from parametric.reduction.problem import Ratio, Steps, Time
from parametric.support.arrays import Floats, Ints, gather_segments, owners

_MOST_ROUNDS = 100
_ROUNDS_AT_FIRST_SLACK = 10
_FIRST_SLACK = 16.0
# A gain of this many rounding errors per step is about a ten-thousandth of the precision.
_GAIN_PER_PRECISION = 1e11
_NO_STATES = np.zeros(0, np.int32)


class _Game(Game):
    """One lane, in which nature rewrites the rows."""

    def __init__(self, layout: Layout, problem: IntervalProblem) -> None:
        super().__init__(layout, 1)
        functions, rows = problem.functions, layout.rows
        used, where = np.unique(rows.weight, return_inverse=True)
        lower, upper = (
            np.array([functions.constant(functions[index].evaluate(end)) for index in used.tolist()], np.int32)
            for end in (LOWER_END, UPPER_END)
        )
        committed = functions.segment_sums(rows.edge_start, lower[where])
        free = functions.combine(operator.sub, np.full_like(committed, ONE), committed)

        def floats(indices: Ints) -> Floats:
            distinct, place = np.unique(indices, return_inverse=True)
            return np.array([to_signed_float(functions[index].evaluate(LOWER_END)) for index in distinct.tolist()])[
                place
            ]

        self._edges = np.arange(len(rows.target)) + 2 * owners(rows.edge_start)
        self._width, self._free = floats(functions.combine(operator.sub, upper, lower))[where], floats(free)
        self._lower = floats(lower)[where]
        self._maximizes = problem.nature_maximizes

    def load(self, vertices: Vertices, cases: Ints, sign: float) -> None:
        """Nature starts in the middle of each row, where no edge is missing."""
        super().load(vertices, cases, sign)
        lower, width = self.entries[:, 0].copy(), self.radii[:, 0].copy()
        lower[self._edges], width[self._edges] = self._lower, self._width
        order = np.arange(len(self._edges), dtype=np.int32)
        self.intervals = lower, width, self._free, np.empty(len(order)), order
        self.direction = 1.0 if self._maximizes == (sign > 0) else -1.0
        choice = owners(self.layout.rows.edge_start)
        room = np.bincount(choice, self._width, len(self._free))
        self.entries[self._edges, 0] = self._lower + self._width * np.nan_to_num(self._free / room)[choice]

    def choose(self, slack: float) -> float:
        flat = self.values.ravel(), self.entries.ravel(), self.radii.ravel()
        return choose_corners(self.layout.graph, self.intervals, self.direction, slack, *flat)

    def let_nature_move(self) -> bool:
        return self.choose(0.0) > _FIRST_SLACK

    def step(
        self, source: Floats, result: Floats, steps: int, asked: Ints = _NO_STATES, trace: Floats | None = None
    ) -> None:
        arrays = as_lanes(source), as_lanes(result), as_lanes(aligned_zeros(0, 1) if trace is None else trace)
        flat = source.ravel(), result.ravel(), self.entries.ravel(), self.radii.ravel()
        fixed = self.layout.graph, self.numbers(), self.intervals, self.direction, self.maximize
        take_steps(*fixed, arrays, flat, asked, steps)


class _Jumps:
    """The rows of a game as a uniformised chain."""

    rate = 1.0

    def __init__(self, game: _Game) -> None:
        self._game = game
        rewards = game.entries[game.vertices.reward_entries()[: game.layout.rows.num_choices]]
        self.least_reward, self.most_reward = rewards.min(axis=0, initial=0), rewards.max(axis=0, initial=0)
        longest = int(np.diff(game.layout.rows.edge_start).max(initial=0))
        self.relative_error = np.full(1, np.inf)
        self.absolute_error = np.full(1, 8 * (longest + 8) ** 2 * ROUNDOFF)

    def step(self, source: Floats, result: Floats, steps: int, asked: Ints, trace: Floats, floor: Floats) -> None:
        # Extrapolation needs steps that commute with adding a constant, which a ceiling would spoil.
        ceiling, self._game.ceiling[0] = self._game.ceiling[0], np.inf
        self._game.step(source, result, steps, asked, trace)
        self._game.ceiling[0] = ceiling


class IntervalStage(Stage):
    """A problem with intervals."""

    problem: IntervalProblem

    def __init__(self, problem: IntervalProblem, times: Sequence[Fraction] | None) -> None:
        super().__init__(problem)
        self._times = times
        layout, count = self.layout, self.layout.rows.num_choices
        finals, final_pattern = np.unique(layout.final_pattern, return_inverse=True)
        start, entries = gather_segments(layout.patterns.start, np.append(layout.pattern, finals))
        patterns = replace(layout.patterns, start=start, entries=layout.patterns.entries[entries])
        patterns.entries[np.arange(len(layout.rows.target)) + 2 * owners(layout.rows.edge_start)] = ZERO
        own = np.arange(count, dtype=np.int32)
        self.layout = replace(
            layout, patterns=patterns, pattern=own, final_pattern=(final_pattern + count).astype(np.int32)
        )

    def vertices(self, cases: Cases) -> Vertices:
        return super().vertices(Points([(Fraction(0),)] * len(cases)))

    def new_game(self, width: int) -> Game:
        return _Game(self.layout, self.problem)

    def run(self, game: Game, precision: float, asked: Ints | None) -> Floats:
        game = cast(_Game, game)  # It comes from `new_game`.
        states = self.layout.components.order if asked is None else asked
        if isinstance(self.problem.horizon, Time):
            times = self._times or [self.problem.horizon.end]
            estimates, errors = values_at_times(game, _Jumps(game), times, states, precision, np.zeros(1))
            return (estimates + errors).reshape(-1, 1)
        if isinstance(self.problem.horizon, Steps | Ratio):
            return super().run(game, precision, asked)

        slack = _FIRST_SLACK
        for round_number in range(_MOST_ROUNDS):
            super().run(game, precision, _NO_STATES)
            gain = game.choose(0.0)
            is_last = gain <= max(slack, precision * _GAIN_PER_PRECISION) or round_number == _MOST_ROUNDS - 1
            if is_last and is_inductive(game, 0, len(game.values)):
                return game.values[states]
            slack *= 2 if round_number > _ROUNDS_AT_FIRST_SLACK else 1
            game.choose(slack)
        return np.full((len(states), 1), game.ceiling[0])
