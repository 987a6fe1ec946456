"""The policy of a counterexample, which need only say what to do in its own states."""

from dataclasses import replace

import numpy as np

from parametric.checking.states import ByState
from parametric.counterexample.evidence import Evidence
from parametric.counterexample.reachability_bound import ReachabilityBound
from parametric.statespace.sparse import StateSpace
from parametric.support.arrays import Ints, indices_of


class PartialPolicy(ByState[str]):
    """`policy(s=0)` names the action taken there; a command without one is named as in "sender:12", by its line."""

    def __init__(self, space: StateSpace, states: Ints, actions: list[str]) -> None:
        place = np.full(space.rows.num_states, -1, np.int32)
        place[states] = np.arange(len(states))
        super().__init__(replace(space, values=space.values.regroup(place, len(states), states[:0])))
        self._actions = actions

    def __len__(self) -> int:
        return len(self._actions)

    def _entry(self, state: int) -> str:
        return self._actions[state]


def policy_of(claim: ReachabilityBound, evidence: Evidence) -> PartialPolicy | dict[int, PartialPolicy] | None:
    actions, step = evidence.actions, evidence.step
    if actions is None:
        return None
    space, deciding = claim.model.explore(claim.stop), indices_of(~evidence.goal)

    def among(nodes: Ints) -> PartialPolicy:
        return PartialPolicy(space, evidence.state[nodes], [actions[node] for node in nodes.tolist()])

    if step is None:
        return among(deciding)
    layers = np.split(deciding, np.flatnonzero(np.diff(step[deciding])) + 1)
    return {step.item(layer[0]): among(layer) for layer in layers if len(layer)}
