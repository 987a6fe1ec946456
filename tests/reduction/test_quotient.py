from fractions import Fraction

import numpy as np
import pytest

import parametric
from parametric.reduction.bisimulation import partition_refinement as refinement
from tests.reduction.answers import GRID, answer
from tests.support.random_models import random_model

UNTIMED = ['P{}=? ["a" U "b"]', 'R{{"r"}}{}=? [F "b"]', 'P{}=? [F{{"cost"}}<=2 "b"]']
PRESERVED = {
    ("dtmc", "strong"): [*UNTIMED, 'R{{"r"}}=? [I=2]', 'LRA=? ["a"]', 'R{{"r"}}=? [F "b" || F !"a"]'],
    ("mdp", "strong"): [*UNTIMED, 'R{{"r"}}{}=? [C<=3]'],
    ("ctmc", "strong"): [*UNTIMED, 'P=? [X "b"]'],
    ("dtmc", "weak"): [*UNTIMED, 'R{{"cost"}}=? [C]'],
    ("ctmc", "weak"): [*UNTIMED, 'R{{"r"}}=? [S]'],
}


def chain(*rows, goal="s=0"):
    commands = "\n".join(f"[] s={state} -> {row};" for state, row in enumerate(rows))
    module = f"module m s:[0..{len(rows) - 1}] init {len(rows) - 1}; {commands} endmodule"
    return parametric.parse(f'dtmc const double p; const double q; {module} label "goal" = {goal};')


@pytest.mark.parametrize(("kind", "equivalence"), PRESERVED)
def test_a_quotient_gives_the_same_value_or_refuses_a_border(kind, equivalence):
    merged = 0
    for seed in range(30):
        model = parametric.parse(random_model(seed, kind, states=9, degree=1).text)
        texts = PRESERVED[kind, equivalence]
        text = texts[seed % len(texts)].format("min" * (kind == "mdp"))
        quotient, block = parametric.bisimulation(model, text, equivalence)
        merged += model.num_states - quotient.num_states
        for point in GRID[:: 1 if equivalence == "weak" else 4]:
            try:
                values = answer(quotient, text, point)
            except parametric.Error:
                assert (kind, equivalence) == ("dtmc", "weak") and point != GRID[0]
            else:
                assert [values[each] for each in block] == answer(model, text, point), (seed, point)
    assert merged > 0


def test_sums_of_different_functions_can_be_equal():
    model = chain(
        "true",
        "p/2:(s'=0) + p/2:(s'=0) + q*(1-p):(s'=1) + (1-q)*(1-p):(s'=2)",
        "p:(s'=0) + (1-p):(s'=1)",
        "1/2:(s'=1) + 1/2:(s'=2)",
    )
    assert parametric.bisimulation(model).block.tolist() == [0, 1, 1, 2]


def test_a_fingerprint_collision_decides_nothing(monkeypatch):
    honest = refinement.fingerprints

    def colliding(functions, used, attempt):
        prints, *primes = honest(functions, used, attempt)
        return (prints * (attempt > 0), *primes)

    monkeypatch.setattr(refinement, "fingerprints", colliding)
    model = chain("true", "p:(s'=0) + 1-p:(s'=2)", "q:(s'=0) + 1-q:(s'=1)")
    assert parametric.bisimulation(model).model.num_states == 3


def test_weak_bisimulation_sees_through_silent_cycles_and_lazy_steps():
    model = chain(
        "true",
        "true",
        "1/2:(s'=3) + q/2:(s'=0) + (1-q)/2:(s'=1)",
        "1/5:(s'=2) + 4*q/5:(s'=0) + 4*(1-q)/5:(s'=1)",
        "p:(s'=5) + 1-p:(s'=2)",
        "(s'=4)",
    )
    quotient, _ = parametric.bisimulation(model, kind="weak")
    assert (quotient.num_states, parametric.bisimulation(model).model.num_states) == (3, 6)
    assert answer(quotient, 'P=? [F "goal"]', (Fraction(0), Fraction(1, 3)))[0] == Fraction(1, 3)
    with pytest.raises(parametric.Error, match="p=1"):
        answer(quotient, 'P=? [F "goal"]', (Fraction(1), Fraction(1, 3)))


@pytest.mark.parametrize("kind", ["strong", "weak"])
def test_a_long_symmetric_walk_folds_in_two(kind):
    model = parametric.parse("""dtmc module m x : [-50000..50000] init 0;
        [] x>-50000 & x<50000 -> 1/2:(x'=x+1) + 1/2:(x'=x-1); endmodule label "end" = x=50000 | x=-50000;""")
    _, block = parametric.bisimulation(model, kind=kind)
    # Weakly, every inner state just leads to the end.
    assert np.unique(block).size == (50001 if kind == "strong" else 2)


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ('P=? [F<=3 "goal"]', "weak", "counts steps"),
        ('T=? [F "goal"]', "weak", "counts steps"),
        ('filter(avg, P=? [F "goal"])', "strong", "filter 'avg'"),
        (None, "week", "did you mean 'weak'"),
    ],
)
def test_refusals(text, kind, message):
    with pytest.raises(parametric.Error, match=message):
        parametric.bisimulation(chain("true", "(s'=0)"), text, kind)


def test_a_quotient_refuses_what_it_has_forgotten():
    quotient, _ = parametric.bisimulation(chain("true", "(s'=0)", "(s'=0)", "p:(s'=1) + 1-p:(s'=2)"))
    with pytest.raises(parametric.Error, match="merged"):
        answer(quotient, "P=? [F s=1]", GRID[0])
