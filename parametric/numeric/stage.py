"""Picks the method for each part of one problem: a sweep, elimination, or iteration."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import islice, pairwise

import numpy as np

from parametric.graph.ordering import elimination_plan
from parametric.numeric.average import accept_bias, iterate_average, solve_averages
from parametric.numeric.game import WORK_PER_CALL, Game, Vertices
from parametric.numeric.hulls import Cases
from parametric.numeric.iteration import SWEEPS_PER_STEP, iterate_total
from parametric.numeric.lanes import aligned_zeros, as_lanes
from parametric.numeric.layout import Layout, lay_out
from parametric.numeric.newton import find_bias, find_total
from parametric.numeric.strategy import CHOICE, NOTES, solve_components
from parametric.numeric.uniformisation import Uniformised, values_at_times
from parametric.reduction.problem import Problem, Ratio, Steps, Time
from parametric.support.arrays import Floats, Ints
from parametric.support.calls import check_cancelled
from parametric.support.progress import Progress

# Elimination may cost this many sweeps at first, and then as many as iteration turns out to need.
_FIRST_ALLOWANCE = 25
_FIRST_RETRY_SWEEPS = 400
_TYPICAL_JUMPS = 500
# A slack this fine drowns in rounding, and only elimination is sure to do better.
_FINEST_ITERATED = 1e-11
_STIFF_ALLOWANCE = 1600
_TRIAL_STEPS = 8


class _Schedule:
    """An elimination plan, and the runs of components that are either all planned or a single unplanned one."""

    def __init__(self, layout: Layout, allowance: float, largest: float = np.inf) -> None:
        plan = elimination_plan(layout.rows, layout.components, allowance, largest)
        self.allowance = allowance
        self.planned = plan.planned
        self.steps = plan.order, plan.earlier_start, plan.earlier, plan.later_start, plan.later
        rows = layout.rows
        work = rows.edge_start[rows.choice_start[layout.components.start]] // (WORK_PER_CALL // 100)
        unplanned = np.flatnonzero(~plan.planned)
        cuts = np.concatenate([[0, len(plan.planned)], unplanned, unplanned + 1, np.flatnonzero(np.diff(work))])
        self.runs = list(pairwise(np.unique(cuts).tolist()))


class Stage:
    """One problem of a chain of inner problems."""

    _large_component = np.inf  # Those with more states get no elimination plan at first.

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.layout = lay_out(problem, self._large_component)
        cyclic = not isinstance(problem.horizon, Steps | Time) and self.layout.cyclic.any()
        self._schedule = _Schedule(self.layout, _FIRST_ALLOWANCE, self._large_component) if cyclic else None

    @property
    def iterates(self) -> bool:
        """Whether the start values and the precision have any effect."""
        return self._schedule is not None and not self._schedule.planned.all()

    @property
    def iterated_states(self) -> int:
        sizes = np.diff(self.layout.components.start)
        return 0 if self._schedule is None else int(sizes[~self._schedule.planned].max(initial=0))

    @property
    def work(self) -> int:
        """A rough count of the edge visits in one run."""
        sweeps = 1 if self._schedule is None else 200 if self.iterates else 20
        return len(self.layout.rows.target) * (self.problem.steps or sweeps)

    def vertices(self, cases: Cases) -> Vertices:
        return Vertices(self.layout, cases.hulls(self.layout.patterns))

    def new_game(self, width: int) -> Game:
        return Game(self.layout, width)

    def run(self, game: Game, precision: float, asked: Ints | None) -> Floats:
        """Upper bounds for the loaded game at the asked states of the layout, or at all."""
        schedule = self._schedule
        if isinstance(self.problem.horizon, Steps):
            self._take_steps(game, self.problem.steps)
        elif schedule is None:
            game.sweep(game.numbers(), 0, len(game.values), 1)
        else:
            for first, last in schedule.runs:
                if schedule.planned[first]:
                    self._eliminate(game, schedule, first, last, precision)
                else:
                    self._iterate(game, first, precision)
        return game.values if asked is None else game.values[asked]

    def policy(self, game: Game) -> Ints:
        """The scheduler's greedy choices in the first lane of a game that has been run, in the problem's numbering."""
        layout = self.layout
        choosing = np.diff(layout.rows.choice_start) > 0
        policy = np.full(len(choosing), -1, np.int32)
        if not isinstance(self.problem.horizon, Steps | Time):
            if not isinstance(self.problem.horizon, Ratio):
                game.improve(0, len(choosing), fresh=True)
            policy[choosing] = layout.old_choice[game.notes[CHOICE::NOTES, 0][choosing].astype(np.int32)]
        return policy[layout.place]

    def _take_steps(self, game: Game, steps: int) -> None:
        # States without choices must have their value in both arrays.
        source, result = game.values, aligned_zeros(*game.values.shape)
        result[:] = source
        batch = max(1, WORK_PER_CALL // (len(self.layout.rows.target) + 1))
        with Progress("Steps", steps, "steps") as progress:
            for done in range(0, steps, batch):
                check_cancelled()
                times = min(batch, steps - done)
                game.step(source, result, times)
                if times % 2:
                    source, result = result, source
                if done + times < steps and np.array_equal(source, result):
                    break
                progress.update(done)
        game.values[:] = source

    def _eliminate(self, game: Game, schedule: _Schedule, first: int, last: int, precision: float) -> None:
        check_cancelled()
        start = self.layout.components.start[first : last + 1]
        factors = aligned_zeros(len(schedule.steps[-1]), game.width)
        if isinstance(self.problem.horizon, Ratio):
            solve_averages(game, schedule.steps, factors, start, precision)
            return
        components = start, self.layout.cyclic[first:last]
        workspace = as_lanes(game.values), as_lanes(game.notes), as_lanes(game.status), as_lanes(factors)
        solve_components(self.layout.graph, game.numbers(), game.maximize, schedule.steps, components, *workspace)

    def _iterate(self, game: Game, component: int, precision: float) -> None:
        begin, end = self.layout.components.start[component : component + 2].tolist()
        method = iterate_average if isinstance(self.problem.horizon, Ratio) else iterate_total
        steps: Iterator[bool] = method(game, begin, end, precision)
        retry_at = _FIRST_RETRY_SWEEPS
        with Progress("Iterating", unit="sweeps") as progress:
            for step, stalled in enumerate(steps):
                progress.update(step * SWEEPS_PER_STEP)
                if stalled or step * SWEEPS_PER_STEP >= retry_at:
                    schedule = self._allow(retry_at)
                    retry_at *= 4
                    if schedule.planned[component]:
                        self._eliminate(game, schedule, component, component + 1, precision)
                        return

    def _allow(self, allowance: float) -> _Schedule:
        schedule = self._schedule
        if schedule is None or schedule.allowance < allowance:
            schedule = self._schedule = _Schedule(self.layout, allowance)
        return schedule


class PointStage(Stage):
    """For a single point, where an elimination plan would serve only once, and linear solvers need no lanes."""

    _large_component = 5000

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._slow_components: set[int] = set()

    def _iterate(self, game: Game, component: int, precision: float) -> None:
        begin, end = self.layout.components.start[component : component + 2].tolist()
        if self._settles_quickly(game, component, begin, end, precision):
            return
        if precision >= _FINEST_ITERATED and self._prove_candidate(game, begin, end, precision):
            return
        if (schedule := self._allow(_STIFF_ALLOWANCE)).planned[component]:
            self._eliminate(game, schedule, component, component + 1, precision)
        elif precision >= _FINEST_ITERATED or not self._prove_candidate(game, begin, end, precision):
            super()._iterate(game, component, precision)

    def _settles_quickly(self, game: Game, component: int, begin: int, end: int, precision: float) -> bool:
        """Where they suffice, a few sweeps are cheaper than the many linear solves of policy iteration."""
        if self.problem.is_chain or isinstance(self.problem.horizon, Ratio) or component in self._slow_components:
            return False
        start = game.values[begin:end].copy()
        steps = list(islice(iterate_total(game, begin, end, precision), _TRIAL_STEPS))
        if len(steps) < _TRIAL_STEPS and not any(steps):
            return True
        game.values[begin:end] = start
        self._slow_components.add(component)
        return False

    def _prove_candidate(self, game: Game, begin: int, end: int, precision: float) -> bool:
        if game.broken.any():
            return False
        if not isinstance(self.problem.horizon, Ratio):
            return find_total(game, begin, end, precision)
        return find_bias(game, begin, end, precision) and accept_bias(game, begin, end, precision)


class TimedStage(Stage):
    """A problem with a time. Its bounds come by time, and then by state."""

    def __init__(self, problem: Problem, times: Sequence[Fraction]) -> None:
        super().__init__(problem)
        self._times = times

    @property
    def work(self) -> int:
        return len(self.layout.rows.target) * _TYPICAL_JUMPS

    def run(self, game: Game, precision: float, asked: Ints | None) -> Floats:
        # With one vertex for each row the players have no say, and one run bounds both sides.
        two_sided = self.problem.inner is None and game.vertices.are_points
        reward_error = game.reward_error() if two_sided else np.zeros(game.width)
        states = self.layout.components.order if asked is None else asked
        estimates, errors = values_at_times(
            game, Uniformised(game, max(self._times)), self._times, states, precision, reward_error
        )
        game.opposite = (errors - estimates).reshape(-1, game.width) if two_sided else None
        return (errors + estimates).reshape(-1, game.width)
