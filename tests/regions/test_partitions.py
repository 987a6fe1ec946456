"""Regions, limits, borders and ties."""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import parametric
import regions
from regions.analysis import Analysis
from regions.bounds import bernstein
from tests.conformance.test_traps import checks_with
from tests.regions.soundness import SQUARE, assert_sound
from tests.support.paths import DATA, SHARED, needs_shared
from tests.support.random_models import random_model

FAILURE = 'P<=0.5 [F "failed"]'


@pytest.fixture(scope="module")
def brp():
    return parametric.load(DATA / "brp.pm", constants={"N": 16, "MAX": 2})


def small(commands, kind="dtmc", rest="", names="pq"):
    constants = "".join(f"const double {name};" for name in names)
    return parametric.parse(f"{kind} {constants} module m s : [0..4]; {commands} endmodule {rest}")


def decided(model, text, region=SQUARE, coverage=0.95):
    partition = regions.partition(model, text, region, coverage, max_boxes=50_000)
    assert partition.stopped == "done" and partition.coverage >= coverage
    assert_sound(model, partition)
    return partition


@pytest.mark.parametrize(("text", "check"), checks_with("verdict"))
def test_trap(text, check):
    model = parametric.parse(text)
    result = regions.verify(model, check["property"], check["region"])
    assert result.verdict == check["verdict"]
    assert len(result.witnesses) == (2 if result.verdict == "mixed" else 1)
    for kind, point in result.witnesses.items():
        if kind != "invalid":
            assert parametric.check(model, check["property"], at=point, exact=True).value == (kind == "safe")


def test_default_region_and_refinement(brp):
    partition = decided(brp, FAILURE, None, 0.9)
    assert partition.region == {"pK": (0, 1), "pL": (0, 1)}
    before = list(partition.safe)
    assert partition.refine(0.995).coverage >= 0.995
    assert partition.safe[: len(before)] == before
    assert sum(box.volume for box in partition.safe + partition.unsafe + partition.unknown) == 1
    assert (partition.classify(pK=1, pL=1), partition.classify({"pK": 0, "pL": "1/3"})) == ("safe", "unsafe")
    with pytest.raises(parametric.Error, match="outside"):
        partition.classify(pK=2, pL=0)


def test_a_probability_beyond_the_goal_has_a_default_too():
    model = small("[] s=0 -> p:(s'=1) + (1-p):(s'=2); [] s=1 -> q:(s'=3) + (1-q):(s'=4);")
    assert decided(model, "P>0.3 [F s=1]", None).region == {"p": (0, 1), "q": (0, 1)}


def test_rates_need_a_region():
    with pytest.raises(parametric.Error, match="give a region"):
        regions.partition(small("[] s=0 -> p:(s'=1) + q:(s'=2);", "ctmc"), "P>0.5 [F s=1]")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"region": {"pK": (0, 1)}}, "pL"),
        ({"region": "0<=pK<=1,0<=pl<=1"}, "pL"),
        ({"region": {"pK": (1, 0), "pL": (0, 1)}}, "pK"),
        ({"region": {"pK": (0, math.inf), "pL": (0, 1)}}, "pK"),
        ({"log": "pK"}, "positive"),
        ({"log": ["pk"]}, "no parameter"),
        ({"coverage": 95}, "coverage"),
        ({"time_limit": -1}, "time_limit"),
        ({"max_boxes": "many"}, "max_boxes"),
        ({"property": 'P=? [F "failed"]'}, "needs a bound"),
    ],
)
def test_bad_arguments(brp, options, message):
    with pytest.raises(parametric.Error, match=message):
        regions.partition(brp, **{"property": FAILURE, **options})


def test_limits_say_why_they_stopped(brp):
    assert regions.partition(brp, FAILURE, time_limit=0).stopped == "time"
    shallow = regions.partition(brp, FAILURE, coverage=1, max_depth=6)
    assert shallow.stopped == "depth" and min(box.volume for box in shallow.unknown) == Fraction(1, 64)
    few = regions.partition(brp, FAILURE, coverage=1, max_boxes=50)
    assert few.stopped == "boxes" and len(few.leaves) == 50
    assert few.refine(0.99).stopped == "done"
    near = regions.verify(brp, 'P<=0.9999 [F "failed"]', "0.5<=pK<=1,0.5<=pL<=1", time_limit=0)
    assert (near.verdict, near.stopped) == ("unknown", "time")


def test_an_interrupt_keeps_the_work_done(brp, monkeypatch):
    judge, calls = Analysis.judge, iter(range(100))

    def interrupted(analysis, boxes):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return judge(analysis, boxes)

    monkeypatch.setattr(Analysis, "judge", interrupted)
    partition = regions.partition(brp, FAILURE, coverage=0.999)
    assert partition.stopped == "interrupted" and 0 < partition.coverage < 0.999
    assert partition.coverage + partition.unknown.share == 1
    assert partition.refine(0.999).stopped == "done"
    assert_sound(brp, partition)


def test_threads_get_the_same_boxes(brp):
    texts = [f'P<={tenths / 10} [F "failed"]' for tenths in range(1, 9)]
    model = parametric.load(DATA / "brp.pm", constants={"N": 16, "MAX": 2})
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: regions.partition(model, text), texts))
    assert [each.safe for each in found] == [regions.partition(brp, text).safe for text in texts]


def test_the_part_outside_a_simplex_is_invalid():
    partition = decided(small("[] s=0 -> p:(s'=1) + q:(s'=2) + (1-p-q):(s'=0);"), "P>=0.3 [F s=1]", coverage=0.99)
    assert 0.49 < partition.invalid.share < 0.5


def test_a_row_that_sums_to_one_only_on_a_line():
    model = small("[] s=0 -> p:(s'=1) + q:(s'=2);")
    assert decided(model, "P>=0.3 [F s=1]").invalid.share >= 0.95
    assert regions.verify(model, "P>=0.3 [F s=1]", SQUARE).verdict == "mixed"
    assert regions.verify(model, "P>=0.3 [F s=1]", {"p": (0.4, 0.4), "q": (0.6, 0.6)}).verdict == "safe"


@pytest.mark.parametrize("text", ["P>=0.3 [F s=1]", "T<=2 [F s>0]", "P>=0.3 [F<=1 s=1]", "S>0.4 [s=1]"])
def test_rates_that_touch_zero(text):
    decided(small("[] s=0 -> p:(s'=1) + q:(s'=2); [] s=2 -> q:(s'=0) + p:(s'=3);", "ctmc"), text, "0<=p<=3,0<=q<=3")


def test_a_pole_on_the_border_is_invalid_only_there():
    model = small("[] s=0 -> p/(p+q):(s'=1) + q/(p+q):(s'=2);")
    assert decided(model, "P>=0.3 [F s=1]").classify(p=0, q=0) == "unknown"
    assert set(regions.verify(model, "P>=0 [F s=1]", SQUARE).witnesses) == {"safe", "invalid"}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("P<=1/4 [F s=2]", "safe"),
        ("P<1/4 [F s=2]", "mixed"),
        ("P>1/4 [F s=2]", "unsafe"),
        ("P=? [F s=2] + P=? [G s!=2] = 1", "safe"),
        ("P=? [F s=2] > P=? [F s=1] * (1 - p)", "unsafe"),
        ("P<=p [F s=2]", "safe"),
    ],
)
def test_values_that_touch_or_equal_the_bound(text, verdict):
    model = small("[] s=0 -> p:(s'=1) + (1-p):(s'=3); [] s=1 -> (1-p):(s'=2) + p:(s'=3);", names="p")
    assert regions.verify(model, text, {"p": (0, "9/10")}).verdict == verdict


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_where_another_policy_is_trapped(order):
    choices = ["[a] s=0 -> (1-4*p*(1-p))/2:(s'=1) + (1+4*p*(1-p))/2:(s'=0);", "[b] s=0 -> (s'=1);"][::order]
    model = small("".join(choices), "mdp", "rewards [a] true : 1; [b] true : 2-4*p*(1-p); endrewards", "p")
    result = regions.verify(model, "Rmin>1 [F s=1]", {"p": (0, "9/10")})
    assert result.verdict == "mixed" and result.witnesses["unsafe"] == {"p": Fraction(1, 2)}
    assert regions.verify(model, "Rmin>=1 [F s=1]", {"p": (0, "9/10")}).verdict == "safe"
    assert regions.partition(model, "Rmin>1 [F s=1]", {"p": (0, "9/10")}, 0.99).classify(p=0.5) != "safe"


def test_a_tie_behind_a_large_transient_part():
    model = parametric.parse(random_model(10, "ctmc", states=500).text)
    assert regions.verify(model, 'R{"r"}<=0.5 [S]', "0.1<=p<=0.9,0.1<=q<=0.9", max_boxes=100).verdict == "safe"


def test_an_undefined_conditional_stays_unknown():
    model = small("[] s=0 -> p:(s'=1) + (1-p):(s'=2); [] s=1 -> q:(s'=3) + (1-q):(s'=4);")
    assert decided(model, "P>=0.3 [F s=3 || F s=1]").classify(p=0, q=0.5) == "unknown"
    half = regions.partition(model, "P>=0.3 [F s=3 || F s=1 & P>0.6 [X s=3]]")
    assert half.stopped == "depth" and 0.35 <= half.coverage <= 0.4 and half.checks < 2000


def test_sixty_parameters():
    names = [f"p{index}" for index in range(60)]
    commands = "".join(f"[] s={i} -> {name}:(s'={i + 1}) + (1-{name}):(s'=61);" for i, name in enumerate(names))
    constants = "".join(f"const double {name};" for name in names)
    model = parametric.parse(f"dtmc {constants} module m s : [0..61]; {commands} endmodule")
    region = dict.fromkeys(names, (0.9, 1))
    assert regions.verify(model, "P>=0.001 [F s=60]", region).verdict == "safe"
    assert regions.verify(model, "P>=0.05 [F s=60]", region).verdict == "mixed"
    assert regions.verify(model, "P>=0.05 [F s=60]").verdict == "mixed"
    assert regions.partition(model, "P>=0.05 [F s=60]", region).stopped == "boxes"


@needs_shared
def test_herman():
    model = parametric.load(SHARED / "bench" / "models" / "herman9.pm")
    partition = decided(model, 'filter(max, R=? [F "stable"], "init") <= 13', None, 0.99)
    assert partition.classify(p=0.5) == "safe" and partition.classify(p=0.1) == "unsafe"


@needs_shared
@pytest.mark.parametrize(
    ("name", "text", "side", "coverage"),
    [
        ("hecs_1_1_1_np_param", 'T>=100000 [F "failed"]', ("1e-5", "1e-3"), 0.95),
        ("network2K-2_T-2_extended-simple_full", 'R<=1.5 [F "goal"]', (0, 1), 0.8),
    ],
)
def test_explicit_models(name, text, side, coverage):
    model = parametric.load(SHARED / "conformance" / "drn" / f"{name}.drn")
    decided(model, text, dict.fromkeys(model.parameters, side), coverage)


@needs_shared
@pytest.mark.parametrize("text", ["P>=0.3 [F<=10 s1=1 & s2=1 & s3=1]", "P>=0.3 [s2=0 U[1,2] s1=1]"])
def test_a_deadline_map_over_two_rates(text):
    model = parametric.load(SHARED / "bench" / "models" / "poll5.sm")
    partition = decided(model, text, {"mu": (0.5, 4), "gamma": (1, 200)})
    assert partition.safe or partition.unsafe


def test_coverage_on_logarithmic_axes():
    model = small("[] s=0 -> p:(s'=1) + q:(s'=2);", "ctmc")
    partition = regions.partition(model, "P>=0.3 [F s=1]", "1e-6<=p<=1,1e-6<=q<=1", 0.9, log=["p", "q"])
    areas = [math.prod(math.log10(high / low) / 6 for low, high in box.sides) for box in partition.unknown]
    assert partition.coverage >= 0.9 and sum(areas) <= 0.1 and len(partition.leaves) < 2000
    assert_sound(model, partition)


def test_the_side_that_lifting_errs_in_is_split():
    model = parametric.load(DATA / "polling.sm", constants={"N": 4})
    partition = decided(model, 'S>=0.15 ["waiting"]', {"mu": (0.1, 4), "gamma": (1, 200)}, 0.9)
    mu, gamma = partition.leaves.boxes.widths.T
    assert (mu < gamma).mean() > 0.5


def test_parameters_without_bearing_and_squared_ones_need_no_region():
    model = small("[] s=0 -> p*p:(s'=1) + 1-p*p:(s'=2);", rest="rewards s=0 : q; endrewards")
    assert regions.partition(model, "P<=0.25 [F s=1]").region == SQUARE
    for text in ("R<=1 [F s>0]", "P=? [F s=1] <= q"):
        with pytest.raises(parametric.Error, match="0<=p<=1,1<=q<=10"):
            regions.verify(model, text)


def test_a_tie_that_no_box_can_settle_ends_early():
    model = small("[] s=0 -> p:(s'=1) + q:(s'=2);", "ctmc")
    tie, region = "P=? [F<=1 s=1] + P=? [G<=1 s!=1] >= 1", {"p": (1, 2), "q": (1, 2)}
    answer = regions.verify(model, tie, region, max_boxes=20_000)
    assert (answer.verdict, answer.stopped) == ("unknown", "depth") and "too near the bound" in str(answer)
    half = regions.partition(model, f"{tie} & P<0.5 [F s=1]", region, max_boxes=200_000)
    assert half.stopped == "depth" and 0.45 < half.unsafe.share < 0.5


def network(length):
    steps = [
        f"[] i={i} & v={v} -> {name}{i}:(i'=i+1)&(v'=1) + 1-{name}{i}:(i'=i+1)&(v'=0);"
        for i in range(length)
        for v, name in enumerate("ab")
    ]
    constants = "".join(f"const double a{i}; const double b{i};" for i in range(length))
    return parametric.parse(f"dtmc {constants} module m i:[0..{length}]; v:[0..1]; {' '.join(steps)} endmodule")


def test_ties_on_the_corners_of_many_sided_boxes_take_little_exact_arithmetic(monkeypatch):
    model = network(5)
    subdivide, exact_entries = bernstein._subdivide, 0

    def counted(coefficients, *arguments):
        nonlocal exact_entries
        exact_entries += coefficients.size * (coefficients.dtype == object)
        assert exact_entries < 1_000_000
        return subdivide(coefficients, *arguments)

    monkeypatch.setattr(bernstein, "_subdivide", counted)
    assert regions.partition(model, "P>=0.5 [F i=5 & v=1]", coverage=0.45).stopped == "done"


def test_a_bound_that_a_function_of_many_parameters_touches():
    model = network(10)
    region = dict.fromkeys(model.parameters, (0.3, 0.6))
    assert regions.verify(model, "P<=0.6 [F i=10 & v=1]", region, max_boxes=5000).verdict == "safe"
    assert regions.verify(model, "P>0.6 [F i=10 & v=1]", region, max_boxes=5000).verdict == "unsafe"
    for text in ("P<0.6 [F i=10 & v=1]", "P<=0.5999999999999999999999 [F i=10 & v=1]"):
        assert regions.verify(model, text, region, max_boxes=5000).verdict in ("mixed", "unknown")


def test_natural_ways_to_write_regions_and_axes():
    model = network(1)
    partition = regions.partition(model, "P<=0.5 [F v=1]", "1 / 100 ≤ a0 ≤ 1, b0 = 0", log=True)
    assert partition.region["a0"] == (Fraction(1, 100), 1) and partition.logarithmic == ("a0",)
    with pytest.raises(parametric.Error, match="not both"):
        partition.classify({"a0": 0.1, "b0": 0}, a0=1)


def test_a_timed_reward_that_is_the_same_in_every_state():
    model = small("[] s=0 -> p:(s'=1); [] s=1 -> q:(s'=2);", "ctmc", "rewards true : 2; endrewards")
    verdicts = {
        bound: regions.verify(model, f"R{bound} [C<=1.5]", "1<=p<=2,1<=q<=2").verdict for bound in (">=3", ">3", "<=3")
    }
    assert verdicts == {">=3": "safe", ">3": "unsafe", "<=3": "safe"}


def test_a_sliver_of_unknown_does_not_print_as_nothing():
    partition = regions.partition(network(1), "P<1 [F v=1]", "0<=a0<=1,b0=0", coverage=1)
    assert ">99.9% safe, 0% unsafe, 0% invalid, <0.1% unknown" in repr(partition)
