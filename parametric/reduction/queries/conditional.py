"""Conditional probabilities and rewards: a path that fails the condition starts again."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from parametric.algebra.table import ONE, ZERO
from parametric.graph.attraction import attract
from parametric.graph.ends import end_components, leaders
from parametric.graph.graph import Graph, keep_choices, split_edges
from parametric.language.properties import Next, Probability, ReachReward, Until
from parametric.language.syntax import TRUE, Expression, RewardStructure
from parametric.language.traversal import conjunction, disjunction, negate
from parametric.reduction.assumptions import Assumptions
from parametric.reduction.bisimulation.signatures import Merging
from parametric.reduction.infinite import settle_missing
from parametric.reduction.plan import Plan, ReducedProblem, Request, edge_rewards
from parametric.reduction.problem import INFINITE, UNDEFINED
from parametric.reduction.queries.until import settle_certain
from parametric.reduction.system import System, add_moves, add_states, collapse, embed, settle, trim
from parametric.reduction.windows import whole_range
from parametric.statespace.sparse import Rows, StateSpace
from parametric.support.arrays import Ints, indices_of, mask_of, ranks, starts_of
from parametric.support.settings import limits

# What is known of an until so far.
_OPEN, _HOLDS, _FAILS = range(3)


def plan_conditional_probability(request: Request, query: Probability, condition: Until) -> Plan:
    path = query.path.as_until() if isinstance(query.path, Next) else query.path
    windows = path.windows + condition.windows
    if (windows and request.timed) or any(window.cost is not None for window in windows):
        raise request.refuse("cost bounds, and on a CTMC time bounds and X, are not supported in a conditional")
    space = _explore(request, path, condition)
    system = _monitor(request, space, request.system(space, ZERO), path, condition, (ZERO, ONE))
    prepared = request.simplify(system, Merging.SKIP)
    # Restarting for ever must be the worst that a policy can do.
    worst = ZERO if request.maximize else ONE

    def pose(assumptions: Assumptions) -> ReducedProblem:
        restarting = _restart(request, _end_surely(assumptions.present(prepared), assumptions), assumptions)
        return request.finish(
            prepared, settle_certain(restarting, worst, request.maximize, assumptions), probability=True
        )

    return Plan(space, pose)


def plan_conditional_reward(request: Request, query: ReachReward, condition: Until) -> Plan:
    if condition.windows:
        raise request.refuse("a conditional reward cannot have bounds or X in its condition")
    path = Until(TRUE, query.goal)
    space = _explore(request, path, condition)
    if not Graph(space.rows).is_chain:
        raise request.refuse("conditional rewards are not supported on an MDP")
    system = _monitor(request, space, _paid_on_states(request, space, query.rewards), path, condition, (INFINITE, ZERO))
    prepared = request.simplify(system, Merging.SKIP)

    def pose(assumptions: Assumptions) -> ReducedProblem:
        system = embed(_end_surely(assumptions.present(prepared), assumptions))
        system = _restart(request, _pay_on_success(request, system), assumptions)
        return request.finish(prepared, settle_missing(system, assumptions), probability=False)

    return Plan(space, pose)


def _explore(request: Request, path: Until, condition: Until) -> StateSpace:
    def decided(until: Until) -> Expression:
        waits = whole_range(request, until.windows)[0] > 0
        return negate(until.stay) if waits else disjunction(until.goal, negate(until.stay))

    lasts = [whole_range(request, until.windows)[1] for until in (path, condition)]
    horizon = None if None in lasts else Fraction(max(last or 0 for last in lasts))
    return request.explore(conjunction(decided(path), decided(condition)), horizon)


def _paid_on_states(request: Request, space: StateSpace, structure: RewardStructure | None) -> System:
    """The chain with a new state on each edge that has a reward, since the edge taken bears on the condition."""
    if structure is None:
        return request.system(space, ZERO, ONE)
    earned = edge_rewards(space, structure)
    paid = indices_of(earned != ZERO)
    split = replace(space, rows=split_edges(space.rows, paid))
    return request.system(split, ZERO, np.append(space.rewards[structure].state, earned[paid]))


def _last_step(request: Request, path: Until) -> int:
    """From this step on, the bounds treat all steps alike."""
    first, last = whole_range(request, path.windows)
    return first if last is None else last + 1


def _count_steps(request: Request, system: System, last: int) -> System:
    """A copy of the states for each number of steps taken, up to `last`."""
    rows, size = system.rows, system.rows.num_states
    _require_size(request, last + 1, rows)
    copies = _copies(rows, last + 1)
    copies.target[: last * len(rows.target)] += size
    reward, final = np.tile(system.reward, last + 1), np.tile(system.final, last + 1)
    return replace(system, graph=Graph(copies), reward=reward, final=final, lifts=None)


def _verdicts(request: Request, space: StateSpace, path: Until, size: int, copies: int) -> Ints:
    """What each state reveals, in the copy for each number of steps. Those that the model lacks reveal nothing."""
    reached, missed = (_FAILS, _HOLDS) if path.negated else (_HOLDS, _FAILS)
    first, last = whole_range(request, path.windows)
    verdict = np.full((copies, size // copies), _OPEN, np.int32)
    verdict[:, indices_of(~request.holds(space, path.stay))] = missed
    verdict[first:, indices_of(request.holds(space, path.goal))] = reached
    if last is not None:
        verdict[last + 1 :] = missed
    return verdict.ravel()


def _monitor(
    request: Request, space: StateSpace, system: System, path: Until, condition: Until, worth: tuple[int, int]
) -> System:
    """The product with what is known of both untils. `worth` is the value if the path fails, and if it holds."""
    last = max(_last_step(request, each) for each in (path, condition))
    system = _count_steps(request, system, last) if last else system
    rows, size = system.rows, system.rows.num_states
    on_path, on_condition = (_verdicts(request, space, each, size, last + 1) for each in (path, condition))
    layers = [(_OPEN, _OPEN), (_HOLDS, _OPEN), (_FAILS, _OPEN), (_OPEN, _HOLDS)]
    _require_size(request, len(layers), rows)
    first_end = len(layers) * size
    offset = np.full((3, 3), first_end, np.int32)
    offset[_FAILS, _HOLDS], offset[_HOLDS, _HOLDS] = first_end + 1, first_end + 2
    for number, layer in enumerate(layers):
        offset[layer] = number * size

    def enter(layer: tuple[int, int], states: Ints) -> Ints:
        base: Ints = offset[layer[0] or on_path[states], layer[1] or on_condition[states]]
        return np.where(base < first_end, base + states, base)

    def lasting_value(layer: tuple[int, int]) -> int:
        holds = [old == _HOLDS if old else each.negated for old, each in zip(layer, (path, condition), strict=True)]
        return worth[holds[0]] if holds[1] else UNDEFINED

    target = np.concatenate([enter(layer, rows.target) for layer in layers])
    product = System(
        system.functions,
        Graph(replace(_copies(rows, len(layers)), target=target)),
        np.concatenate([system.reward * (layer[0] == _OPEN) for layer in layers]),
        np.repeat(np.array([lasting_value(layer) for layer in layers], np.int32), size),
        system.rates,
        enter(layers[0], request.asked(space)),
    )
    return trim(add_states(product, np.array([UNDEFINED, *worth], np.int32)))


def _require_size(request: Request, count: int, rows: Rows) -> None:
    limits.require("states", count * rows.num_states, "the size of the conditional model", request.query.position)
    limits.require("edges", count * len(rows.target), "the size of the conditional model", request.query.position)


def _copies(rows: Rows, count: int) -> Rows:
    shifts = np.arange(count, dtype=np.int32)[:, None] * np.int32(rows.num_states)
    choice_start = starts_of(np.tile(np.diff(rows.choice_start), count))
    edge_start = starts_of(np.tile(np.diff(rows.edge_start), count))
    return Rows(choice_start, edge_start, (rows.target + shifts).ravel(), np.tile(rows.weight, count))


def _end_surely(system: System, assumptions: Assumptions) -> System:
    """Turn staying in an end component into a move to an absorbing state."""
    ends = end_components(system.graph)
    assumptions.keeps_moving(system)
    assumptions.connected(system.graph, ends)
    system = collapse(system, ends, system.final[leaders(ends)])
    assumptions.no_traps(system.graph)
    return trim(system)


def _restart(request: Request, system: System, assumptions: Assumptions) -> System:
    """Each entry gets a copy of the system in which failing the condition leads back to it."""
    succeeding = system.graph.absorbing & (system.final != UNDEFINED)
    hopeful = attract(system.graph, succeeding).states
    assumptions.attracted(system.graph, succeeding, hopeful & mask_of(system.entry, len(hopeful)))
    system = settle(system, ~hopeful, UNDEFINED)
    system = replace(system, final=np.where(system.graph.absorbing, system.final, np.int32(ZERO)))
    failed, size = indices_of(system.ends_in(UNDEFINED)), len(hopeful)
    restarts = mask_of(system.entry, size) & hopeful & attract(system.graph, ~hopeful).states
    starts = indices_of(restarts)
    # The last copy serves the entries that never restart.
    count = len(starts) + 1
    _require_size(request, count, system.rows)
    copy = np.where(restarts, ranks(restarts)[:-1], np.int32(count - 1))
    copied = replace(
        system,
        graph=Graph(_copies(system.rows, count)),
        reward=np.tile(system.reward, count),
        final=np.tile(system.final, count),
        entry=copy[system.entry] * size + system.entry,
    )
    shifts = np.arange(len(starts), dtype=np.int32) * size
    return trim(add_moves(copied, (shifts[:, None] + failed).ravel(), np.repeat(shifts + starts, len(failed))))


def _pay_on_success(request: Request, system: System) -> System:
    """Weigh each reward by the probability of the condition, so that failed attempts add nothing on average.

    A state whose future is in doubt first plays a trial run to its end, is paid if that meets the condition,
    and then moves on. Each such state needs its own copy of the doubtful states to find its way back.
    """
    graph, size = system.graph, system.rows.num_states
    hopeful = attract(graph, graph.absorbing & (system.final != UNDEFINED)).states
    doubtful = hopeful & attract(graph, ~hopeful).states
    paying = indices_of(graph.states_with(system.reward != ZERO) & doubtful)
    if len(paying) == 0:
        return system
    choices = doubtful[graph.choice_state]
    rows, number, inside = keep_choices(system.rows, choices), ranks(doubtful), int(np.count_nonzero(doubtful))
    # A trial ends in one of two more states: success, which pays, and failure.
    number[:-1][~doubtful] = np.where(hopeful[~doubtful], inside, inside + 1)
    choice_start = np.append(rows.choice_start[:-1][doubtful], np.full(3, inside, np.int32))
    trial = Rows(choice_start, rows.edge_start, number[rows.target], rows.weight)
    _require_size(request, len(paying) + 1, trial)
    trials, firsts = _copies(trial, len(paying)), size + np.arange(len(paying), dtype=np.int32) * (inside + 2)
    arrival = np.arange(size, dtype=np.int32)
    arrival[paying] = firsts + number[paying]
    joined = Rows(
        np.append(system.rows.choice_start[:-1], trials.choice_start + system.rows.num_choices),
        np.append(system.rows.edge_start[:-1], trials.edge_start + len(system.rows.target)),
        np.append(arrival[system.rows.target], trials.target + size),
        np.append(system.rows.weight, trials.weight),
    )
    extended = replace(
        system,
        graph=Graph(joined),
        reward=np.append(system.reward * ~choices, np.zeros(trials.num_choices, np.int32)),
        final=np.append(system.final, np.zeros(trials.num_states, np.int32)),
        entry=arrival[system.entry],
    )
    payment = np.append(system.reward[system.rows.choice_start[paying]], np.zeros_like(paying))
    return trim(add_moves(extended, np.append(firsts + inside, firsts + inside + 1), np.tile(paying, 2), payment))
