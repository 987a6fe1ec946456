"""Rare events and stiff rates, against closed forms for independent components."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

import parametric
import regions
from parametric.numeric.methods import bounds_at
from parametric.reduction.prepare import prepare
from parametric.support.methods import choosing


def components(failures, repairs):
    modules = "".join(
        f"module m{i} x{i} : bool; [] !x{i} -> {failure}:(x{i}'=true); [] x{i} -> {repair}:(x{i}'=false); endmodule "
        for i, (failure, repair) in enumerate(zip(failures, repairs, strict=True))
    )
    down = "&".join(f"x{i}" for i in range(len(failures)))
    return parametric.parse(f'ctmc {modules} label "down" = {down}; rewards {down} : 1; endrewards')


FAILURES = [(index + 1) * 1e-3 for index in range(8)]
REPAIRS = [1000, 0.01, 3, 700, 0.2, 50, 0.05, 11]


def test_a_rare_outage_in_the_long_run():
    result = parametric.check(components(FAILURES, REPAIRS), 'S=? ["down"]')
    expected = math.prod(failure / (failure + repair) for failure, repair in zip(FAILURES, REPAIRS, strict=True))
    assert result.value == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_rare_outage_at_times_far_beyond_the_repairs():
    times = [0, 0.3, 20, 100.1, 1e7]
    result = parametric.check(components(FAILURES, REPAIRS), "R=? [I=1]", times=times)
    pairs = list(zip(FAILURES, REPAIRS, strict=True))
    expected = [math.prod(-up / (up + down) * math.expm1(-(up + down) * time) for up, down in pairs) for time in times]
    assert result.value == pytest.approx(expected, rel=1e-6, abs=0)


def test_rare_states_of_several_closed_classes():
    model = parametric.parse("""dtmc module m side : [0..2]; n : [0..150];
        [] side=0 -> 1/4 : (side'=1) + 3/4 : (side'=2);
        [] side>0 -> side/10 : (n'=min(n+1, 150)) + 1-side/10 : (n'=max(n-1, 0));
        endmodule""")
    shares = [ratio**20 * (1 - ratio) / (1 - ratio**151) for ratio in (Fraction(1, 9), Fraction(1, 4))]
    result = parametric.check(model, "S=? [n=20]")
    assert result.lower <= shares[0] / 4 + shares[1] * 3 / 4 <= result.upper <= result.lower * (1 + 1e-6)


@pytest.mark.parametrize("length", [900, 20_000])
def test_a_value_near_or_below_the_least_float(length):
    model = parametric.parse(
        f"dtmc module m x : [-1..{length}] init 0; [] x>=0 & x<{length} -> 0.5 : (x'=x+1) + 0.5 : (x'=-1); endmodule"
    )
    result = parametric.check(model, f"P=? [F x={length}]")
    assert result.lower <= Fraction(1, 2**length) <= result.upper <= max(result.lower * (1 + 1e-6), math.ulp(0))


@pytest.mark.parametrize("query", ["P=? [F<=3000 x=0]", "R=? [C<=777.7]", "P=? [x>0 U[90,5000] x=3]", "R=? [I=0.1]"])
@pytest.mark.parametrize("seed", range(3))
def test_squaring_encloses_the_exponential(seed, query):
    chance = random.Random(seed)
    commands = "".join(
        f"[] x={state} -> {chance.randint(1, 9)}e{chance.randint(-9, 2)} : (x'={target});"
        for state in range(12)
        for target in ((state + 1) % 12, chance.randrange(12), chance.randrange(12))
    )
    model = parametric.parse(f"ctmc module m x : [0..11] init 1; {commands} endmodule rewards x>7 : x/3; endrewards")
    problem = prepare(model, model.resolve(query).expression).reduce(lambda _: 1).problem
    states = np.arange(problem.rows.num_states, dtype=np.int32)
    with choosing(force=["squaring"], forbid=["uniformisation", "exponential"]):
        squared = bounds_at(problem, [[]], states)
    with choosing(force=["exponential"]):
        close = bounds_at(problem, [[]], states, 1e-12)
    assert (squared.lower <= close.upper).all()
    assert (close.lower <= squared.upper).all()
    assert (squared.upper - squared.lower <= 1e-5 * squared.upper + 1e-40).all()


@pytest.mark.parametrize("query", ["Pmax=? [F goal]", "LRAmax=? [goal]", "1 - Pmin=? [G !goal]"])
def test_a_policy_that_can_linger_almost_for_ever(query):
    moves = {"y<N": "y'=y+1", "y>0": "y'=y-1", "x<N": "x'=x+1", "x>0": "x'=x-1"}
    slips = "0.005 : (x'=max(x-1, 0)) + 0.005 : (y'=max(y-1, 0))"
    commands = "".join(f"[] {room} & !pit & !goal -> 0.99 : ({move}) + {slips};" for room, move in moves.items())
    model = parametric.parse(f"""mdp const N = 40; formula pit = mod(7*x + 3*y, 11)=5; formula goal = x=N & y=N;
        module grid x : [0..N]; y : [0..N]; {commands} endmodule""")
    soon = parametric.check(model, "Pmax=? [F<=2000 goal]").value
    assert parametric.check(model, query).value == pytest.approx(soon, rel=1e-6)
    if query.startswith("Pmax"):
        induced = parametric.check(model, query).policy.apply()
        assert parametric.check(induced, "P=? [F goal]").value == pytest.approx(soon, rel=1e-6)


def test_a_negligible_value_within_many_steps():
    model = parametric.parse("""dtmc module m x : [0..1000];
        [] x<1000 -> 0.01 : (x'=x+1) + 0.99 : (x'=max(x-1, 0)); endmodule""")
    result = parametric.check(model, "P=? [F<=5000 x=1000]")
    assert result.value == result.lower == 0 < result.upper < 1e-230


@pytest.mark.parametrize("size", [25, 70])
def test_a_box_is_bounded_although_a_policy_can_linger(size):
    moves = {"y<N": "y'=y+1", "y>0": "y'=y-1", "x<N": "x'=x+1", "x>0": "x'=x-1"}
    slips = "(1-p)/2 : (x'=max(x-1, 0)) + (1-p)/2 : (y'=max(y-1, 0))"
    commands = "".join(f"[] {room} & !pit & !goal -> p : ({move}) + {slips};" for room, move in moves.items())
    model = parametric.parse(f"""mdp const double p; const N = {size}; formula pit = mod(7*x + 3*y, 11)=5;
        formula goal = x=N & y=N; module grid x : [0..N]; y : [0..N]; {commands} endmodule""")
    soon = parametric.check(model, "Pmax=? [F<=2000 goal]", at={"p": 0.95}).value
    for bound in f"<={soon + 0.02:.3f}", f">={soon - 0.02:.3f}":
        assert regions.verify(model, f"Pmax{bound} [F goal]", {"p": (0.95, 0.951)}, max_boxes=1).verdict == "safe"
