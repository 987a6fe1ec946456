import math

import pytest

import parametric
import regions

HILL = """ctmc const double k;
module m x : [1..4];
  [] x<4 -> pow(x, 2.5) / (1 + pow(x, 2.5)) : (x'=x+1);
  [] x=1 -> k : (x'=4);
endmodule
rewards true : log(2, 10); endrewards"""


def test_irrational_rates_and_rewards_have_bounds():
    result = parametric.check(parametric.parse(HILL), "R=? [F x=4]", at={"k": 0})
    expected = math.log10(2) * sum(1 + x**-2.5 for x in (1, 2, 3))
    assert result.lower <= expected <= result.upper and result.value == pytest.approx(expected, rel=1e-12)
    assert regions.verify(parametric.parse(HILL), "T<=4.3 [F x=4]", {"k": (0, 1)}).verdict == "safe"


def test_irrational_probabilities_sum_to_one():
    text = """dtmc formula r = pow(0.5, 0.5);
    module m s : [0..3]; [] s=0 -> r/3:(s'=1) + 2*r/3:(s'=2) + {}:(s'=3); endmodule"""
    assert parametric.check(parametric.parse(text.format("1-r")), "P=? [F s=3]").value == pytest.approx(1 - 0.5**0.5)
    with pytest.raises(parametric.Error, match="sum to"):
        parametric.check(parametric.parse(text.format("0.2928")), "P=? [F s=3]")


@pytest.mark.parametrize(
    "call",
    [
        lambda model: parametric.solve(model, "T=? [F x=4]").function,
        lambda model: parametric.solve(model, "T=? [F x=4]", form="circuit")(k=1),
        lambda model: parametric.check(model, "T=? [F x=4]", at={"k": 0}, exact=True),
        lambda model: parametric.check(model, "filter(max, pow(x+1, 0.5))", at={"k": 0}, exact=True),
    ],
)
def test_nothing_exact_is_claimed_of_them(call):
    with pytest.raises(parametric.UnsupportedError, match="irrational"):
        call(parametric.parse(HILL))
