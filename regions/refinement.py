"""Splitting boxes until enough of a region is decided. How a box is judged is none of its business."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from parametric.support.arrays import Floats, Longs, Mask
from regions.analysis import Judgement, Verdict
from regions.boxes import SCALE, Box, Boxes, Selection
from regions.driver import Budget, Stop

Judge = Callable[[Boxes], Judgement]

_LANES = 16
# The part of a split box that can be expected to be decided, give or take.
_YIELD = 0.5
# Boxes that are smaller by more than this wait until the largest have had their turn.
_SIZE_RATIO = 4
# How much less a side promises once it has been cut.
_DECAY = 4
# Refinement may be stuck if, after this many boxes, a step decides less than this part of those that it examines.
_PATIENCE = 1024
_POOR_YIELD = 1 / 16
_PROBED_POINTS = 64


@dataclass(frozen=True)
class Goal:
    """The share of the region to decide. It must also be reached with the listed axes on a logarithmic scale."""

    coverage: Fraction
    logarithmic: tuple[int, ...] = ()

    def side_shares(self, boxes: Boxes) -> Floats:
        """The part of each side of the region that each box takes, on those scales."""
        shares, axes = np.where(boxes.widths > 0, boxes.widths / SCALE, 1.0), list(self.logarithmic)
        (low, high), (start, end) = boxes.approximate(), Boxes.whole(boxes.region).approximate()
        shares[:, axes] = np.log(high[:, axes] / low[:, axes]) / np.log(end[:, axes] / start[:, axes])
        return shares


@dataclass(frozen=True, eq=False)
class Leaves:
    """Boxes with what is known about each, as in `Judgement`."""

    boxes: Boxes
    verdict: NDArray[np.int8]
    lower: Floats
    upper: Floats
    scores: Floats
    rising: Mask

    @staticmethod
    def unknown(boxes: Boxes) -> "Leaves":
        verdict, infinite = np.full(len(boxes), Verdict.UNKNOWN.code, np.int8), np.full(len(boxes), np.inf)
        return Leaves(
            boxes, verdict, -infinite, infinite, boxes.widths.astype(np.float64), np.ones(boxes.low.shape, np.bool_)
        )

    @staticmethod
    def join(parts: Sequence["Leaves"]) -> "Leaves":
        columns = zip(*(part._arrays for part in parts), strict=True)
        return Leaves(Boxes.join([part.boxes for part in parts]), *map(np.concatenate, columns))

    @property
    def _arrays(self) -> tuple[NDArray[np.int8], Floats, Floats, Floats, Mask]:
        return self.verdict, self.lower, self.upper, self.scores, self.rising

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, selection: Selection) -> "Leaves":
        return Leaves(self.boxes[selection], *(array[selection] for array in self._arrays))  # type: ignore[arg-type]

    def halved(self) -> "Leaves":
        """Each box cut across its most promising side. The halves inherit its bounds."""
        axes = np.argmax(self.scores * self.boxes.splittable, axis=1)
        halves = self[np.repeat(np.arange(len(self)), 2)]
        halves.scores[np.arange(len(halves)), np.repeat(axes, 2)] /= _DECAY
        return replace(halves, boxes=self.boxes.split(axes))

    def judged(self, judgement: Judgement) -> "Leaves":
        lower, upper = np.maximum(self.lower, judgement.lower), np.minimum(self.upper, judgement.upper)
        return Leaves(self.boxes, judgement.verdict, lower, upper, judgement.scores, judgement.rising)

    def can_split(self) -> Mask:
        return np.asarray(((self.scores > 0) & self.boxes.splittable).any(axis=1))


@dataclass(frozen=True, eq=False)
class Refinement:
    """A region cut into decided and undecided boxes. A step gives a new one, so an interrupt cannot tear it."""

    decided: tuple[Leaves, ...]
    undecided: Leaves
    coverage: Fraction = Fraction(0)
    checks: int = 0

    @staticmethod
    def start(region: Box) -> "Refinement":
        return Refinement((), Leaves.unknown(Boxes.whole(region)))

    def __len__(self) -> int:
        return sum(map(len, self.decided)) + len(self.undecided)

    def step(self, judge: Judge, goal: Goal, budget: Budget, batch_size: int) -> "Refinement | Stop":
        """Split and judge the largest undecided boxes, no more of them than the goal seems to need."""
        result = self._split(judge, goal, budget, batch_size)
        if isinstance(result, Stop) or not self._is_slow(result) or result._has_decidable_point(judge):
            return result
        return replace(result, undecided=replace(result.undecided, scores=np.zeros_like(result.undecided.scores)))

    def meets(self, goal: Goal) -> bool:
        excess = goal.side_shares(self.undecided.boxes).prod(axis=1).sum() if goal.logarithmic else 0
        return self.coverage >= goal.coverage and excess <= float(1 - goal.coverage)

    def _is_slow(self, later: "Refinement") -> bool:
        """Whether little was gained, asked once for each doubling of the work."""
        is_due = later.checks >= _PATIENCE and later.checks.bit_length() > self.checks.bit_length()
        return is_due and sum(map(len, later.decided[len(self.decided) :])) < _POOR_YIELD * (later.checks - self.checks)

    def _has_decidable_point(self, judge: Judge) -> bool:
        """Where not even random points get a verdict, as in a tie that only floats can see, no box ever will."""
        boxes, random = self.undecided.boxes[self.undecided.can_split()], np.random.default_rng(0)
        if not len(boxes):
            return False
        sizes = np.ldexp(1.0, boxes.depths().min() - boxes.depths())
        # Small boxes get their turn too: on a logarithmic axis they may be the large ones.
        boxes = boxes[random.choice(len(boxes), _PROBED_POINTS, p=(sizes / sizes.sum() + 1 / len(boxes)) / 2)]
        points = boxes.points(random.integers(boxes.low, boxes.high, endpoint=True))
        return bool((judge(points).verdict != Verdict.UNKNOWN.code).any())

    def _split(self, judge: Judge, goal: Goal, budget: Budget, batch_size: int) -> "Refinement | Stop":
        if self.meets(goal):
            return Stop.DONE
        undecided, depths = self.undecided, self.undecided.boxes.depths()
        sizes, missing = np.ldexp(1.0, -depths), goal.coverage - self.coverage
        if goal.logarithmic:
            shares = goal.side_shares(undecided.boxes)
            excess = shares.prod(axis=1).sum() - float(1 - goal.coverage)
            if missing <= 0 < excess:
                sizes, missing = shares.prod(axis=1), Fraction(excess)
                stretch = shares * SCALE / np.maximum(undecided.boxes.widths, 1)
                undecided = replace(undecided, scores=undecided.scores * stretch)
        if not self.checks:
            return self._with(judge, np.arange(len(undecided)), undecided)
        can_split, spare = undecided.can_split(), float(1 - goal.coverage)
        if sizes[~can_split].sum() > spare >= sizes[can_split].sum():
            return Stop.DEPTH  # The goal is out of reach, and is met for all that can be decided.
        candidates = np.flatnonzero(can_split & (depths < budget.depth))
        room = budget.boxes_for(len(undecided.boxes.region)) - len(self)
        if not len(candidates) or room < 1:
            return Stop.BOXES if len(candidates) else Stop.DEPTH
        candidates = candidates[np.argsort(-sizes[candidates], kind="stable")]
        candidates = candidates[sizes[candidates] * _SIZE_RATIO >= sizes[candidates[0]]]
        needed = int(np.searchsorted(np.cumsum(_YIELD * sizes[candidates]), float(missing))) + 1
        chosen = candidates[: int(min(-(-needed // _LANES) * _LANES, batch_size // 2, room))]
        halves = undecided[chosen].halved()
        # A sweep costs the same for one box as for a full set of lanes.
        while 2 * len(halves) <= min(_LANES, room) and halves.can_split().all():
            if halves.boxes.depths().max() >= budget.depth:
                break
            halves = halves.halved()
        return self._with(judge, chosen, halves)

    def _with(self, judge: Judge, replaced: Longs, leaves: Leaves) -> "Refinement":
        leaves = leaves.judged(judge(leaves.boxes))
        is_open, kept = leaves.verdict == Verdict.UNKNOWN.code, np.ones(len(self.undecided), np.bool_)
        kept[replaced] = False
        decided, undecided = leaves[~is_open], Leaves.join([self.undecided[kept], leaves[is_open]])
        coverage = self.coverage + decided.boxes.share()
        return Refinement((*self.decided, decided), undecided, coverage, self.checks + len(leaves))

    def leaves(self) -> Leaves:
        return Leaves.join([*self.decided, self.undecided])
