"""Bounds hold where weights underflow and values overflow."""

import random
from fractions import Fraction

import pytest

import parametric

WEIGHTS = ["1e-400", "3e-324", "1e-310", "1e-290", "1e-20", "0.25", "0.25"]
REWARDS = ["0", "1", "1e-400", "1e-320", "1e-260", "9e299", "1e300", "1.5e308", "1e400"]
QUERIES = ["P{}=? [F s=3]", "P{}=? [F<=3 s=3]", "P{}=? [G s!=3]", "R{}=? [F s>=3]", "R{}=? [C<=3]", "R{}=? [I=2]"]


def extreme_chain(generator, with_intervals):
    commands = []
    for state in range(3):
        x, y = generator.choices(WEIGHTS, k=2)
        weights = [f"[{x}/2,{x}]", f"[{y}/2,{y}]", "[0.1,1]"] if with_intervals else [x, y, f"1-{x}-{y}"]
        updates = (
            f"{weight}:(s'={target})" for weight, target in zip(weights, generator.sample(range(5), 3), strict=True)
        )
        commands.append(f"[] s={state} -> {' + '.join(updates)};")
    sign = generator.choice(["", "-"])
    rewards = " ".join(f"s={state} : {sign}{generator.choice(REWARDS)};" for state in range(4))
    return parametric.parse(f"dtmc module m s:[0..4]; {' '.join(commands)} endmodule rewards {rewards} endrewards")


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("nature", ["", "min", "max"])
def test_bounds_hold_the_exact_value(seed, nature):
    model = extreme_chain(random.Random(seed), with_intervals=bool(nature))
    groupings = [] if nature else [["s"], ["s>=3", "s=3", "s=0"]]
    for query in (each.format(nature) for each in QUERIES):
        exact = parametric.check(model, query, exact=True).value
        for result in [
            parametric.check(model, query),
            *(parametric.abstract(model, by).check(query) for by in groupings),
        ]:
            assert float(result.lower) <= exact <= float(result.upper), query


def test_an_abstraction_keeps_a_weight_that_underflows():
    model = parametric.parse(
        "dtmc const double p; module m s:[0..2]; [] s=0 -> pow(p,200):(s'=1) + 1-pow(p,200):(s'=2); endmodule"
    )
    assert parametric.abstract(model, ["s"], {"p": 0.01}).check("P>0 [F s=1]").verdict is not False


@pytest.mark.parametrize("reward", ["1e299", "1e300", "-1e300", "2.9e300", "1e308"])
def test_an_abstraction_does_not_clip_large_values(reward):
    model = parametric.parse(
        f"ctmc module m s:[0..1]; [] true -> 3:(s'=1-s); endmodule rewards true : {reward}; endrewards"
    )
    for time in ("0.9", "50"):
        result = parametric.abstract(model, ["s"]).check(f"R=? [C<={time}]")
        assert result.lower <= Fraction(reward) * Fraction(time) <= result.upper


def seesaw(scale):
    return parametric.parse(f"""dtmc module m s:[0..1];
        [] true -> [0.25,0.5]:(s'=1-s) + [0.5,0.75]:true; endmodule rewards s=0:{scale}; s=1:-2*{scale}; endrewards""")


def test_a_long_run_value_of_zero_gets_bounds():
    result = parametric.check(seesaw(1), "Rmax=? [S]")
    assert -1e-6 < result.lower <= 0 <= result.upper < 1e-6


def test_a_long_run_value_without_finite_bounds_is_refused():
    with pytest.raises(parametric.UnsupportedError):
        parametric.check(seesaw("1e305"), "Rmin=? [S]")
