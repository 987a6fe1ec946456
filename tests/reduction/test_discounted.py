"""Discounted rewards against Storm and against their equations."""

from fractions import Fraction

import pytest
from hypothesis import given, settings

import parametric
from tests.support.random_models import models, points
from tests.support.storm import storm_exact

RETRY = """dtmc const double p; const double g = 0.5; module m s:[0..1]; discount:[0..1];
    [a] s=0 -> p:(s'=1) + 1-p:true; endmodule rewards s=0 : 1; [a] true : 2; endrewards"""


@pytest.mark.parametrize("kind", ["dtmc", "mdp"])
@pytest.mark.parametrize("path", ["Cdiscount=9/10", "C<=3discount=1/2"])
def test_random_models_agree_with_storm(stormpy, kind, path):
    @settings(max_examples=10)
    @given(models(kind), points(borders=False))
    def compare(random_model, point):
        model = parametric.parse(random_model.text)
        for aim in "min", "max":
            query = f'R{{"r"}}{aim}=? [{path}]'
            expected = storm_exact(stormpy, random_model.text, query, point, floats=True)
            assert parametric.check(model, query, point).value == pytest.approx(float(expected), rel=1e-4, abs=1e-4)

    compare()


def test_the_function_and_its_borders():
    model, p = parametric.parse(RETRY), parametric.RationalFunction.parameter("p")
    assert parametric.solve(model, "R=? [Cdiscount=g]").function == 3 / (1 - (1 - p) / 2)
    assert parametric.solve(model, "R=? [Cdiscount=0.9]")(p=0) == 30
    assert parametric.solve(model, "R=? [C<=2 discount=g]").function == 3 + 3 * (1 - p) / 2
    assert parametric.check(model, "R=? [Cdiscount=0]", {"p": 0.5}, exact=True).value == 3
    assert parametric.check(model, "P=? [F<=2 discount=0]", {"p": 0.5}, exact=True).value == Fraction(1)


@pytest.mark.parametrize("factor", ["1", "1.5", "-0.1", "p", "s"])
def test_a_factor_out_of_range_is_refused(factor):
    with pytest.raises(parametric.Error, match="discount"):
        parametric.parse(RETRY).resolve(f"R=? [Cdiscount={factor}]")
