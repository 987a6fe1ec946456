"""Cases that random models miss: signs in cycles, several costs, sharp assumptions, sizes."""

import math
import os
from fractions import Fraction

import pytest

import parametric
from parametric.elimination.exact import solve_exactly
from parametric.reduction.prepare import prepare
from parametric.statespace.points import signs_at
from tests.reduction.answers import answer, values
from tests.support.paths import DATA
from tests.support.random_models import random_model, random_point
from tests.support.storm import storm_exact

HALF = (Fraction(1, 2),)


def small(kind, commands, rewards=""):
    return parametric.parse(f"{kind} const double p; module m s:[0..9]; {commands} endmodule {rewards}")


def generic(model, text):
    return prepare(model, model.resolve(text).expression).reduce(lambda _: 1)


LOOP = "[there] s=0 -> (s'=1); [back] s=1 -> (s'=0); [leave] s=0 -> (s'=2);"
FORK = "[] s=0 -> p:(s'=1) + 1-p:(s'=2); [there] s=1 -> true; [back] s=2 -> true;"


@pytest.mark.parametrize(
    ("commands", "there", "back", "text", "expected"),
    [
        (LOOP, -1, 0, "Rmin=? [F s=2]", -math.inf),
        (LOOP, 1, 0, "Rmin=? [F s=2]", 5),
        (LOOP, -1, 0, "Rmax=? [F s=2]", math.inf),
        (LOOP, -1, 0, "Rmax=? [C]", 5),
        (LOOP, -1, 0, "Rmin=? [C]", -math.inf),
        (LOOP, 0, 0, "Rmin=? [C]", 0),
        (LOOP, "p-1/2", 0, "Rmin=? [C]", 0),
        (LOOP, -1, 2, "Rmin=? [F s=2]", "alternate"),
        (LOOP, -1, 2, "Rmax=? [C]", "alternate"),
        (FORK, -1, 0, "Rmax=? [C]", -math.inf),
        (FORK, -1, 1, "Rmax=? [C]", "no mean"),
        (FORK + "[leave] s=0 -> (s'=3);", -1, 0, "Rmax=? [C]", 5),
    ],
)
def test_signs_in_cycles(commands, there, back, text, expected):
    rewards = f"rewards [there] true : {there}; [back] true : {back}; [leave] true : 5; endrewards"
    model = small("mdp", commands + "[leave] s=9 -> true;", rewards)
    if isinstance(expected, str):
        with pytest.raises(parametric.Error, match=expected):
            answer(model, text, HALF)
    else:
        assert answer(model, text, HALF)[0] == expected


COSTLY = """[x] s=0 -> p:(s'=1) + 1-p:(s'=0); [y] s=1 -> (s'=2);"""
COSTS = 'rewards "a" [x] true : 1/3; endrewards rewards "b" s=1 : 2; endrewards rewards "c" true : p; endrewards'


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ('{"a"}<=1', Fraction(7, 8)),
        ('{"a"}<1', Fraction(3, 4)),
        ('{"a"}>0.5,{"a"}<=1', Fraction(3, 8)),
        ('{"a"}>=1,{"b"}<=2', Fraction(1, 4)),
        ('{"a"}<=1,{"b"}<2', 0),
        ('{"b"}<=1000000000000', 1),
    ],
)
def test_cost_bounds(bounds, expected):
    assert answer(small("dtmc", COSTLY, COSTS), f"P=? [F{bounds} s=2]", HALF)[0] == expected


def test_a_cost_may_not_be_a_parameter():
    with pytest.raises(parametric.UnsupportedError, match=r"'c'.*parameters"):
        answer(small("dtmc", COSTLY, COSTS), 'P=? [F{"c"}<=1 s=2]', HALF)


@pytest.mark.parametrize(("kind", "operator"), [("dtmc", "P"), ("mdp", "Pmin"), ("mdp", "Pmax")])
def test_conditional_probabilities_agree_with_storm(stormpy, kind, operator):
    text = operator + '=? [F "b" || F !"a"]'
    for seed in range(25):
        source, point = random_model(seed, kind), random_point(seed, borders=False)
        [value] = answer(parametric.parse(source.text), text, tuple(point.values()), all_states=False)
        assert value is None or value == storm_exact(stormpy, source.text, text, point), seed


def test_an_acyclic_problem_assumes_nothing():
    model = parametric.load(DATA / "brp.pm", constants={"N": 4, "MAX": 2})
    assert not generic(model, 'P=? [F "failed"]').assumed


def test_a_retry_survives_the_loss_of_its_loop_only():
    model = small("dtmc", "[] s=0 -> p:(s'=0) + 1-p:(s'=1); [] s=1 -> p/2:(s'=2) + 1-p/2:(s'=3);")
    reduction = generic(model, "P=? [F s=2]")
    vanishing_at = {
        value: [each for each in reduction.assumed if not signs_at(model.functions, [Fraction(value)])(each)]
        for value in (0, 1)
    }
    assert len(reduction.assumed) == 2
    assert reduction.survives(vanishing_at[0]) and not reduction.survives(vanishing_at[1])


def test_equal_signs_share_one_reduction():
    model = small("dtmc", "[] s=0 -> p:(s'=1) + 1-p:(s'=2);")
    prepared = prepare(model, model.resolve("P=? [F s=1]").expression)
    first, second, border = (prepared.reduce(signs_at(model.functions, [Fraction(n, 3)])) for n in (1, 2, 3))
    assert first is second is not border


def test_crowds_is_as_small_with_more_members():
    models = [parametric.load(DATA / "crowds.pm", constants={"TotalRuns": 3, "CrowdSize": size}) for size in (4, 8)]
    few, many = (generic(model, 'P=? [F "exposed"]').problem.rows.num_states for model in models)
    assert few == many < 50


def test_a_chain_a_million_states_deep():
    model = parametric.parse("dtmc module m x:[0..1000000]; [] x<1000000 -> (x'=x+1); endmodule")
    assert answer(model, "T=? [F x=1000000]", all_states=False) == [10**6]


def twins(seed, kind):
    """Two interleaved copies of a random module, so that much is bisimilar."""
    text = random_model(seed, kind, degree=1).text
    twin = "module n = m [s=t, x=u, y=v, z=w] endmodule\n" if kind == "mdp" else "module n = m [s=t, x=u] endmodule\n"
    return text[: text.index("label")] + twin + 'rewards "r" s=t : 1; s+t=3 : p; endrewards'


@pytest.mark.parametrize(("kind", "optimum"), [("dtmc", ""), ("ctmc", ""), ("mdp", "min"), ("mdp", "max")])
def test_symmetric_models_agree_with_storm(stormpy, kind, optimum):
    texts = ["P{}=? [s+t!=3 U s+t>4]", "P{}=? [G s+t!=4]", 'R{{"r"}}{}=? [F s+t>3]']
    for seed in range(int(os.environ.get("RANDOM_MODELS", "9"))):
        source, point, text = twins(seed, kind), random_point(seed, borders=False), texts[seed % 3].format(optimum)
        value = answer(parametric.parse(source), text, tuple(point.values()), all_states=False)
        assert value == [storm_exact(stormpy, source, text, point)], seed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("P=? [F<=2 s=1]", 1 - math.exp(-1)),
        ("P=? [G<=2 s=0]", math.exp(-1)),
        ("P=? [s=0 U>=2 s=1]", math.exp(-1)),
        ("P=? [s=0 U[2,4] s=1]", math.exp(-1) - math.exp(-2)),
        ("P=? [s=1 U>0 s=0]", 0),
        ("P=? [s=1 U>=0 s=0]", 1),
        ("R=? [C<=2]", 2 - 2 * math.exp(-1)),
        ("R=? [I=2]", math.exp(-1)),
    ],
)
def test_time_bounds(text, expected):
    model = small("ctmc", "[] s=0 -> p:(s'=1) + 3:true;", "rewards s=0 : 1; endrewards")
    assert parametric.check(model, text, {"p": 0.5}).value == pytest.approx(expected)


@pytest.mark.parametrize("text", ["P{}=? [s+t!=3 U s+t>4]", "R{}=? [F s+t>3]", "R{}=? [C]", "LRA{}=? [s=t]"])
def test_policies_are_carried_back_through_merged_states(text):
    for seed in range(int(os.environ.get("RANDOM_MODELS", "8"))):
        model, point = parametric.parse(twins(seed, "mdp")), tuple(random_point(seed).values())
        query = model.resolve(text.format("max" if seed % 2 else "min")).expression
        reduction = prepare(model, query, all_states=True, policy=True).reduce(signs_at(model.functions, point))
        induced = model.restrict(choices=reduction.lift_policy(solve_exactly(reduction.problem, point).policy))
        assert answer(induced, text.format(""), point) == values(reduction, point), seed
