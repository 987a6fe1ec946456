"""The policy of a counterexample, which need only say what to do in its own states."""

import numpy as np

from parametric.checking.states import ByState, Pairs
from parametric.counterexample.evidence import Evidence
from parametric.support.arrays import Ints, indices_of


class PartialPolicy(ByState[str]):
    """`policy(s=0)` names the action taken there; a command without one is named as in "sender:12", by its line."""

    def __init__(self, pairs: Pairs, actions: list[str]) -> None:
        self._pairs, self._actions = pairs, actions

    def _entry(self, state: int) -> str:
        return self._actions[state]


def policy_of(evidence: Evidence) -> PartialPolicy | dict[int, PartialPolicy] | None:
    actions, step, pairs = evidence.actions, evidence.step, evidence.pairs
    if actions is None or pairs is None:
        return None
    deciding = indices_of(~evidence.goal)

    def among(nodes: Ints) -> PartialPolicy:
        return PartialPolicy(pairs.among(evidence.state[nodes]), [actions[node] for node in nodes.tolist()])

    if step is None:
        return among(deciding)
    layers = np.split(deciding, np.flatnonzero(np.diff(step[deciding])) + 1)
    return {step.item(layer[0]): among(layer) for layer in layers if len(layer)}
