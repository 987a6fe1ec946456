"""What nature can do with the intervals of a row: how far each edge can go, and where it can keep a path."""

import operator
from dataclasses import replace

import numpy as np

from parametric.algebra.table import ONE, ZERO, FunctionTable, map_pairs
from parametric.errors import Error
from parametric.graph.ends import components_by
from parametric.graph.graph import Graph, keep_edges, sorted_by
from parametric.statespace.sparse import Rows
from parametric.support.arrays import Ints, Mask, gather_segments, indices_of, starts_of


def at_most(functions: FunctionTable, left: Ints, right: Ints) -> Mask:
    """Compare constants, given by index."""

    def compare(first: int, second: int) -> int:
        return int(functions[first].evaluate([]) <= functions[second].evaluate([]))

    return map_pairs(compare, left, right).astype(np.bool_)


def tighten(functions: FunctionTable, rows: Rows, upper: Ints) -> tuple[Rows, Ints]:
    """Shrink each interval to what some distribution reaches, and drop the edges that none uses."""
    choice = Graph(rows).edge_choice
    least, most = (functions.segment_sums(rows.edge_start, ends) for ends in (rows.weight, upper))
    one = np.full_like(least, ONE)
    if not (at_most(functions, least, one) & at_most(functions, one, most)).all():
        raise Error("no distribution fits the intervals of some state")
    highest = functions.combine(operator.add, rows.weight, functions.combine(operator.sub, one, least)[choice])
    lowest = functions.combine(operator.add, upper, functions.combine(operator.sub, one, most)[choice])
    lower = np.where(at_most(functions, lowest, rows.weight), rows.weight, lowest)
    upper = np.where(at_most(functions, upper, highest), upper, highest)
    return keep_edges(replace(rows, weight=lower), upper != ZERO), upper[upper != ZERO]


def traps(functions: FunctionTable, rows: Rows, upper: Ints, within: Mask) -> tuple[Ints, Mask]:
    """The maximal sets of these states in which scheduler and nature together can stay and visit each state.

    Gives each state's set (-1 outside), and the choices with which they can stay.
    """
    graph = Graph(rows)
    staying = within[graph.choice_state]
    inside = staying[graph.edge_choice] & within[rows.target]
    while True:
        component = components_by(graph, inside)
        kept = inside & (component[rows.target] == component[graph.edge_state])
        room = functions.segment_sums(rows.edge_start, np.where(kept, upper, np.int32(ZERO)))
        staying &= at_most(functions, np.full_like(room, ONE), room)
        staying &= ~graph.choices_with(~kept & (rows.weight != ZERO))
        kept &= staying[graph.edge_choice]
        if np.array_equal(kept, inside):
            return np.where(graph.states_with(staying), component, np.int32(-1)), staying
        inside = kept


def close_traps(rows: Rows, upper: Ints, trap: Ints) -> tuple[Rows, Ints, Ints]:
    """Stay in each trap for ever. Also gives each choice's old index, or -1."""
    trapped = indices_of(trap >= 0)
    graph = Graph(rows)
    return _rewire(rows, upper, trap[graph.choice_state] < 0, graph.choice_state, trapped, trapped)


def open_traps(rows: Rows, upper: Ints, trap: Ints, staying: Mask) -> tuple[Rows, Ints, Ints]:
    """Let one state of each trap offer all its ways out. By trying often enough, nature takes any edge surely."""
    graph, trapped = Graph(rows), indices_of(trap >= 0)
    hub = np.arange(rows.num_states, dtype=np.int32)
    leader = np.zeros(rows.num_states, np.int32)
    leader[trap[trapped]] = trapped
    hub[trapped] = leader[trap[trapped]]
    exits = staying[graph.edge_choice] & (trap[rows.target] != trap[graph.edge_state])
    has_way_out = np.zeros(rows.num_states, np.bool_)
    has_way_out[hub[graph.edge_state[exits]]] = has_way_out[hub[graph.choice_state[~staying]]] = True
    others = trapped[~has_way_out[trapped]]
    sources = np.append(hub[graph.edge_state[exits]], others)
    return _rewire(rows, upper, ~staying, hub[graph.choice_state], sources, np.append(rows.target[exits], hub[others]))


def _rewire(rows: Rows, upper: Ints, kept: Mask, owner: Ints, sources: Ints, targets: Ints) -> tuple[Rows, Ints, Ints]:
    """Hand the kept choices to their new owners, and add a sure move from each source to its target."""
    old = np.append(indices_of(kept), rows.num_choices + np.arange(len(sources), dtype=np.int32))
    choice_start, order = sorted_by(np.append(owner[kept], sources), rows.num_states)
    sure = np.full(len(sources), ONE, np.int32)
    edge_start, edges = gather_segments(starts_of(np.append(np.diff(rows.edge_start), sure)), old[order])
    rewired = Rows(
        choice_start, edge_start, np.append(rows.target, targets)[edges], np.append(rows.weight, sure)[edges]
    )
    return rewired, np.append(upper, sure)[edges], np.where(old[order] < rows.num_choices, old[order], np.int32(-1))
