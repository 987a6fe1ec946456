"""State spaces cut out of other state spaces."""

from dataclasses import dataclass, replace

import numpy as np

from parametric.algebra.table import ONE, ZERO
from parametric.errors import Error
from parametric.statespace.explore.values import packed
from parametric.statespace.sparse import Origins, Rewards, Rows, StateSpace, StateValues
from parametric.support.arrays import Ints, Mask, gather_segments, indices_of, owners, starts_of


@dataclass(frozen=True, eq=False)
class Selection:
    """The old number of each new state, choice and edge; -1 for a sink and for an added self-loop."""

    state: Ints
    choice: Ints
    edge: Ints

    def rewards(self, rewards: Rewards) -> Rewards:
        edge = None if rewards.edge is None else _pick(rewards.edge, self.edge, ZERO)
        return Rewards(_pick(rewards.state, self.state, ZERO), _pick(rewards.choice, self.choice, ZERO), edge)

    def of(self, space: StateSpace, rows: Rows, initial: Ints, values: StateValues | None = None) -> StateSpace:
        """The space of these new rows. Without `values`, each state is a copy of its old one."""
        return replace(
            space,
            rows=rows,
            initial=initial,
            values=values or packed(space.values).copies(self.state, initial),
            rewards={structure: self.rewards(rewards) for structure, rewards in space.rewards.items()},
            action=_pick(space.action, self.choice, 0),
            upper=None if space.upper is None else _pick(space.upper, self.edge, ONE),
            frontier=0,
            origins=space.origins and _origins(space.origins, self.edge),
        )


def restrict(space: StateSpace, states: Mask | None, choices: Mask | None) -> tuple[StateSpace, Selection]:
    """Keep some states and choices, in order. Edges that leave go to a last, new state, if there are any.

    That sink, and a state that keeps no choice, get a self-loop.
    """
    rows, source = space.rows, owners(space.rows.choice_start)
    kept = np.ones(rows.num_choices, np.bool_) if choices is None else choices
    state = np.arange(rows.num_states, dtype=np.int32)
    if states is not None:
        kept, state = kept & states[source], state[states]
    number = np.full(rows.num_states, -1, np.int32)
    number[state] = np.arange(len(state))
    initial = number[space.initial][number[space.initial] >= 0]
    if not len(initial):
        raise Error("the selected states include no initial state")

    old_choices = indices_of(kept)
    kept_start, old_edges = gather_segments(rows.edge_start, old_choices)
    targets = number[rows.target[old_edges]]
    if (targets < 0).any():
        targets[targets < 0] = len(state)
        state = np.append(state, np.int32(-1))
    counts = np.bincount(number[source[old_choices]], minlength=len(state))
    choice_start = starts_of(np.maximum(counts, 1))
    looping = np.flatnonzero(counts == 0)
    places = starts_of(counts)[looping]
    choice, edge = np.insert(old_choices, places, -1), np.insert(old_edges, kept_start[places], -1)
    edge_start = starts_of(_pick(np.diff(rows.edge_start), choice, 1))
    target = np.insert(targets, kept_start[places], looping)

    selection = Selection(state, choice, edge)
    values = space.values if states is None else space.values.regroup(number, len(state), initial)
    rows = Rows(choice_start, edge_start, target, _pick(rows.weight, edge, ONE))
    return selection.of(space, rows, initial, values), selection


def _origins(origins: Origins, edge: Ints) -> Origins:
    empty = len(origins.start) - 1
    return replace(origins, edge=_pick(origins.edge, edge, empty), start=np.append(origins.start, origins.start[-1]))


def _pick(values: Ints, places: Ints, otherwise: int) -> Ints:
    picked = values[places]
    picked[places < 0] = otherwise
    return picked
