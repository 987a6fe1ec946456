"""Branch and bound for the least cost in a region.

Lifting bounds a box with an error that is linear in its width. Bounds on the gradient shrink a box to a face where
the cost is monotone, and give the mean-value bound, whose error is quadratic.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from parametric.algebra.numbers import EPSILON, enclose
from parametric.support.arrays import Floats, Longs, Mask, distinct_rows
from parametric.support.workers import Workers
from regions.bounds.thresholds import relative
from regions.boxes import SCALE, Boxes, Selection
from regions.driver import Budget, Stop
from regions.search.descent import Compressed, Cost, ScaledRegion, descend, nearby_points, place_of
from regions.search.gradients import Gradients
from regions.search.objective import Objective
from regions.search.trends import Trends

# Bounds that allow for underflow come no nearer to each other than this, so there the search gives up.
_UNDERFLOW = 1e-240
_LANES = 16
_MOST_NUMBERS_PER_BATCH = 2**15
# Lifting alone settles easy cases before gradients have paid for their preparation.
_CHECKS_WITHOUT_GRADIENTS = 32
_CORNERS_PER_BATCH = 64
_MOST_OPEN_SIDES = 2**24


@dataclass(frozen=True, eq=False)
class Nodes:
    """Boxes, a lower bound on the cost in each, and how much splitting each side would help."""

    boxes: Boxes
    floor: Floats
    scores: Floats

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, selection: Selection) -> "Nodes":
        return Nodes(self.boxes[selection], self.floor[selection], self.scores[selection])

    def __add__(self, other: "Nodes") -> "Nodes":
        floor, scores = np.concatenate([self.floor, other.floor]), np.concatenate([self.scores, other.scores])
        return Nodes(Boxes.join([self.boxes, other.boxes]), floor, scores)

    def can_split(self) -> Mask:
        return np.asarray(((self.scores > 0) & self.boxes.splittable).any(axis=1))

    def halved(self) -> "Nodes":
        axes = np.argmax(self.scores * self.boxes.splittable, axis=1)
        halves = self[np.repeat(np.arange(len(self)), 2)]
        halves.scores[np.arange(len(halves)), np.repeat(axes, 2)] /= 2
        return replace(halves, boxes=self.boxes.split(axes))


class Incumbent(NamedTuple):
    """A valid point, and an upper bound on its cost."""

    point: Boxes
    cost: float


class Search:
    """At every moment, even after an interrupt, the least cost lies between `floor` and the incumbent's."""

    def __init__(
        self, objective: Objective, precision: float, absolute: float, workers: Workers, cutoff: float | None = None
    ) -> None:
        """With a `cutoff`, it is enough to find a cost below it, or to show that all are above."""
        self._cutoff = cutoff
        self._objective, self._workers = objective, workers
        self._analysis = analysis = objective.analysis
        self._precision, self._absolute, self._wanted = precision, max(absolute, _UNDERFLOW), absolute
        self._solver_precision = min(max(precision / 16, 1e-13), 1e-4)
        self._scaled = ScaledRegion(analysis)
        self._cost = Cost(objective, self._scaled)
        self._trends = None if objective.values is None else Trends(objective.values, workers)
        self._lengths = np.array([enclose(high - low)[1] for low, high in analysis.region.sides])
        self._random = np.random.default_rng(0)
        whole = self._scaled.whole
        self.open = Nodes(whole, np.full(1, -np.inf), relative(whole.widths))
        self._settled = math.inf  # The lowest floor of the boxes that were put aside.
        self._stuck = math.inf  # The same for those that cannot be split.
        self._has_stuck_boxes = False
        self._polished: Incumbent | None = None
        self._level = math.nan
        self._rounds = 0
        self.incumbent: Incumbent | None = None
        self.checks = 0

    @property
    def ceiling(self) -> float:
        return math.inf if self.incumbent is None else self.incumbent.cost

    @property
    def floor(self) -> float:
        return min(float(self.open.floor.min(initial=math.inf)), self._settled, self.ceiling)

    @property
    def is_precise(self) -> bool:
        """Whether the bracket is as narrow as was asked."""
        floor, ceiling = self.floor, self.ceiling
        allowed = max(self._precision * min(abs(floor), abs(ceiling)), self._wanted)
        return floor >= ceiling or (math.isfinite(ceiling - floor) and ceiling - floor <= allowed)

    @property
    def is_empty(self) -> bool:
        """Whether every box has turned out to be invalid."""
        return not len(self.open) and not self._has_stuck_boxes

    @property
    def is_beyond_cutoff(self) -> bool:
        return self._cutoff is not None and self.floor > self._cutoff

    def _is_close(self, floor: Floats, ceiling: float) -> Mask:
        with np.errstate(invalid="ignore"):
            allowed = np.maximum(self._precision * np.minimum(np.abs(floor), abs(ceiling)), self._absolute)
            return np.asarray((floor >= ceiling) | np.isfinite(ceiling - floor) & (ceiling - floor <= allowed))

    def _matters(self, floor: Floats) -> Mask:
        matters = np.ones(len(floor), np.bool_) if self.incumbent is None else ~self._is_close(floor, self.ceiling)
        return matters if self._cutoff is None else matters & (floor <= self._cutoff) & (self._cutoff <= self.ceiling)

    def step(self, budget: Budget) -> Stop | None:
        """Split and bound the boxes with the lowest floors."""
        if not self.checks:
            self.open = self._examine(self.open)
        self._rounds += 1
        if self._rounds.bit_count() == 1:
            self._polish()
        nodes = self.open
        matters, splits = self._matters(nodes.floor), nodes.can_split()
        self._has_stuck_boxes |= not splits.all()
        self._stuck = min(self._stuck, float(nodes.floor[~splits].min(initial=math.inf)))
        self._settled = min(self._settled, float(nodes.floor[~(matters & splits)].min(initial=math.inf)))
        nodes = self.open = nodes[matters & splits]
        is_stuck = self._stuck < math.inf and bool(self._matters(np.array([self._stuck]))[0])
        if not len(nodes) or (is_stuck and self._is_close(nodes.floor, self._stuck).all()):
            self._polish()
            return Stop.DEPTH if self.incumbent is None or self._matters(np.array([self.floor]))[0] else Stop.DONE
        room = budget.boxes - self.checks
        if room < 2 or len(nodes) * nodes.scores.shape[1] > _MOST_OPEN_SIDES:
            return Stop.BOXES
        self._branch(nodes, room)
        return None

    def _branch(self, nodes: Nodes, room: float) -> None:
        most = min(
            self._analysis.batch_size, max(_MOST_NUMBERS_PER_BATCH // (1 + nodes.scores.shape[1]) ** 2, 2 * _LANES)
        )
        count = int(min(max(_LANES, self.checks // 4), most * self._workers.count // 2, room // 2))
        # Among equal floors the smallest boxes come first, so that a hopeless corner is soon known as such.
        order = np.lexsort((-nodes.boxes.depths(), nodes.floor))
        halves = nodes[order[:count]].halved()
        while 2 * len(halves) <= min(_LANES, room) and halves.can_split().all():
            halves = halves.halved()
        self.open = nodes[order[count:]] + self._examine(halves)

    def _examine(self, nodes: Nodes) -> Nodes:
        objective, domain, count = self._objective, self._analysis.domain, len(nodes)
        valid, invalid = domain.validity(nodes.boxes)
        invalid |= objective.is_undefined(nodes.boxes)
        boxes, valid = nodes.boxes[~invalid], valid[~invalid]
        floor = np.maximum(nodes.floor[~invalid], objective.bound(boxes, upper=False, precision=self._solver_precision))
        axes = np.ones(boxes.low.shape, np.bool_) if objective.values is None else objective.values.axes
        if not valid.all():
            axes = axes | domain.unsettled_axes(boxes)
        nodes = Nodes(boxes, floor, relative(boxes.widths * axes))
        if self.checks >= _CHECKS_WITHOUT_GRADIENTS:
            self._tighten(nodes, np.flatnonzero(valid & self._matters(floor)))
            nodes = nodes[distinct_rows(np.hstack([boxes.low, boxes.high]))[0]]
        promising = nodes.boxes[(nodes.floor < self.ceiling) | (self.incumbent is None)]
        corners = np.where(self._random.random(promising.low.shape) < 0.5, promising.low, promising.high)
        self._offer(Boxes.join([promising.centres(), promising.points(corners[:_CORNERS_PER_BATCH])]))
        self._use_functions(nodes)
        self.checks += count
        return nodes

    def _use_functions(self, nodes: Nodes) -> None:
        """Raise floors in place where lifting stays loose: on plateaus, and at corners where a loop becomes a trap."""
        ceiling, chosen = self.ceiling, np.flatnonzero(self._matters(nodes.floor))
        if not len(chosen) or not math.isfinite(ceiling) or self._cutoff is not None:
            return
        # A new level takes new functions, so one is kept for as long as it would close the bracket.
        room = max(self._precision * abs(ceiling) * (1 - self._precision), self._absolute) if ceiling else 0.0
        if not ceiling - room <= self._level <= ceiling - room / 4:
            self._level = ceiling - room * 3 / 4
        if math.isfinite(self._level):
            hopeless = not nodes[chosen].can_split().all()
            proved = chosen[self._objective.stays_above(nodes.boxes[chosen], self._level, hopeless=hopeless)]
            nodes.floor[proved] = np.maximum(nodes.floor[proved], self._level)

    def _tighten(self, nodes: Nodes, chosen: Longs) -> None:
        """Use gradients, in place, on the chosen valid boxes on all of which one reduction holds."""
        if self._trends is not None and len(chosen):
            for owners, gradients in self._trends.smooth_parts(nodes.boxes[chosen]):
                self._use_gradients(nodes, chosen[owners], gradients)

    @np.errstate(all="ignore")
    def _use_gradients(self, nodes: Nodes, chosen: Longs, gradients: Gradients) -> None:
        objective, boxes = self._objective, nodes.boxes[chosen]
        lower, upper = gradients.enclose(boxes)
        lower, upper = (lower, upper) if objective.sign > 0 else (-upper, -lower)
        rising, falling = (lower >= 0).all(axis=0), (upper <= 0).all(axis=0)
        high = np.where(rising, boxes.low, boxes.high)
        faces = Boxes(boxes.region, np.where(falling, high, boxes.low), high)
        centres, unit = faces.centres(), self._lengths / SCALE
        ahead, behind = (faces.high - centres.low) * unit, (centres.low - faces.low) * unit
        drops = np.maximum(np.where(ahead > 0, -lower * ahead, 0), np.where(behind > 0, upper * behind, 0)).clip(0)
        drop = drops.sum(axis=2) * (1 + (len(unit) + 8) * EPSILON)
        central, useful = np.full(drop.shape, -np.inf), np.isfinite(drop).any(axis=0)
        if useful.any():
            central[:, useful] = objective.by_state(centres[useful], upper=False, precision=self._solver_precision)
        floor = np.where((ahead > 0).any(axis=1), np.nextafter(central - drop - 1e-300, -np.inf), central)
        nodes.floor[chosen] = np.fmax(nodes.floor[chosen], objective.over_states(floor))
        smear = relative(np.nan_to_num(drops.max(axis=0), posinf=0))
        nodes.scores[chosen] = (smear + nodes.scores[chosen] / 4) * (faces.widths > 0)
        nodes.boxes.low[chosen], nodes.boxes.high[chosen] = faces.low, faces.high

    def _offer(self, points: Boxes) -> None:
        points = points[self._analysis.domain.validity(points)[0]]
        if len(points):
            costs = self._objective.bound(points, upper=True, precision=self._solver_precision)
            best = int(np.lexsort((undefined := self._objective.is_undefined(points), costs))[0])
            if not undefined[best] and (self.incumbent is None or costs[best] < self.incumbent.cost):
                self.incumbent = Incumbent(points[best : best + 1], float(costs[best]))

    def _polish(self) -> None:
        """Search locally from an incumbent that is new."""
        known, scaled = self.incumbent, self._scaled
        if (known is self._polished and self._rounds > 1) or not scaled.width.any():
            return
        if self._matters(np.array([self.floor]))[0]:
            start = place_of(scaled.whole.centres() if known is None else known.point, 0)
            self._offer(nearby_points(scaled, descend(Compressed(self._cost), scaled, start)))
            self._polished = self.incumbent
