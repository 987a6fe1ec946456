"""Queries on interval models, reduced by the same steps as all others.

The interval from a to b travels as the function a + (b - a) * share. Sums of such functions are the sums of
their intervals, and equal functions are equal intervals, so every step that only adds and compares stays right.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from flint import fmpq

from parametric.algebra.piecewise import Signs
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import ZERO, FunctionTable, map_pairs
from parametric.errors import UnsupportedError
from parametric.graph.attraction import attract
from parametric.graph.graph import Graph
from parametric.language.properties import Direction, Probability, Query, ReachReward, Until
from parametric.language.syntax import Expression, Kind, RewardStructure
from parametric.reduction.interval_traps import at_most, close_traps, open_traps, tighten, traps
from parametric.reduction.plan import Request, step_rewards
from parametric.reduction.prepare import prepare
from parametric.reduction.problem import Decide, Problem, Reduction
from parametric.statespace.explore.depth import Depth
from parametric.statespace.source import Source
from parametric.statespace.sparse import Rewards, Rows, StateSpace
from parametric.support.arrays import Ints, Mask

LOWER_END, UPPER_END = [fmpq(0)], [fmpq(1)]


@dataclass(frozen=True, eq=False)
class IntervalProblem(Problem):
    """Each weight may be anything between its values at the two ends. At each step nature picks a distribution.

    With a time, the rows are those of a chain that jumps at rate 1.
    """

    nature_maximizes: bool = False


class VanishingEdgesError(UnsupportedError):
    """Graph analysis cannot settle the query, because of intervals that start at 0."""


class PreparedIntervals:
    """Like the result of `prepare`, for a model with intervals and without parameters."""

    def __init__(self, source: Source, query: Query, decide: Decide | None, all_states: bool) -> None:
        if getattr(query, "condition", None) is not None:
            raise UnsupportedError("conditional queries on interval models are not supported", query.position)
        self._source, self._query, self._decide = source, query, decide
        self._maximizes = query.nature is Direction.MAX
        self._aligned = not source.kind.has_choices or query.optimum is query.nature
        self._trap_free = False
        # Opening traps gives nature choices, which the scheduler's part of the reduction then takes.
        posed = replace(query, optimum=query.nature) if self._aligned else query
        self._prepared = prepare(self, posed, decide=decide, all_states=all_states, lump=False)

    @property
    def kind(self) -> Kind:
        return self._source.kind

    @property
    def functions(self) -> FunctionTable:
        return self._source.functions

    def explore(
        self,
        stop: Expression,
        rewards: Sequence[RewardStructure],
        costs: Sequence[RewardStructure],
        *,
        depth: Depth | None,
    ) -> StateSpace:
        """The source's states, with each interval as one function."""
        self.space = space = self._source.explore(stop, rewards, costs, depth=depth)
        if space.functions.parameters:
            raise UnsupportedError(
                f"an interval model cannot have parameters too; give {', '.join(space.functions.parameters)} "
                "a value among the constants"
            )
        rows, upper = tighten(space.functions, space.rows, space.rows.weight if space.upper is None else space.upper)
        if (rows.weight == ZERO).any():
            space, rows, upper = self._remove_traps(space, rows, upper)
        if costs and len(upper) != len(space.rows.target):
            raise UnsupportedError("cost bounds need intervals that all allow some probability", self._query.position)
        return _encode(space, rows, upper)

    def reduce(self, signs: Signs) -> Reduction:
        return self._checked(self._prepared.reduce(self._sign), self._trap_free)

    def qualitative(self, signs: Signs) -> Reduction:
        return self._checked(self._prepared.qualitative(self._sign), False)

    @staticmethod
    def _sign(function: int) -> int:
        return 1

    def _checked(self, reduction: Reduction, settled: bool) -> Reduction:
        functions = reduction.problem.functions
        vanishing = [index for index in reduction.assumed if not functions[index].evaluate(LOWER_END)]
        if not settled and not reduction.survives(vanishing):
            raise VanishingEdgesError(
                "intervals that start at 0 let nature change the graph in a way that is not supported for this "
                "query; bound the steps, or give the intervals positive lower ends",
                self._query.position,
            )
        return replace(reduction, problem=self._with_nature(reduction.problem), assumed={}, lift_policy=None)

    def _with_nature(self, problem: Problem) -> IntervalProblem:
        inner = problem.inner and replace(problem.inner, problem=self._with_nature(problem.inner.problem))
        return IntervalProblem(**vars(replace(problem, inner=inner)), nature_maximizes=self._maximizes)

    def _remove_traps(self, space: StateSpace, rows: Rows, upper: Ints) -> tuple[StateSpace, Rows, Ints]:
        """Without traps, nature's zeros change no value by a jump, and the graph of all edges decides."""
        holds = Request(self, self._query, self._decide, False, False, False).holds
        match self._query:
            case Probability(path=Until(windows=()) as path):
                undecided = holds(space, path.stay) & ~holds(space, path.goal)
                wants_to_stay = self._maximizes == path.negated
            case ReachReward(goal=goal):
                undecided, wants_to_stay = ~holds(space, goal), self._maximizes
            case _:
                return space, rows, upper
        # States that cannot get out whatever nature does are left to the graph analysis.
        leaving = attract(Graph(rows), ~undecided).states
        trap, staying = traps(space.functions, rows, upper, undecided & leaving)
        if isinstance(self._query, ReachReward) and not (self._aligned and wants_to_stay):
            self._trap_free = bool(leaving.all()) and self._costs_for_ever(space, staying)
        elif not staying.any():
            self._trap_free = True
        elif self._aligned:
            self._trap_free = True
            rows, upper, old = (
                close_traps(rows, upper, trap) if wants_to_stay else open_traps(rows, upper, trap, staying)
            )
            rewards = {
                structure: Rewards(earned.state, np.append(earned.choice, np.int32(ZERO))[old])
                for structure, earned in space.rewards.items()
            }
            space = replace(space, rewards=rewards, action=np.zeros_like(old))
        return space, rows, upper

    def _costs_for_ever(self, space: StateSpace, staying: Mask) -> bool:
        """Whether there is no trap, or both players minimise and each step in a trap has a price."""
        structure = cast(ReachReward, self._query).rewards
        price = np.broadcast_to(np.asarray(step_rewards(space, structure), np.int32), staying.shape)[staying]
        return not staying.any() or (self._aligned and not at_most(space.functions, price, 0 * price).any())


def _encode(space: StateSpace, rows: Rows, upper: Ints) -> StateSpace:
    """The new table starts with the constants of the old one, so that rewards keep their indices."""
    functions = FunctionTable(["share"])
    functions.is_rounded = space.functions.is_rounded
    numbers = [space.functions[index].evaluate([]) for index in range(len(space.functions))]
    for number in numbers:
        functions.constant(number)
    share = functions.ring.gen(0)

    def interval(low: int, high: int) -> int:
        return functions.intern(RationalFunction(numbers[low] + (numbers[high] - numbers[low]) * share))

    rows = replace(rows, weight=map_pairs(interval, rows.weight, upper))
    return replace(space, functions=functions, rows=rows, upper=None, constraints=())
