"""Interval models with parameters, against the game of their corners at sampled points."""

import math
import random
from fractions import Fraction

import pytest
from hypothesis import given, settings

import parametric
import regions
from parametric.evaluation.queries import PreparedQueries
from regions.bounds.values import ValueBounds
from regions.boxes import Box, Boxes
from tests.numeric.test_intervals import AIMS, GAMES, QUERIES, SIZE, game_value, interval_model

MIDDLES = [["10"], ["10*p", "10-10*p"], ["2+5*p", "8-5*p"], ["3", "1+4*p*p", "6-4*p*p"], ["3", "3", "4"]]
LOWS, VANISHING_LOWS, HIGHS = ["{}", "({})/2", "({})*(1+p)/3"], ["0", "({})*p"], ["{}", "{}+2", "{}+3*p", "10"]


def parametric_rows(seed, choices, zeros):
    """As `interval_rows`, with expressions in p. Some rows have no room, and are ordinary ones."""
    generator = random.Random(seed)

    def row():
        middle, has_room = generator.choice(MIDDLES), generator.random() < 0.75
        lows, highs = (
            [generator.choice(forms if has_room else ["{}"]).format(share) for share in middle]
            for forms in (LOWS + VANISHING_LOWS * zeros, HIGHS)
        )
        targets = generator.sample(range(SIZE), len(middle))
        return generator.choice(["0", "1", "p", "2-p"]), list(zip(lows, highs, targets, strict=True))

    return [[row() for _ in range(generator.randint(1, choices))] for _ in range(3)]


def rows_at(rows, p):
    def at(text):
        return Fraction(eval(text.replace("/", "*one/"), {"p": p, "one": Fraction(1)}))

    return [
        [(at(reward), [(at(low), at(high), target) for low, high, target in edges]) for reward, edges in choices]
        for choices in rows
    ]


def bounds_over(model, text, low, high):
    region, query = Box({"p": (low, high)}), model.resolve(text).expression
    prepared = PreparedQueries(model, query).prepared(query, False, {})
    values = ValueBounds(prepared, prepared.space.initial, region)
    return [values.bound(Boxes.whole(region), upper=upper).item() for upper in (False, True)]


@settings(max_examples=50)
@given(**GAMES)
def test_points_and_boxes_match_the_game_of_corners(seed, kind, zeros, query, scheduler, nature):
    rows = parametric_rows(seed, 1 + (kind == "mdp"), zeros)
    model, text = interval_model(rows, kind, "const double p;"), query.format(scheduler * (kind == "mdp") + nature)
    points = [Fraction(2, 5), Fraction(1, 4), Fraction(1, 2), Fraction(0), Fraction(1)]
    expected = {p: game_value(rows_at(rows, p), AIMS[scheduler], AIMS[nature], QUERIES[query]) for p in points}
    try:
        for low, high in (0, 1), (0, Fraction(1, 4)), (Fraction(1, 4), Fraction(1, 2)):
            lower, upper = bounds_over(model, text, Fraction(low), Fraction(high))
            assert all(lower <= value <= upper for p, value in expected.items() if low <= p <= high)
        lower, upper = bounds_over(model, text, points[0], points[0] + Fraction(1, 10**6))
        assert lower <= expected[points[0]] <= upper
        assert lower == math.inf or upper - lower <= 1e-3 * max(1, upper)
        batch = parametric.check(model, text, [{"p": p} for p in points * 2])
        assert batch.value == pytest.approx([float(value) for value in expected.values()] * 2, rel=1e-6)
        for p, value in expected.items():
            assert parametric.check(model, text, {"p": p}, exact=True).value == value
    except parametric.UnsupportedError as error:
        assert "start at 0" in str(error)
        assert zeros and ((kind == "mdp" and scheduler != nature) or (text.startswith("R") and nature == "min"))


def channel(success, retry="[0,1]", declarations="const double p;"):
    return parametric.parse(f"""dtmc {declarations} module m s : [0..2];
        [] s=0 -> {success}:(s'=1) + {retry}:(s'=0) + [0.1,0.2]:(s'=2); endmodule""")


@pytest.mark.parametrize(("aim", "border"), [("min", 0.4), ("max", 0.05)])
def test_a_map_closes_in_from_both_sides(aim, border):
    """The least value is (p-0.1) / (p+0.1), and the greatest (p+0.1) / (p+0.2)."""
    model = channel("[p-0.1,p+0.1]")
    partition = regions.partition(model, f"P{aim}>=0.6 [F s=1]", "0<=p<=0.7", coverage=0.999)
    assert partition.stopped == "done"
    for p in 0.03, 0.101, 0.25, 0.398, 0.402, 0.69:
        assert partition.classify({"p": p}) == ("invalid" if p < 0.1 else "safe" if p > border else "unsafe")


def test_a_lower_end_that_reaches_zero_changes_the_graph():
    model = parametric.parse("""dtmc const double p; module m s : [0..1];
        [] s=0 -> [p,0.5]:(s'=1) + [0.5,1]:true; endmodule""")
    assert parametric.check(model, "Pmin=? [F s=1]", {"p": [0, 1e-9, 0.5]}).value.tolist() == [0, 1, 1]
    for claim in "P>=1 [F s=1]", "P>0 [F s=1]", "P>=0.5 [F s=1]":
        assert regions.verify(model, claim, "0.001<=p<=0.5").verdict == "safe"
        assert regions.verify(model, claim, "0<=p<=0.5", max_boxes=200).verdict != "safe"
    assert regions.optimize(model, "Pmin=? [F s=1]", "0<=p<=0.5", "min").point == {"p": 0}


def test_a_border_without_an_answer_stays_unknown():
    model = parametric.parse("""dtmc const double p; module m s : [0..1];
        [] s=0 -> [p,0.5]:(s'=1) + [0.5,1]:true; endmodule""")
    partition = regions.partition(model, "LRAmin>=0.5 [s=1]", "0<=p<=0.5", coverage=0.99)
    assert [partition.classify({"p": p}) for p in (0, 0.1)] == ["unknown", "safe"]


def test_a_model_without_parameters_has_one_verdict():
    model = channel("[0.3,0.5]", declarations="")
    assert regions.verify(model, "P>=0.59 [F s=1]").verdict == "safe"
    assert regions.verify(model, "P>=0.61 [F s=1]").verdict == "unsafe"


def test_ends_may_be_irrational_or_piecewise():
    low = math.sqrt(0.1)
    result = parametric.check(channel("[pow(0.1,0.5),0.5]", declarations=""), "Pmin=? [F s=1]")
    assert result.value == pytest.approx(low / (low + 0.2), rel=1e-9)
    model = channel("[min(p,0.3),0.5]")
    assert parametric.check(model, "Pmin=? [F s=1]", {"p": [0, 0.2, 0.9]}).value == pytest.approx([0, 0.5, 0.6])
    assert regions.verify(model, "P>=0.49 [F s=1]", "0.2<=p<=1").verdict == "safe"
    assert regions.verify(model, "Pmin<=0.61 [F s=1]", "0<=p<=1").verdict == "safe"


def test_a_stored_map_notices_another_upper_end(tmp_path):
    claim, path = "Pmax>=0.7 [F s=1]", tmp_path / "map.json"
    first, second = channel("[0.1,0.4]", "[p,0.9]"), channel("[0.1,0.5]", "[p,0.9]")
    regions.partition(first, claim, "0<=p<=0.5", checkpoint=path)
    with pytest.raises(parametric.Error, match="model"):
        regions.partition(second, claim, "0<=p<=0.5", checkpoint=path)


def test_no_call_takes_the_lower_ends_for_weights():
    model = channel("[0.1,0.7-p]")
    with pytest.raises(parametric.UnsupportedError, match="interval"):
        parametric.solve(model, "Pmax=? [F s=1]")({"p": 0.1})
    assert regions.monotonicity(model, "Pmax=? [F s=1]", "0<=p<=0.5", max_boxes=16)["p"] == "unknown"
    audit = regions.audit(model, regions.partition(model, "Pmax>=0.8 [F s=1]", "0<=p<=0.5"))
    assert not audit.confirmed and not audit.refuted and "interval" in audit.unchecked[0].reason
