import itertools

import numpy as np

from parametric.graph.attraction import attract
from parametric.graph.ends import end_components
from parametric.graph.graph import Graph
from parametric.statespace.sparse import Rows
from parametric.support.arrays import mask_of, starts_of


def graph_of(states):
    choices = list(itertools.chain(*states))
    target = np.array(list(itertools.chain(*choices)), np.int32)
    choice_start, edge_start = (starts_of(np.array(list(map(len, each)), int)) for each in (states, choices))
    return Graph(Rows(choice_start, edge_start, target, np.ones_like(target)))


def random_states(random, size):
    def choice(state):
        return np.clip(state + random.integers(-2, 4, random.integers(1, 3)), 0, size - 1).tolist()

    return [[choice(state) for _ in range(random.integers(0, 4))] for state in range(size)]


def naive_inside(states):
    """Remove each choice from whose targets its own state cannot be reached, until none is left."""
    kept = {(state, index) for state, choices in enumerate(states) for index in range(len(choices))}
    while True:
        reach = np.eye(len(states), dtype=bool)
        for state, index in kept:
            reach[state, states[state][index]] = True
        for middle in range(len(states)):
            reach |= reach[:, [middle]] & reach[[middle]]
        staying = {(state, index) for state, index in kept if reach[states[state][index], state].all()}
        if staying == kept:
            inside = [(state, index) in kept for state, choices in enumerate(states) for index in range(len(choices))]
            return inside, reach
        kept = staying


def test_end_components_of_random_graphs():
    random = np.random.default_rng(2)
    for _ in range(400):
        states = random_states(random, random.integers(1, 40))
        ends, (inside, reach) = end_components(graph_of(states)), naive_inside(states)
        assert ends.inside.tolist() == inside
        members = np.flatnonzero(ends.component >= 0)
        assert ((ends.component[members, None] == ends.component[members]) == reach[np.ix_(members, members)]).all()
        assert ends.size == len(set(ends.component[members]))


def test_a_long_walk_with_a_small_cycle_at_each_step():
    """Each global search alone would peel off one step."""
    size = 100_000
    walk = [[[max(step - 1, 0), step + 1], [size + 1 + step]] for step in range(size)]
    ends = end_components(graph_of([*walk, [], *([[step]] for step in range(size))]))
    assert ends.size == size


def test_edges_that_may_vanish_attract_only_all_together():
    graph, seeds = graph_of([[[0, 2]], [[2, 2]], []]), mask_of(np.array([2]), 3)
    assert attract(graph, seeds).states.tolist() == [True, True, True]
    assert attract(graph, seeds, firm=np.zeros(4, bool)).states.tolist() == [False, True, True]
