"""Weights that are no rational functions, against the same model with the parameter given as a constant."""

import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import parametric
import regions

WEIGHTS = [
    ("min(1, 2*p)", "1-min(1, 2*p)"),
    ("min(1, 3*p)", "max(0, 1-3*p)"),
    ("max(p, 1-p, 0.6)", "1-max(p, 1-p, 0.6)"),
    ("(p>0.3 ? p : 0.9)", "(p>0.3 ? 1-p : 0.1)"),
    ("(p>0.3 & p!=0.5 | s=1 ? 0.2/p : p)", "1-(p>0.3 & p!=0.5 | s=1 ? 0.2/p : p)"),
    ("floor(4*p)/4", "1-floor(4*p)/4"),
    ("ceil(3*p-2)/4+0.5", "0.5-ceil(3*p-2)/4"),
    ("pow(0.5, round(3*p))", "1-pow(0.5, round(3*p))"),
    ("min(1, (s+1)*p)", "1-min(1, (s+1)*p)"),
    ("p*pow(0.5, 0.5)", "1-p/pow(2, 0.5)"),
    ("min(1, p*log(5, 2))", "1-min(1, p*log(5, 2))"),
    ("min(2, 2*p)", "1-min(2, 2*p)"),
]
QUERIES = ["P{}=? [F s=3]", "P{}=? [F<=4 s=3]", "R{}=? [F s>=3]", "R{}=? [C<=3]", "P{}=? [F s=3 || F s=2]"]
POINTS = [Fraction(n, 12) for n in (1, 3, 4, 6, 7, 9, 12)] + [Fraction(3, 10)]


def source(weights, kind="dtmc"):
    more = "[b] s=1 -> 0.5:(s'=2) + 0.5:(s'=4);" * (kind == "mdp")
    return f"""{kind} const double p; module m s:[0..4];
        [] s<3 -> {weights[0]}:(s'=s+1) + ({weights[1]})/2:(s'=0) + ({weights[1]})/2:(s'=4); {more} endmodule
        rewards s<3 : max(p, 0.5); s=1 : 2; endrewards"""


def value_or_none(model, query, at=None):
    try:
        return parametric.check(model, query, at).value
    except parametric.Error:
        return None


@pytest.mark.parametrize("kind", ["dtmc", "mdp", "ctmc"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_points(weights, kind):
    model = parametric.parse(source(weights, kind))
    for point in POINTS:
        fixed = parametric.parse(source(weights, kind), {"p": point})
        for query in (each.format("max" * (kind == "mdp")) for each in QUERIES):
            expected = value_or_none(fixed, query)
            found = value_or_none(model, query, {"p": point})
            assert found == (None if expected is None else pytest.approx(expected, rel=1e-5)), (point, query)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_regions(weights):
    model, draw = parametric.parse(source(weights)), random.Random(1)
    for claim in "P>=0.3 [F s=3]", "R<=2.9 [F s>=3]":
        partition = regions.partition(model, claim, {"p": (0, 1)}, coverage=0.97)
        assert partition.stopped == "done"
        for point in [*POINTS, *(Fraction(draw.randrange(1, 1000), 1000) for _ in range(10))]:
            holds = value_or_none(parametric.parse(source(weights), {"p": point}), claim)
            assert partition.classify(p=point) in ("unknown", {True: "safe", False: "unsafe", None: "invalid"}[holds])
        assert not regions.audit(model, partition, sample=5).refuted


def test_a_box_across_a_kink_or_a_jump():
    kink, jump = (parametric.parse(source(WEIGHTS[place])) for place in (1, 3))
    assert regions.verify(kink, "P>=0.1 [F s=3]", {"p": (0.2, 0.9)}).verdict == "safe"
    assert regions.verify(jump, "P>=0.04 [F s=3]", {"p": (0.1, 0.9)}).verdict == "safe"
    assert regions.verify(jump, "P>=0.1 [F s=3]", {"p": (0.1, 0.9)}).verdict == "mixed"
    assert regions.monotonicity(jump, "P=? [F s=3]", {"p": (0.1, 0.9)}, max_boxes=200)["p"] == "neither"
    assert regions.monotonicity(jump, "P=? [F s=3]", {"p": (0.4, 0.9)})["p"] == "increasing"
    least = regions.optimize(kink, "P=? [F s=3]", {"p": (0.2, 0.9)})
    assert least.lower <= parametric.check(kink, "P=? [F s=3]", {"p": 0.2}, exact=True).value <= least.upper
    assert least.stopped == "done"
    assert regions.find(jump, "P<=0.1 [F s=3]", {"p": (0.1, 0.9)}).point["p"] > Fraction(3, 10)


def test_other_calls(tmp_path):
    model = pickle.loads(pickle.dumps(parametric.parse(source(WEIGHTS[0]))))
    batch = parametric.check(model, "P=? [X s=1]", {"p": [0, 0.1, 0.25, 0.5, 0.75, 1]})
    assert batch.value == pytest.approx([0, 0.2, 0.5, 1, 1, 1])
    assert parametric.check(model, "P=? [X s=1]", {"p": "1/3"}, exact=True).value == Fraction(2, 3)
    assert parametric.counterexample(model, "P<=0.5 [F s=3]", {"p": 0.8}).probability == pytest.approx(1)
    assert parametric.abstract(model, ["s"], {"p": 0.8}).check("P>=0.9 [F s=3]").verdict is True
    assert "piecewise in p" in model.to_dot()
    with ThreadPoolExecutor(2) as pool:
        regions.partition(model, "P<=0.5 [F s=3]", "0<=p<=1", executor=pool).save(tmp_path / "map.json")
    assert regions.Partition.load(tmp_path / "map.json", model).refine(0.999).classify(p=0.9) == "unsafe"
    with pytest.raises(parametric.Error, match="another model"):
        regions.Partition.load(tmp_path / "map.json", parametric.parse(source(WEIGHTS[1])))
    with pytest.raises(parametric.UnsupportedError, match="no rational function"):
        parametric.solve(model, "P=? [F s=3]")


def test_an_invalid_piece_names_its_point():
    with pytest.raises(parametric.Error, match=r"not valid at p=3/4.*>= 0"):
        parametric.check(parametric.parse(source(WEIGHTS[-1])), "P=? [F s=3]", {"p": 0.75})


@pytest.mark.parametrize(
    "rewards",
    [
        "true : log(2,10); true : log(5,10); true : -1;",
        "true : log(2,10); [] true : log(5,10) - 1;",
        "true : p*log(2,10) + p*log(5,10) - p;",
        "true : p*log(2,10); true : p*log(5,10); [] true : -p;",
        "true : pow(2,0.5)*p*pow(8,0.5) - 4*p;",
    ],
)
def test_irrational_rewards_that_cancel_prove_nothing(rewards):
    model = parametric.parse(f"""dtmc const double p; module m s:[0..1]; [] true -> p:(s'=1) + 1-p:true; endmodule
        rewards {rewards} endrewards""")
    assert value_or_none(model, "R=? [C]", {"p": 0.5}) in (None, 0)
    for claim in "R<0 [F s=1]", "R>0 [F s=1]":
        assert value_or_none(model, claim, {"p": 0.5}) in (None, False)
        try:
            assert regions.verify(model, claim, {"p": (0.1, 1)}, max_boxes=64).verdict != "safe"
        except parametric.UnsupportedError as error:
            assert "cancel" in str(error)


def test_an_irrational_number_next_to_a_float_is_not_that_float():
    model = parametric.parse(
        "dtmc module m s:[0..1]; [] true -> true; endmodule rewards true:1-pow(0.999,1000000); endrewards"
    )
    result = parametric.check(model, "R=? [I=0]")
    assert result.lower < 1 and result.value == pytest.approx(1)
    assert value_or_none(model, "R>=1 [I=0]") in (None, False)


def test_irrational_rewards_of_both_signs_are_added():
    model = parametric.parse("""dtmc const double p; module m s:[0..1]; [] true -> (s'=1); endmodule
        rewards true : pow(2,0.5); true : -p; endrewards""")
    assert parametric.check(model, "R=? [F s=1]", {"p": 1}).value == pytest.approx(math.sqrt(2) - 1)
    assert regions.verify(model, "R>0 [F s=1]", {"p": (0, 1.4)}).verdict == "safe"
