"""What nature can do with the intervals of a row: how far each edge can go, and where it can keep a path."""

import operator
from functools import partial

import numpy as np

from parametric.algebra.table import ONE, ZERO, signed_add
from parametric.errors import Error
from parametric.graph.ends import components_by
from parametric.graph.graph import Graph
from parametric.reduction.assumptions import Assumptions
from parametric.reduction.system import System, add_moves, restrict
from parametric.statespace.sparse import Rows
from parametric.support.arrays import Ints, Mask, indices_of


def _exceeds(assumptions: Assumptions, left: Ints, right: Ints, asked: Mask) -> Mask:
    """False unless asked, since each sign that is read may cut a region in two."""
    functions, exceeds = assumptions.functions, asked.copy()
    negated = functions.combine(operator.mul, right[asked], np.full_like(right[asked], functions.constant(-1)))
    exceeds[asked] = assumptions.signs_of(assumptions.pieces(functions.combine(signed_add, left[asked], negated))) > 0
    return exceeds


def tighten(assumptions: Assumptions, rows: Rows, upper: Ints) -> tuple[Ints, Ints]:
    """The ends of each edge. The upper is ZERO if no distribution uses it, and the lower only if one may avoid it.

    Other ends move to what a distribution reaches only if they move by a constant.
    """
    functions, graph = assumptions.functions, Graph(rows)
    choice = graph.edge_choice
    lower, upper = assumptions.pieces(rows.weight), assumptions.pieces(upper)
    optional = assumptions.signs_of(lower) == 0
    lower, upper = lower * ~optional, upper * (~optional | (assumptions.signs_of(upper * optional) > 0))
    least = functions.segment_sums(rows.edge_start, lower)
    one, opening = np.full_like(least, ONE), graph.choices_with(optional & (upper != ZERO))
    upper *= ~optional | _exceeds(assumptions, one, least, opening)[choice]
    if functions.is_rounded:
        return lower, upper  # Differences of approximations are no ends to rely on.
    minus = partial(functions.combine, operator.sub)
    free, spare = minus(one, least), minus(functions.segment_sums(rows.edge_start, upper), one)

    def constant_signs(indices: Ints, also: Mask | bool = False) -> Ints:
        return assumptions.signs_of(indices * (also | ~assumptions.among(indices, assumptions.varying(indices))))

    if (constant_signs(np.append(free, spare)) < 0).any() or not graph.choices_with(upper != ZERO).all():
        raise Error("no distribution fits the intervals of some state")
    width = minus(upper, lower)
    rises = constant_signs(minus(width, spare[choice]), optional & (upper != ZERO)) > 0
    falls = constant_signs(minus(width, free[choice])) > 0
    raised = minus(upper[rises], spare[choice[rises]])
    upper[falls] = functions.combine(operator.add, lower[falls], free[choice[falls]])
    lower[rises] = raised
    return lower, upper


def traps(assumptions: Assumptions, rows: Rows, upper: Ints, within: Mask) -> tuple[Ints, Mask]:
    """The maximal sets of these states in which scheduler and nature together can stay and visit each state.

    Gives each state's set (-1 outside), and the choices with which they can stay.
    """
    graph = Graph(rows)
    staying = within[graph.choice_state]
    inside = staying[graph.edge_choice] & within[rows.target]
    while True:
        component = components_by(graph, inside)
        kept = inside & (component[rows.target] == component[graph.edge_state])
        room = assumptions.functions.segment_sums(rows.edge_start, upper * kept)
        staying &= ~graph.choices_with(~kept & (rows.weight != ZERO))
        staying &= ~_exceeds(assumptions, np.full_like(room, ONE), room, staying & graph.choices_with(~kept))
        kept &= staying[graph.edge_choice]
        if np.array_equal(kept, inside):
            return np.where(graph.states_with(staying), component, np.int32(-1)), staying
        inside = kept


def close_traps(system: System, trap: Ints) -> System:
    """Stay in each trap for ever."""
    trapped = indices_of(trap >= 0)
    return add_moves(restrict(system, trap[system.graph.choice_state] < 0), trapped, trapped)


def open_traps(system: System, staying: Mask) -> System:
    """By trying often enough, nature takes any edge of a staying choice surely. So each becomes a choice of its own."""
    edges = staying[system.graph.edge_choice]
    return add_moves(restrict(system, ~staying), system.graph.edge_state[edges], system.rows.target[edges])
