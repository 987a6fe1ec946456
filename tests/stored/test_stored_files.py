"""Files of version 1 still open, and no edited file gives a wrong answer."""

import json
import pickle
from fractions import Fraction
from pathlib import Path

import pytest

import parametric
import regions
from regions.rethreshold import read_property
from tests.support.paths import DATA

OLD = Path(__file__).with_name("version-1")
EXPECTED = json.loads((OLD / "expected.json").read_text())
COIN = """dtmc const double p; const double b = 0.1; formula low = p <= 0.2;
module m s:[0..2]; [] s=0 -> p:(s'=1) + 1-p:(s'=2); endmodule rewards "a<b" s=0 : p; endrewards"""


def assert_values(solution, name):
    for case in EXPECTED[name]["values"]:
        assert solution({key: Fraction(value) for key, value in case["at"].items()}) == Fraction(case["value"])


@pytest.mark.parametrize("name", ["function.json", "piecewise.json", "circuit.json", "function.pickle"])
def test_solutions_of_version_1_open_and_can_be_saved_again(name, tmp_path):
    path = OLD / name
    solution = parametric.Solution.load(path) if path.suffix == ".json" else pickle.loads(path.read_bytes())
    assert_values(solution, name)
    solution.save(tmp_path / "new.json")
    assert_values(parametric.Solution.load(tmp_path / "new.json"), name)


@pytest.mark.parametrize("with_model", [False, True])
def test_a_partition_of_version_1_opens(with_model):
    expected = EXPECTED["map.json"]
    partition = regions.Partition.load(OLD / "map.json", parametric.load(OLD / "die.pm") if with_model else None)
    assert partition.coverage == expected["coverage"]
    assert [partition.classify(case["at"]) for case in expected["verdicts"]] == ["unsafe", "safe"]


def test_a_bound_that_follows_the_text_as_in_version_1_is_read():
    model = parametric.parse(COIN)
    read = read_property(model, "0.2 >= P=? [F s=1], with the bound 1/3")
    assert [parametric.check(model, read, {"p": p}).value for p in ("1/3", 0.34)] == [True, False]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("function.json", '[[2], "3"]', '[[2], "4"]'),
        ("function.json", r"[F \"six\"]", r"[F \"one\"]"),
        ("function.json", "s=0 -> p : (s'=1) + 1-p", "s=0 -> p/2 : (s'=1) + 1-p/2"),
        ("circuit.json", '"constants": ["0", "1"', '"constants": ["0", "2"'),
        ("map.json", "[26], [27]", "[25], [27]"),
    ],
)
def test_an_edited_file_of_version_1_is_refused(name, old, new, tmp_path):
    (tmp_path / name).write_text((OLD / name).read_text().replace(old, new))
    with pytest.raises(parametric.Error, match="damaged"):
        (regions.Partition if name == "map.json" else parametric.Solution).load(tmp_path / name)


def test_the_conditions_in_a_file_of_version_1_are_found_again(tmp_path):
    stored = json.loads((OLD / "function.json").read_text())
    (tmp_path / "s.json").write_text(json.dumps(stored | {"constraints": [], "assumed": [[]]}))
    solution = parametric.Solution.load(tmp_path / "s.json")
    assert_values(solution, "function.json")
    with pytest.raises(parametric.Error, match="p"):
        solution(p=2)


@pytest.mark.parametrize("form", ["function", "circuit"])
def test_no_field_of_a_solution_can_be_edited(form, tmp_path):
    path = tmp_path / "s.json"
    parametric.solve(parametric.load(DATA / "die.pm"), 'P=? [F "six"]', form=form).save(path)
    stored = json.loads(path.read_text())
    edits = [{"version": 1}, {"values": {"p": "1/2"}}, {"derivatives": ["p"]}, {"constraints": []}, {"assumed": []}]
    edits += [
        {"property": {"text": 'P=? [F "one"]'}},
        {form: json.loads(json.dumps(stored[form]).replace('"1"', '"2"'))},
    ]
    removals = [{key: value for key, value in stored.items() if key != gone} for gone in stored]
    for content in [stored | edit for edit in edits] + removals:
        path.write_text(json.dumps(content))
        with pytest.raises(parametric.Error):
            parametric.Solution.load(path)


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("P=? [F s=1] <= 0.2", "P=? [F s=1] <= {}"),
        ("0.2 >= P=? [F s=1]", "{} >= P=? [F s=1]"),
        ("((2*b) > (P=? [F<=2 s=1]))", "({} > (P=? [F<=2 s=1]))"),
        ("(P<=(b<1 ? 0.2 : 0.9) [F s=1])", "(P<={} [F s=1])"),
        ("P<0.2\n[F\ns=1]", "P<{} [F s=1]"),
        ('R{"a<b"}<=1/5 [F s>0]', 'R{{"a<b"}}<={} [F s>0]'),
        ("1 - P=? [F s=2] <= min(0.2, 1)", "1 - P=? [F s=2] <= {}"),
        ("low", "low, with the bound {}"),
    ],
)
@pytest.mark.parametrize("threshold", ["0.3", "1/3"])
def test_a_partition_with_another_threshold_opens_again(text, moved, threshold, tmp_path):
    model = parametric.parse(COIN)
    partition = regions.partition(model, text, {"p": (0, 1)}).with_threshold(0.9).with_threshold(threshold)
    assert partition.property_text == moved.format(threshold)
    partition.save(tmp_path / "map.json")
    loaded = regions.Partition.load(tmp_path / "map.json", parametric.parse(COIN)).refine(0.99)
    assert [loaded.classify(p=p) for p in (0.25, 0.4)] == ["safe", "unsafe"]
    assert "3 confirmed, 0 refuted" in repr(regions.audit(model, loaded, sample=3))


def test_a_pickled_partition_of_the_first_release_opens(tmp_path):
    partition, model = pickle.loads((OLD / "map.pickle").read_bytes()), parametric.load(OLD / "die.pm")
    stored = regions.Partition.load(OLD / "map.json")
    assert partition.stopped is regions.Stop.DONE and regions.audit(model, partition)
    assert [partition.classify(p=p) for p in (0.1, 0.9)] == [stored.classify(p=p) for p in (0.1, 0.9)]
    partition.save(tmp_path / "map.json")
    assert regions.Partition.load(tmp_path / "map.json", model).refine(0.999).coverage >= 0.999
