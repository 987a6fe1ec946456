"""State spaces that are given whole."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from parametric.errors import Error, UnsupportedError
from parametric.language.syntax import FALSE, Expression, RewardStructure
from parametric.statespace.derived import restrict
from parametric.statespace.explore.depth import Depth
from parametric.statespace.sparse import Constraint, Rewards, StateSpace
from parametric.support.arrays import owners

# A structure's rewards (by edge too, if the flag is set), and the constraints under which they are defined.
FindRewards = Callable[[RewardStructure, bool], tuple[Rewards, Sequence[Constraint]]]


class ExplicitStates:
    """States keep their numbers: stopping at some leaves the ones behind them in place, out of reach."""

    def __init__(self, space: StateSpace, find_rewards: FindRewards | None = None) -> None:
        self._space = space
        self._find_rewards = find_rewards

    def explore(
        self,
        stop: Expression,
        rewards: Sequence[RewardStructure],
        costs: Sequence[RewardStructure],
        origins: bool,
        depth: Depth | None,
    ) -> StateSpace:
        space = self._space
        if origins and space.origins is None:
            raise UnsupportedError("this model is given state by state, so it has no commands")
        chosen, constraints = {}, dict.fromkeys(space.constraints)
        for structure in (*rewards, *costs):
            chosen[structure], needed = self._rewards(structure, structure in costs)
            constraints |= dict.fromkeys(needed)
        space = replace(space, rewards=chosen, constraints=tuple(constraints))
        if stop == FALSE:
            return space
        return restrict(space, None, ~space.values.satisfying(stop)[owners(space.rows.choice_start)])[0]

    def explored(self) -> StateSpace:
        return self._space

    def _rewards(self, structure: RewardStructure, by_edge: bool) -> tuple[Rewards, Sequence[Constraint]]:
        rewards = self._space.rewards.get(structure)
        if rewards is not None and (rewards.edge is not None or not by_edge):
            return rewards, ()
        if self._find_rewards is not None:
            return self._find_rewards(structure, by_edge)
        if rewards is not None and not rewards.choice.any() and not any(item.branch for item in structure.items):
            return replace(rewards, edge=np.zeros(len(self._space.rows.target), np.int32)), ()
        what = "the rewards" if rewards is None else "the rewards of single transitions in"
        raise Error(f'this model was derived from another without {what} "{structure.name}"')
