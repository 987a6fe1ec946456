"""Memoryless policies of MDPs."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from parametric.algebra.rational import RationalFunction
from parametric.checking.states import ByState, Valuation
from parametric.elimination.exact import solve_exactly
from parametric.errors import UnsupportedError
from parametric.evaluation.at_points import decide_at
from parametric.language.properties import Query
from parametric.numeric.methods import bounds_at
from parametric.reduction.prepare import prepare
from parametric.reduction.problem import Steps
from parametric.statespace.model import Model
from parametric.statespace.points import require_valid, signs_at
from parametric.support.arrays import Ints, mask_of
from parametric.support.showing import show


class Policy(ByState[str]):
    """One choice for each state. `policy(s=0)` is the name of its action, which is "" for a command without one."""

    def __init__(self, model: Model, choices: Ints) -> None:
        """`choices` index the rows of `model.explore()`; -1 means that any choice will do."""
        super().__init__(model.explore())
        self.model = model
        self.choices = np.where(choices < 0, self._space.rows.choice_start[:-1], choices)

    def _entry(self, state: int) -> str:
        return self._space.action_names[int(self._space.action[self.choices[state]])]

    def successors(
        self, state: Valuation | None = None, /, **variables: int | bool
    ) -> list[tuple[RationalFunction, dict[str, int | bool]]]:
        """Where the choice in a state leads, and how likely. It tells apart choices that have the same name."""
        rows, choice = self._space.rows, self.choices[self.index({**(state or {}), **variables})]
        edges = range(rows.edge_start[choice], rows.edge_start[choice + 1])
        return [
            (self._space.functions[rows.weight[edge]], self._space.values.describe(rows.target[edge])) for edge in edges
        ]

    def apply(self) -> Model:
        """The Markov chain that the policy induces, with the model's parameters, labels and rewards."""
        return self.model.restrict(choices=mask_of(self.choices, self.model.num_choices))

    def plot(self, ax: Any = None) -> Any:
        """Draw the model with the chosen actions marked, and return the matplotlib Axes."""
        return show("parametric.display.results.plot_policy", self, ax)


def optimal_policy(model: Model, query: Query, point: Sequence[Fraction], precision: float | None) -> Policy:
    """A policy that is optimal from every state: exactly if `precision` is None, and otherwise to within it."""
    prepared = prepare(model, query, decide=decide_at(model, point), all_states=True, lump=False, policy=True)
    require_valid(prepared.space, point)
    reduction = prepared.reduce(signs_at(model.functions, point))
    if reduction.lift_policy is None:
        raise UnsupportedError(
            "optimal play for this property needs memory, such as the steps or costs so far, and a policy here has "
            "one choice for each state; add a counter to the model and put the bound into the goal",
            query.position,
        )
    states = np.arange(reduction.problem.rows.num_states, dtype=np.int32)
    choices = bounds_at(reduction.problem, [point], states, precision or 1e-6, policy=True).policy
    if precision is None or choices is None or isinstance(reduction.problem.horizon, Steps):
        choices = solve_exactly(reduction.problem, point, choices).policy
    return Policy(model, reduction.lift_policy(choices))
