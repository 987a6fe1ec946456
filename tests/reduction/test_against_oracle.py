"""Every reduction against brute force, at the point it was made for and at each other one that it claims."""

import os
from fractions import Fraction

import numpy as np
import pytest

import parametric
from parametric.elimination.exact import solve_exactly
from parametric.graph.ends import end_components
from parametric.graph.graph import Graph, keep_edges
from parametric.reduction.prepare import prepare
from parametric.reduction.problem import Ratio, Steps
from parametric.statespace.points import signs_at
from tests.reduction import reference
from tests.reduction.answers import GRID, values
from tests.support.oracle import Oracle
from tests.support.random_models import random_model

SEEDS = int(os.environ.get("RANDOM_MODELS", "6"))


def other(best):
    return min if best is max else max


def outside(oracle, label):
    return set(oracle.states) - oracle.labels[label]


# The text, with {} for the optimum, and the value in each state.
UNTIMED = {
    'P{}=? ["a" U "b"]': lambda oracle, best: oracle.until("a", "b", best),
    'P{}=? [F "b"]': lambda oracle, best: oracle.until(True, "b", best),
    'P{}=? [G "a"]': lambda oracle, best: [1 - x for x in oracle.until(True, outside(oracle, "a"), other(best))],
    'P{}=? [X "b"]': lambda oracle, best: oracle.next("b", best),
    'R{{"r"}}{}=? [F "b"]': lambda oracle, best: oracle.reach_reward("b", best),
    'T{}=? [F "b"]': lambda oracle, best: oracle.reach_reward("b", best, time=True),
    'R{{"r"}}{}=? [C]': lambda oracle, best: oracle.total_reward(best),
    'R{{"r"}}{}=? [S]': lambda oracle, best: oracle.long_run(None, best),
    'LRA{}=? ["a"]': lambda oracle, best: oracle.long_run("a", best),
}
STEPPED = {
    'P{}=? ["a" U<=3 "b"]': lambda oracle, best: oracle.until("a", "b", best, steps=3),
    'P{}=? [G<=2 "a"]': lambda oracle, best: [1 - x for x in oracle.until(True, outside(oracle, "a"), other(best), 2)],
    'P{}=? ["a" U>=2 "b"]': lambda oracle, best: reference.window(oracle, best, 2, None),
    'P{}=? ["a" U[1,3] "b"]': lambda oracle, best: reference.window(oracle, best, 1, 3),
    'R{{"r"}}{}=? [C<=3]': lambda oracle, best: oracle.cumulative(3, best),
    'R{{"r"}}{}=? [I=2]': lambda oracle, best: oracle.instant(2, best),
}
UNFOLDED = {
    'P{}=? ["a" U{{"cost"}}<=2 "b"]': lambda oracle, best: reference.cost_bounded(oracle, best, 0, 2),
    'P{}=? ["a" U{{"cost"}}>1 "b"]': lambda oracle, best: reference.cost_bounded(oracle, best, 2, None),
    'P{}=? [F "b" || F !"a"]': lambda oracle, best: reference.conditional(oracle, best),
}
CHAINS_ONLY = {'R{{"r"}}{}=? [F "b" || F !"a"]': lambda oracle, best: reference.conditional_reward(oracle)}
QUERIES = UNTIMED | STEPPED | UNFOLDED | CHAINS_ONLY
CASES = [
    (kind, text, best)
    for kind, texts, optima in [
        ("dtmc", QUERIES, [None]),
        ("ctmc", UNTIMED | UNFOLDED | CHAINS_ONLY, [None]),
        ("mdp", UNTIMED | STEPPED | UNFOLDED, [min, max]),
    ]
    for text in texts
    for best in optima
]


def oracle_at(source, point):
    named = dict(zip("pq", point, strict=True))
    oracle = Oracle(source, named)
    oracle.source, oracle.point = source, named
    return oracle


def holds_at(reduction, signs):
    changed = [function for function, sign in reduction.assumed.items() if signs(function) != sign]
    return not changed or (not any(map(signs, changed)) and reduction.survives(changed))


def require_invariants(problem, signs):
    """Rows are distributions, and staying for ever in an end component costs the optimiser without limit."""
    rows = keep_edges(problem.rows, np.array([signs(weight) != 0 for weight in problem.rows.weight.tolist()], bool))
    graph = Graph(rows)
    assert np.diff(rows.edge_start).all()
    if isinstance(problem.horizon, Ratio):
        assert end_components(graph).inside.all()
    elif not isinstance(problem.horizon, Steps):
        cost = np.array([signs(reward) for reward in problem.reward.tolist()], int) * (-1 if problem.maximize else 1)
        assert (cost[end_components(graph).inside] >= 0).all()
        assert end_components(graph, cost == 0).size == 0
    if problem.inner is not None:
        require_invariants(problem.inner.problem, signs)


@pytest.mark.parametrize(("kind", "text", "best"), CASES)
def test_values_and_claims(kind, text, best):
    for seed in range(SEEDS):
        # The oracle knows no cycle that gains for ever from negative rewards.
        negative = "[C]" not in text and not (best is min and "[F" in text) and seed % 2
        source = random_model(f"{text}{seed}", kind, states=5 if best else 7, negative=negative)
        model = parametric.parse(source.text)
        query = model.resolve(text.format(best.__name__ if best else "")).expression
        prepared = prepare(model, query, all_states=seed % 3 == 0, lump=seed % 4 != 3)
        space = prepared.space
        states = np.arange(space.rows.num_states) if seed % 3 == 0 else space.initial
        numbers = space.values.column("s")[states].tolist()
        points = GRID if not best or SEEDS > 20 else GRID[seed % 2 :: 2]
        signs = [signs_at(model.functions, point) for point in points]
        reductions = {id(each): each for each in map(prepared.reduce, signs)}
        classes = {id(each): each for each in map(prepared.qualitative, signs)} if text[0] in "PL" else {}
        for point, sign in zip(points, signs, strict=True):
            everywhere = QUERIES[text](oracle_at(source, point), best or max)
            expected = [everywhere[number] for number in numbers]
            assert holds_at(prepared.reduce(sign), sign)
            for reduction in reductions.values():
                if holds_at(reduction, sign):
                    require_invariants(reduction.problem, sign)
                    assert values(reduction, point, states) == expected, (seed, point, source)
            for reduction in classes.values():
                if holds_at(reduction, sign):
                    rounded = [value if value in (0, 1, None) else Fraction(1, 2) for value in expected]
                    assert values(reduction, point, states) == rounded, (seed, point, source)


@pytest.mark.parametrize("text", UNTIMED)
@pytest.mark.parametrize("best", [min, max])
def test_lifted_policies_are_optimal_in_every_state(text, best):
    for seed in range(2 * SEEDS):
        source, point = random_model(f"policy{text}{seed}", "mdp", states=5), GRID[seed % 9 if seed % 2 else 0]
        model = parametric.parse(source.text)
        query = model.resolve(text.format(best.__name__)).expression
        prepared = prepare(model, query, all_states=True, policy=True, lump=seed % 4 != 3)
        space, reduction = prepared.space, prepared.reduce(signs_at(model.functions, point))
        policy = reduction.lift_policy(solve_exactly(reduction.problem, point).policy)
        assert (Graph(space.rows).choice_state[policy] == np.arange(len(policy))).all()
        oracle, numbers = oracle_at(source, point), space.values.column("s").tolist()
        optimal = UNTIMED[text](oracle, best)
        for number, choice in zip(numbers, policy.tolist(), strict=True):
            oracle.moves[number] = [oracle.moves[number]["xyz".index(space.action_names[space.action[choice]])]]
        induced = UNTIMED[text](oracle, best)
        assert [induced[number] for number in numbers] == [optimal[number] for number in numbers], (seed, source)
