"""The linear equations of a chain, and the order in which to solve them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from parametric.algebra.table import ZERO, FunctionTable
from parametric.graph.components import components_of
from parametric.reduction.problem import Problem, Ratio
from parametric.support.arrays import Ints, gather_segments, owners, starts_of
from parametric.support.kernels import kernel

StateList = Sequence[int] | Ints


@dataclass(frozen=True, eq=False)
class Chain:
    """x[s] = reward[s] + sum(weight[e] * x[target[e]] for e in s), and likewise for `duration` if it is given.

    The weights of a state sum to 1, or it has none. Every state reaches one that has none.
    """

    functions: FunctionTable
    start: Ints
    target: Ints
    weight: Ints
    reward: Ints
    duration: Ints | None = None

    @property
    def num_states(self) -> int:
        return len(self.reward)


def first_choices(problem: Problem) -> Ints:
    """The policy that takes each state's first choice, and -1 where there is none."""
    starts = problem.rows.choice_start
    return np.where(starts[1:] > starts[:-1], starts[:-1], np.int32(-1))


def induced_chain(problem: Problem, policy: Ints) -> Chain:
    """The equations under one choice for each state. Steps and inner problems are left to the caller."""
    rows, moving = problem.rows, np.flatnonzero(policy >= 0)
    chosen = policy[moving]
    offsets, edges = gather_segments(rows.edge_start, chosen)
    lengths = np.zeros(rows.num_states, np.int32)
    lengths[moving] = np.diff(offsets)
    reward = problem.final.copy()
    reward[moving] = problem.reward[chosen]
    duration = problem.durations[policy] if isinstance(problem.horizon, Ratio) else None
    return Chain(problem.functions, starts_of(lengths), rows.target[edges], rows.weight[edges], reward, duration)


def cut_open(chain: Chain, references: Ints) -> Chain:
    """Absorb on entering one of these states, so that their values are those of one return."""
    size = chain.num_states
    renamed = np.arange(size, dtype=np.int32)
    renamed[references] = size
    zero = np.int32(ZERO)
    duration = None if chain.duration is None else np.append(chain.duration, zero)
    start = np.append(chain.start, chain.start[-1])
    return Chain(chain.functions, start, renamed[chain.target], chain.weight, np.append(chain.reward, zero), duration)


class Schedule(NamedTuple):
    """The states that matter, by component, each after those that it leads to and as late as it can be."""

    order: Ints
    start: Ints  # CSR offsets of the components in `order`.
    last_use: Ints  # For each state, the last position in `order` that leads to it: len(order) if it is wanted.

    @property
    def is_acyclic(self) -> bool:
        """Self-loops aside."""
        return len(self.start) == len(self.order) + 1


def schedule(chain: Chain, wanted: StateList) -> Schedule:
    """Going by distance from the wanted states keeps few values alive at a time."""
    component, members, offsets = components_of(chain.start, chain.target)
    depth = np.full(len(offsets) - 1, -1, np.int32)
    depth[component[wanted]] = 0
    _longest_distances(chain.start, chain.target, component, members, depth)
    reached = np.flatnonzero(depth >= 0)
    start, places = gather_segments(offsets, reached[np.argsort(-depth[reached], kind="stable")])
    order = members[places]
    edge_start, edges = gather_segments(chain.start, order)
    last_use = np.full(chain.num_states, -1, np.int32)
    np.maximum.at(last_use, chain.target[edges], owners(edge_start))
    last_use[wanted] = len(order)
    return Schedule(order, start, last_use)


@kernel
def _longest_distances(start: Ints, target: Ints, component: Ints, members: Ints, depth: Ints) -> None:
    for place in range(len(members) - 1, -1, -1):
        state = members[place]
        own = component[state]
        if depth[own] >= 0:
            for edge in range(start[state], start[state + 1]):
                other = component[target[edge]]
                if other != own and depth[other] <= depth[own]:
                    depth[other] = depth[own] + 1
