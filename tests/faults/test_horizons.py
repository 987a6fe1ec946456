"""A bound on steps or time ends the exploration."""

import math
from fractions import Fraction

import pytest
from scipy.stats import poisson

import parametric
import regions

COUNTER = """{} const double p; module m n : int init 0; lost : bool;
    [] !lost -> p:(lost'=true) + 1-p:(n'=n+1); endmodule rewards true : n; endrewards"""
QUARTER = {"p": "1/4"}


@pytest.mark.parametrize("kind", ["dtmc", "mdp"])
@pytest.mark.parametrize(
    ("query", "value"),
    [
        ("P{}=? [F<=3 lost]", Fraction(37, 64)),
        ("P{}=? [F<=0 lost]", 0),
        ("P{}=? [G<=3 !lost]", Fraction(27, 64)),
        ("P{}=? [!lost U[2,3] n=3]", Fraction(27, 64)),
        ("P{}=? [F<=3 lost || F<=2 n=2]", Fraction(1, 4)),
        ("R{}=? [I=2]", Fraction(3, 4) + Fraction(9, 16)),
        ("R{}=? [C<=3]", 2 * Fraction(3, 4) + Fraction(9, 16)),
        ('P{}=? [F<=3 "deadlock"]', Fraction(37, 64)),
    ],
)
def test_steps_on_a_counter_without_a_range(kind, query, value):
    model, query = parametric.parse(COUNTER.format(kind)), query.format("min" * (kind == "mdp"))
    assert parametric.check(model, query, QUARTER, exact=True).value == value
    assert parametric.solve(model, query)(p=Fraction(1, 4)) == value


def test_other_calls_stop_at_the_bound():
    model = parametric.parse(COUNTER.format("dtmc"))
    assert regions.verify(model, "P>=0.5 [F<=3 lost]", {"p": (0.25, 1)}).verdict == "safe"
    assert parametric.counterexample(model, "P<=0.5 [F<=3 lost]", QUARTER).model.num_states < 10
    curve = parametric.check(model, "P=? [F<=1 lost]", QUARTER, times=[5, 1, 3])
    assert curve.value == pytest.approx([1 - 0.75**steps for steps in (5, 1, 3)])


def test_earlier_explorations_change_no_answer():
    text = COUNTER.format("dtmc").replace("!lost ->", "!lost & n<6 ->")
    model = parametric.parse(text)
    for steps in 2, 9, 3, 7, 6, 2, 0, 5:
        assert parametric.check(model, f"P=? [F<={steps} lost]", QUARTER).value == pytest.approx(
            1 - 0.75 ** min(steps, 6)
        )
        assert model.num_states == 13


def test_time_on_a_counter_without_a_range():
    model = parametric.parse(COUNTER.format("ctmc"))
    for query, value in [
        ("P=? [F<=2 lost]", 1 - math.exp(-0.5)),
        ("P=? [G<=2 !lost]", math.exp(-0.5)),
        ("P=? [F[1,2] !lost]", math.exp(-0.25)),
        ("P=? [F<=20000 n=-1]", 0),
    ]:
        result = parametric.check(model, query, QUARTER)
        assert result.lower <= value <= result.upper and result.value == pytest.approx(value, abs=1e-200, rel=1e-6)
    assert parametric.check(model, "P=? [F<=5000 n=5100]", {"p": 0}).value == pytest.approx(poisson.sf(5099, 5000))
    assert parametric.check(model, "P>0 [F<=2 lost]", QUARTER).value is True
    assert regions.verify(model, "P>=0.3 [F<=2 lost]", {"p": (0.25, 0.75)}).verdict == "safe"


def test_a_goal_beyond_the_frontier_is_not_impossible():
    text = "ctmc module m n : [0..9000]; [] n<9000 -> 1:(n'=n+1); endmodule"
    assert parametric.check(parametric.parse(text), "P>0 [F<=1 n=9000]").value is True
    assert parametric.check(parametric.parse(text), "P>0 [F<=1 n=9001]").value is False
    assert parametric.check(parametric.parse(text), "P=? [F<=1 n=9000]").upper > 0
