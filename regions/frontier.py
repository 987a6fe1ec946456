"""The open boxes of a search, and the one step by which every call refines them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from parametric.support.arrays import Floats, Mask
from parametric.support.calls import check_cancelled
from parametric.support.workers import LANES
from regions.boxes import Boxes, Selection
from regions.results import Budget, Stop


@dataclass(frozen=True, eq=False)
class Frontier:
    """Boxes and what is known about each. The fields that a subclass adds are its payload: arrays by box."""

    boxes: Boxes
    scores: Floats  # By box and side, how much splitting would help; 0 if not at all.

    decay: ClassVar[int] = 2  # How much less a side promises once it is cut: by default, as its width does.

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        names = vars(parts[0]).keys() - {"boxes"}
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(Boxes.join([part.boxes for part in parts]), **arrays)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, selection: Selection) -> Self:
        return type(self)(**{name: field[selection] for name, field in vars(self).items()})

    def can_split(self) -> Mask:
        return np.asarray(((self.scores > 0) & self.boxes.splittable).any(axis=1))

    def halved(self) -> Self:
        """Each box cut across its most promising side. The halves inherit its payload."""
        axes = np.argmax(self.scores * self.boxes.splittable, axis=1)
        halves = self[np.repeat(np.arange(len(self)), 2)]
        halves.scores[np.arange(len(halves)), np.repeat(axes, 2)] /= self.decay
        return replace(halves, boxes=self.boxes.split(axes))


Open = TypeVar("Open", bound=Frontier)


class Task(ABC, Generic[Open]):
    """What one kind of call does with boxes. `checks` counts those that were examined."""

    def __init__(self, frontier: Open, checks: int = 0) -> None:
        self.frontier, self.checks = frontier, checks

    @abstractmethod
    def examine(self, new: Open) -> Open:
        """Learn about boxes that have their parents' payload, and return those that stay open."""

    @abstractmethod
    def priority(self) -> Floats:
        """For each box of the frontier. The highest is split first, and NaN never."""

    @abstractmethod
    def is_done(self) -> bool: ...

    @abstractmethod
    def batch_size(self) -> int:
        """The most boxes to examine in the next step."""

    def room(self, budget: Budget) -> float:
        """How many more boxes may be split. By default, the limit is on those examined."""
        return (budget.boxes - self.checks) / 2

    def worthwhile(self, ranked: Open, priority: Floats) -> Open:
        """As many of the first boxes as are worth splitting now."""
        return ranked

    def step(self, budget: Budget) -> Stop | None:
        """Halve the most urgent boxes and examine the halves, or say why not. The first step splits nothing."""
        if self.is_done():
            return Stop.DONE
        frontier = new = self.frontier
        kept = np.full(len(frontier), self.checks > 0)
        if self.checks:
            priority, depths = self.priority(), frontier.boxes.depths()
            order = np.flatnonzero(~np.isnan(priority) & frontier.can_split() & (depths < budget.depth))
            room, size = self.room(budget), self.batch_size()
            if not len(order) or room < 1:
                return Stop.BOXES if len(order) else Stop.DEPTH
            # Among equals the smallest boxes come first, so that a hopeless corner is soon known as such.
            order = order[np.lexsort((-depths[order], -priority[order]))][: int(min(size // 2, room))]
            chosen = self.worthwhile(frontier[order], priority[order])
            kept[order[: len(chosen)]], new = False, chosen.halved()
            # A sweep costs the same for one box as for a full set of lanes.
            while 2 * len(new) <= min(LANES, size, room) and new.can_split().all():
                if new.boxes.depths().max() >= budget.depth:
                    break
                new = new.halved()
        examined = self.examine(new)
        check_cancelled()
        self.frontier, self.checks = frontier.join([frontier[kept], examined]), self.checks + len(new)
        return None
