"""Cost-bounded until: the product of the model with the costs gathered so far, as far as it is reachable."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from parametric.algebra.numbers import to_fraction
from parametric.algebra.table import ONE, ZERO, signed_add
from parametric.errors import Error, LimitError
from parametric.graph.attraction import attract
from parametric.graph.graph import Graph
from parametric.language.properties import Until, Window
from parametric.language.syntax import RewardStructure
from parametric.language.traversal import disjunction, negate
from parametric.reduction.plan import Plan, Request, edge_rewards
from parametric.reduction.queries.until import reach_within
from parametric.reduction.system import System
from parametric.reduction.windows import whole_range
from parametric.statespace.sparse import Rows, StateSpace
from parametric.support.arrays import Ints, Longs, Mask, distinct, gather_segments
from parametric.support.kernels import HASH_MULTIPLIER, kernel
from parametric.support.progress import Progress
from parametric.support.settings import limits

# The two absorbing states of the product.
_MISSED, _REACHED = 0, 1
_EDGES_PER_CALL = 2**22


class _Dimension(NamedTuple):
    """One kind of cost, in whole units. Without an upper end, counting stops at the lower one."""

    cost: Longs
    low: int
    high: int | None

    @property
    def top(self) -> int:
        return self.low if self.high is None else self.high


def plan_cost_bounded(request: Request, path: Until) -> Plan:
    structures = list(dict.fromkeys(window.cost for window in path.windows))
    waits = any(window.low is not None for window in path.windows)
    stop = negate(path.stay) if waits else disjunction(path.goal, negate(path.stay))
    steps = None if request.timed else whole_range(request, [each for each in path.windows if each.cost is None])[1]
    space = request.explore(stop, None if steps is None else Fraction(steps))
    stay, goal = request.holds(space, path.stay), request.holds(space, path.goal)
    graph = Graph(space.rows)
    moves = stay if waits else stay & ~goal
    moves = moves & attract(graph, goal, enabled=moves[graph.choice_state]).states
    dimensions = [
        _dimension(request, space, graph, moves, [window for window in path.windows if window.cost == structure])
        for structure in structures
    ]
    if any(dimension.top < dimension.low for dimension in dimensions):
        goal, moves, dimensions = np.zeros_like(goal), np.zeros_like(goal), []
    rows, entry = _product(request, space.rows, request.asked(space), goal, moves, dimensions)
    missed = ONE if path.negated else ZERO
    final = np.full(rows.num_states, missed, np.int32)
    final[_REACHED] = ONE - missed
    system = System(space.functions, Graph(rows), np.zeros(rows.num_choices, np.int32), final, request.timed, entry)
    return Plan(space, reach_within(request, system, None, missed, None))


def edge_costs(space: StateSpace, graph: Graph, structure: RewardStructure) -> Ints:
    """What each edge costs, with the state that it leaves."""
    return space.functions.combine(
        signed_add, space.rewards[structure].state[graph.edge_state], edge_rewards(space, structure)
    )


def _dimension(request: Request, space: StateSpace, graph: Graph, moves: Mask, windows: list[Window]) -> _Dimension:
    structure = windows[0].cost
    if structure is None:
        if request.timed:
            raise request.refuse("a time bound together with a cost bound is not supported")
        return _Dimension(np.ones(len(space.rows.target), np.int64), *whole_range(request, windows))
    if request.timed and space.rewards[structure].state[moves].any():
        raise request.refuse("a cost bound on a CTMC can count transition rewards only, not rewards per unit of time")
    cost = edge_costs(space, graph, structure) * moves[graph.edge_state]
    values = {index: _constant_cost(request, space, structure, index) for index in distinct(cost)}
    numerator = math.gcd(*(value.numerator for value in values.values()))
    unit = Fraction(numerator or 1, math.lcm(*(value.denominator for value in values.values())))
    dimension = _Dimension(np.zeros(len(space.functions), np.int64), *whole_range(request, windows, unit))
    _require_countable(request, dimension.top + 2)
    for index, value in values.items():
        dimension.cost[index] = max(0, min(value // unit, dimension.top + 1))
    return dimension._replace(cost=dimension.cost[cost])


def _constant_cost(request: Request, space: StateSpace, structure: RewardStructure, index: int) -> Fraction:
    value = space.functions.value(index)
    name = f"the reward '{structure.name}'" if structure.name else "the reward"
    if value is None:
        raise request.refuse(
            f"{name} bounds a cost, so it may not depend on parameters: {space.functions.entry(index)}"
        )
    if index in space.functions.errors:
        raise request.refuse(f"{name} bounds a cost, so it must be rational")
    if value < 0:
        raise Error(f"{name} bounds a cost, so it may not be negative: {value}", request.query.position)
    return to_fraction(value)


def _require_countable(request: Request, combinations: int) -> None:
    if combinations >= 2**62:
        raise LimitError("the cost bounds allow too many different sums of costs to count", request.query.position)


def _product(
    request: Request, rows: Rows, asked: Ints, goal: Mask, moves: Mask, dimensions: list[_Dimension]
) -> tuple[Rows, Ints]:
    """The rows of the pairs (state, costs so far), and the pair of each asked state with no costs."""
    _require_countable(request, rows.num_states * math.prod(dimension.top + 1 for dimension in dimensions))
    # The asked states are found as the successors of one more state.
    edge_start = np.append(rows.edge_start[rows.choice_start], np.int32(len(rows.target) + len(asked)))
    target = np.append(rows.target, asked)
    cost = np.zeros((len(target), len(dimensions)), np.int64)
    for column, dimension in enumerate(dimensions):
        cost[: len(rows.target), column] = dimension.cost
    bounds = np.array([(each.low, each.top, each.high is None) for each in dimensions], np.int64).reshape(-1, 3)
    room = max(1024, int(np.diff(edge_start).max()))
    states, epochs, slots = np.full(3, rows.num_states, np.int32), np.zeros(3, np.int64), np.zeros(0, np.int32)
    counts, pieces, edges = np.array([2, 3, 3, 0], np.int64), [], 0
    with Progress("Unfolding costs", unit="states") as progress:
        while counts[_EXPANDED] < counts[_FOUND]:
            if counts[_FOUND] + room > len(states):
                capacity = 1 << int(counts[_FOUND] + room).bit_length()
                states, epochs = np.resize(states, capacity), np.resize(epochs, capacity)
                slots, counts[_HASHED] = np.zeros(2 * capacity, np.int32), 3
            piece = np.empty(room, np.int32)
            _unfold(edge_start, target, cost, bounds, goal, moves, states, epochs, slots, counts, piece)
            pieces.append(piece[: counts[_WRITTEN]])
            edges += int(counts[_WRITTEN])
            room = max(room, min(2 * room, _EDGES_PER_CALL))
            limits.require("states", counts[_FOUND], "the number of states paired with costs", request.query.position)
            limits.require("edges", edges, "the number of edges paired with costs", request.query.position)
            progress.update(int(counts[_EXPANDED]))
    targets = np.concatenate(pieces)
    targets -= targets > _REACHED
    choice_start, choices = gather_segments(rows.choice_start, states[3 : counts[_FOUND]])
    edge_start, old_edges = gather_segments(rows.edge_start, choices)
    choice_start = np.append(np.zeros(2, np.int32), choice_start)
    return Rows(choice_start, edge_start, targets[len(asked) :], rows.weight[old_edges]), targets[: len(asked)].copy()


_EXPANDED, _FOUND, _HASHED, _WRITTEN = range(4)


@kernel
def _unfold(
    edge_start: Ints,
    target: Ints,
    cost: Longs,
    bounds: Longs,
    goal: Mask,
    moves: Mask,
    states: Ints,
    epochs: Longs,
    slots: Ints,
    counts: Longs,
    targets: Ints,
) -> None:
    """Expand pairs breadth first until `targets` is full. An epoch holds the costs as digits of mixed radix."""
    mask, written = len(slots) - 1, 0
    for pair in range(counts[_HASHED], counts[_FOUND]):
        slot = (epochs[pair] * len(goal) + states[pair]) * HASH_MULTIPLIER >> 32 & mask
        while slots[slot] != 0:
            slot = (slot + 1) & mask
        slots[slot] = pair
    while counts[_EXPANDED] < counts[_FOUND]:
        source = states[counts[_EXPANDED]]
        if written + edge_start[source + 1] - edge_start[source] > len(targets):
            break
        for edge in range(edge_start[source], edge_start[source + 1]):
            state, rest, epoch, scale, enough, exceeded = target[edge], epochs[counts[_EXPANDED]], 0, 1, True, False
            for dimension in range(len(bounds)):
                top = bounds[dimension, 1]
                spent = rest % (top + 1) + cost[edge, dimension]
                rest //= top + 1
                enough = enough and spent >= bounds[dimension, 0]
                exceeded = exceeded or (spent > top and not bounds[dimension, 2])
                epoch += scale * min(spent, top)
                scale *= top + 1
            if not exceeded and enough and goal[state]:
                targets[written] = _REACHED
            elif exceeded or not moves[state]:
                targets[written] = _MISSED
            else:
                slot = (epoch * len(goal) + state) * HASH_MULTIPLIER >> 32 & mask
                while slots[slot] != 0 and (states[slots[slot]] != state or epochs[slots[slot]] != epoch):
                    slot = (slot + 1) & mask
                if slots[slot] == 0:
                    slots[slot], states[counts[_FOUND]], epochs[counts[_FOUND]] = counts[_FOUND], state, epoch
                    counts[_FOUND] += 1
                targets[written] = slots[slot]
            written += 1
        counts[_EXPANDED] += 1
    counts[_HASHED], counts[_WRITTEN] = counts[_FOUND], written
