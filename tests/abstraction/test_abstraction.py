from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings, strategies

import parametric
from tests.support.paths import DATA
from tests.support.random_models import models, points

GROUPINGS = strategies.sampled_from([[], ["s>2"], ["mod(s,2)"], ["floor(s/2)"], ['"b"'], ['"a"', '"b"']])
ALWAYS = ['P{}=? ["a" U "b"]', 'P{}=? [G "a"]', 'P{}=? ["a" U<=3 "b"]', 'P{}=? [G<=2 "a"]', 'P{}=? [F[1,3] "b"]']
ALWAYS += ['P{}=? [F>=2 "b"]', 'R{{"r"}}{}=? [F "b"]', 'R{{"r"}}{}=? [C<=3]', 'R{{"r"}}{}=? [I=2]', 'LRA{}=? ["a"]']
ALWAYS += ['R{{"r"}}{}=? [S]', 'R{{"r"}}{}=? [C]', 'T{}=? [F "b"]', 'P{}=? [F P>0.37 [F<=2 "b"]]']


def query_for(random_model, template, aim):
    return template.format(aim if random_model.kind == "mdp" else "")


@settings(max_examples=100)
@given(models(), points(), GROUPINGS, strategies.sampled_from(ALWAYS), strategies.sampled_from(["min", "max"]))
def test_bounds_contain_the_concrete_value_and_close_in_on_it(random_model, point, by, template, aim):
    model, query = parametric.parse(random_model.text), query_for(random_model, template, aim)
    concrete = parametric.check(model, query, at=point)
    coarse = parametric.abstract(model, by=by, at=point)
    fine = coarse.refine(query, width=1e-5)
    for result in coarse.check(query), fine.check(query):
        assert result.lower <= concrete.upper and concrete.lower <= result.upper
    assert fine.check(query).width <= 1e-5 * max(1, concrete.lower)


@given(models(), points(), GROUPINGS, strategies.sampled_from(["P>=0.37", "P<0.37", "P>0", "P<=0.81"]))
def test_a_definite_verdict_holds_for_the_original(random_model, point, by, bound):
    model, condition = parametric.parse(random_model.text), f'{bound} ["a" U "b"] | !(P>0.61 [G<=2 "a"])'
    holds = parametric.check(model, condition, at=point).value
    abstraction = parametric.abstract(model, by=by, at=point)
    assert abstraction.check(condition).verdict in (holds, None)
    assert abstraction.refine(condition).check(condition).verdict is holds


def test_intervals_and_labels_of_a_walk():
    model = parametric.parse(
        "dtmc module m x : [0..3]; [] x<3 -> (x+1)/4:(x'=3) + 1-(x+1)/4:(x'=min(x+1,2)); endmodule"
        ' label "odd" = x=1|x=3;'
    )
    abstraction = parametric.abstract(model, by="x=3")
    quarter = Fraction(1, 4)
    assert abstraction.transitions(0) == [{0: (quarter, 3 * quarter), 1: (quarter, 3 * quarter)}]
    assert abstraction.label("odd") == [None, True]
    assert abstraction.check("P>=0.2 [X x=3]").verdict is True
    assert abstraction.check("P>=0.5 [X x=3]").verdict is None
    assert abstraction.check("P>=0.8 [X x=3]").verdict is False


def test_a_curve_of_bounds_encloses_the_exact_curve():
    model = parametric.load(DATA / "enzyme.sm", constants={"SUBSTRATES": 6, "ENZYMES": 3})
    query, times = "P=? [F<=1 product>=2]", [0, 200, 700, 2000]
    exact = parametric.check(model, query, times=times)
    coarse = parametric.abstract(model, by="min(product,2)")
    fine = coarse.refine("P=? [F<=700 product>=2]", width=0.01)
    for bounds in coarse.check(query, times=times), fine.check(query, times=times):
        assert np.all(bounds.lower <= exact.upper) and np.all(exact.lower <= bounds.upper)
    assert bounds.width.max() < 0.02 and fine.num_states < model.num_states


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: parametric.abstract(model, by=["s"]), "parameter p"),
        (lambda model: parametric.abstract(model, by=["z"], at={"p": 0.5}), "z"),
        (lambda model: parametric.abstract(model, by=["p"], at={"p": 0.5}), "variables alone"),
        (lambda model: parametric.abstract(model, by=[], at={"p": 0.5}).check("filter(max, P=? [F s=1])"), "filters"),
    ],
)
def test_bad_input_is_named(call, message):
    model = parametric.parse("dtmc const double p; module m s : [0..1]; [] s=0 -> p:(s'=1) + 1-p:true; endmodule")
    with pytest.raises(parametric.Error, match=message):
        call(model)
