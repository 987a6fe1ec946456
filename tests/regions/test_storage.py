"""Saving, loading and exporting partitions."""

import csv
import json
import pickle
from fractions import Fraction

import pytest

import parametric
import regions
from regions import Partition
from tests.regions.soundness import SQUARE, assert_sound

MODEL = """dtmc
const double p; const double q;
module m
  s : [0..3] init 0;
  [go] s=0 -> p:(s'=1) + q:(s'=2) + (1-p-q):(s'=3);
  [back] s=3 -> 1/2:(s'=0) + 1/2:(s'=2);
endmodule
label "goal" = s=1;
rewards "a" s=0 : 1; [back] true : 1; endrewards
rewards "b" s=0 : 2; endrewards
"""
PROPERTY = 'P>=0.4 [F{"a"}<=4 "goal"] & R{"a"}<=2.5 [F s=1 | s=2] & R{"b"}<=3.5 [F s=1 | s=2]'


@pytest.fixture
def saved(tmp_path):
    partition = regions.partition(parametric.parse(MODEL), PROPERTY, SQUARE, coverage=0.8)
    partition.notes["source"] = "é"
    partition.save(tmp_path / "map.json")
    return partition, tmp_path / "map.json"


def test_a_loaded_partition_equals_the_saved_one(saved):
    partition, path = saved
    for loaded in (Partition.load(path), pickle.loads(pickle.dumps(partition))):
        assert (loaded.coverage, loaded.notes, loaded.region) == (partition.coverage, partition.notes, partition.region)
        for verdict in ("safe", "unsafe", "invalid", "unknown"):
            assert len(loaded.boxes(verdict)) and loaded.boxes(verdict) == partition.boxes(verdict)
        with pytest.raises(parametric.Error, match="without its model"):
            loaded.refine(0.9)


def test_it_resumes_whatever_the_model_was_asked_before(saved):
    model = parametric.parse("// A comment.\n" + MODEL)
    parametric.check(model, 'P=? [F{"b"}<=3 s=2] + R{"a"}=? [C<=2]', at={"p": 0.1, "q": 0.2})
    loaded = Partition.load(saved[1], model).refine(0.95)
    assert loaded.coverage >= 0.95
    assert_sound(model, loaded)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("init 0", "init 3"),
        ('"goal" = s=1', '"goal" = s=2'),
        ("p:(s'=1) + q:(s'=2)", "p:(s'=2) + q:(s'=1)"),
        ("1/2:(s'=0) + 1/2", "1/3:(s'=0) + 2/3"),
        ("s=0 : 2", "s=0 : 3"),
        ("[back] true : 1", "[back] true : 2"),
        ("0.4", "0.41"),
        (">=0.4", ">0.4"),
        ("<=4", "<4"),
        ('F{"a"}', 'F{"b"}'),
        ('R{"a"}', 'R{"b"}'),
        ("] & R", "] | R"),
    ],
)
def test_it_never_resumes_on_another_problem(saved, old, new):
    with pytest.raises(parametric.Error, match="another model"):
        Partition.load(saved[1], parametric.parse(MODEL.replace(old, new)), PROPERTY.replace(old, new))


def test_labels_of_an_explicit_model_count(tmp_path):
    for name, text in (("one", MODEL), ("two", MODEL.replace('"goal" = s=1', '"goal" = s=2'))):
        parametric.parse(text).to_drn(tmp_path / f"{name}.drn")
    regions.partition(parametric.load(tmp_path / "one.drn"), 'P>0.4 [X "goal"]', SQUARE, 0.5).save(tmp_path / "map")
    assert Partition.load(tmp_path / "map", parametric.load(tmp_path / "one.drn")).has_model
    with pytest.raises(parametric.Error, match="another model"):
        Partition.load(tmp_path / "map", parametric.load(tmp_path / "two.drn"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content.update(version=99), "version 99"),
        (lambda content: content.update(version=1), "checksum"),
        (lambda content: content.pop("checksum"), "damaged"),
        (lambda content: content.update(checks=0), "checksum"),
        (lambda content: content.update(format="other"), "is not a"),
        (lambda content: content.pop("boxes"), "damaged"),
        (lambda content: content.update(history=7), "damaged"),
        (lambda content: content.update(stopped="bored"), "damaged"),
        (lambda content: content["region"].update(p=["0", "2"]), "checksum"),
        (lambda content: content["boxes"]["safe"]["sides"][0].reverse(), "checksum"),
        (lambda content: content["boxes"].update(safe=content["boxes"]["unsafe"]), "checksum"),
    ],
)
def test_damaged_files_are_refused(saved, damage, message):
    content = json.loads(saved[1].read_text())
    damage(content)
    saved[1].write_text(json.dumps(content))
    with pytest.raises(parametric.Error, match=message):
        Partition.load(saved[1])


def test_a_reformatted_file_loads_and_a_truncated_one_does_not(saved):
    partition, path = saved
    text = json.dumps(json.loads(path.read_text()), indent=2)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert Partition.load(path).coverage == partition.coverage
    path.write_text(text[:500])
    with pytest.raises(parametric.Error, match="not valid JSON"):
        Partition.load(path)


def test_a_failed_save_keeps_the_old_file(saved):
    partition, path = saved
    partition.notes["bad"] = object()
    with pytest.raises(parametric.Error, match="notes"):
        partition.save(path)
    assert Partition.load(path).notes == {"source": "é"}
    assert list(path.parent.iterdir()) == [path]


def test_csv_has_the_exact_boxes(saved):
    partition, path = saved
    partition.to_csv(path)
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["verdict", "p_low", "p_high", "q_low", "q_high", "value_lower", "value_upper"]
    safe = [row for row in rows if row["verdict"] == "safe"]
    assert [{n: (Fraction(row[f"{n}_low"]), Fraction(row[f"{n}_high"])) for n in "pq"} for row in safe] == [
        dict(box) for box in partition.safe
    ]
