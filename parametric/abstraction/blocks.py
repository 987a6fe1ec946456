"""The interval model of a partition of the states."""

from collections.abc import Mapping

import numpy as np

from parametric.abstraction.concrete import Concrete
from parametric.algebra.bounds import Truth
from parametric.algebra.table import ZERO
from parametric.language.syntax import Kind, RewardStructure
from parametric.statespace.explore.layout import Layout
from parametric.statespace.explore.values import PackedValues
from parametric.statespace.sparse import Rewards, Rows, StateSpace
from parametric.support.arrays import Ints, Longs, Mask, distinct, gather_segments, owners, starts_of


class Blocks:
    """The k-th choice of a block covers the k-th choice of each member, or its last if it has fewer.

    So whatever a member can do the block can do, and each choice of the block is open to each member.
    """

    def __init__(self, concrete: Concrete, block: Ints) -> None:
        self.concrete, self.block = concrete, block
        self.sizes = np.bincount(block)
        old = concrete.graph.rows
        counts, most = np.diff(old.choice_start), np.zeros(len(self.sizes), np.int32)
        np.maximum.at(most, block, counts)
        choice_start = starts_of(most)
        # A cover is a pair of a state and a choice of its block.
        cover_start, self._covering = gather_segments(choice_start, block)
        state = owners(cover_start)
        rank = self._covering - choice_start[block[state]]
        self._covered = old.choice_start[state] + np.minimum(rank, counts[state] - 1)

        edge_start, edges = gather_segments(old.edge_start, self._covered)
        count = len(self.sizes)
        order, starts, keys = _grouped(owners(edge_start).astype(np.int64) * count + block[old.target[edges]])
        sums = concrete.numbers.segment_sums(starts, old.weight[edges[order]])
        order, starts, keys = _grouped(self._covering[keys // count].astype(np.int64) * count + keys % count)
        lower, self.upper = self._extremes(sums[order], starts)
        lower[np.diff(starts) < self.sizes[owners(choice_start)[keys // count]]] = ZERO
        self.rows = Rows(choice_start, starts_of(np.bincount(keys // count)), (keys % count).astype(np.int32), lower)
        self.initial = np.unique(block[concrete.space.initial])

    def truth(self, holds: Mask) -> Truth:
        holding = np.bincount(self.block[holds], minlength=len(self.sizes))
        return Truth(holding == self.sizes, holding == 0)

    def reward_range(self, earned: Ints) -> tuple[Ints, Ints]:
        """From a reward for each choice of the model, the least and the greatest for each choice of a block."""
        order, starts, _ = _grouped(self._covering.astype(np.int64))
        return self._extremes(earned[self._covered[order]], starts)

    def labelled(self, labels: Mapping[str, Mask], rewards: Mapping[RewardStructure, Rewards]) -> StateSpace:
        """The interval model with two-valued labels."""
        numbers, count = self.concrete.numbers, len(self.sizes)
        kind = Kind.MDP if self.concrete.model.kind.has_choices else Kind.DTMC
        masks = {name: holds.copy for name, holds in labels.items()}
        values = PackedValues(numbers, Layout(), np.zeros((count, 1), np.int64), masks, count)
        action = np.zeros(self.rows.num_choices, np.int32)
        return StateSpace(kind, numbers, self.rows, self.initial, values, rewards, (), action, ("",), self.upper)

    def _extremes(self, indices: Ints, starts: Ints) -> tuple[Ints, Ints]:
        ascending = np.array(sorted(distinct(indices), key=self.concrete.exact.__getitem__), np.int32)
        rank = np.zeros(len(self.concrete.numbers), np.int32)
        rank[ascending] = np.arange(len(ascending))
        least, greatest = (extreme.reduceat(rank[indices], starts[:-1]) for extreme in (np.minimum, np.maximum))
        return ascending[least], ascending[greatest]


def _grouped(keys: Longs) -> tuple[Longs, Ints, Longs]:
    """The order that sorts the keys, where each run of equal ones starts, and the key of each run."""
    order = np.argsort(keys, kind="stable")
    run_keys, counts = np.unique(keys[order], return_counts=True)
    return order, starts_of(counts), run_keys
