"""The audit confirms real partitions and refutes falsified ones."""

import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import parametric
import regions
from regions.analysis import Leaves
from regions.boxes import Boxes
from regions.reading import read_region
from regions.refinement import Refinement
from regions.results import Stop
from regions.storage import Record
from tests.conformance.test_traps import checks_with
from tests.regions.soundness import SQUARE, instantiate, templates, value_at
from tests.support.paths import DATA
from tests.support.random_models import KINDS, random_model

FAILURE = 'P<=0.5 [F "failed"]'
RACE = "[a] s=0 -> p:(s'=1) + 1-p:(s'=2); [b] s=0 -> q:(s'=1) + 1-q:(s'=2);"
# All but time bounds, and the kinds of property for which a box must lie within one piece of the solution.
CASES = [
    (kind, template)
    for kind in KINDS
    for template in templates(kind)
    if "count" not in template and (kind != "mdp" or not any(word in template for word in ("avg", "/ 2")))
    if kind != "ctmc" or not any(bound in template for bound in ("<=3", "<=2", "[1,2]", "U>=1", "I=2"))
]


@pytest.fixture(scope="module")
def brp():
    return parametric.load(DATA / "brp.pm", constants={"N": 16, "MAX": 2})


def small(commands, kind="dtmc"):
    return parametric.parse(f"{kind} const double p; const double q; module m s : [0..3]; {commands} endmodule")


def claiming(text, leaves, codes):
    refinement = Refinement((replace(leaves, verdict=np.asarray(codes, np.int8)),), leaves[:0])
    return regions.Partition(Record(text, "", refinement, Stop.DONE, [], {}))


def one_box(model, text, region, verdict):
    leaves = Leaves.unknown(Boxes.whole(read_region(region, model.parameters)))
    return claiming(text, leaves, [regions.Verdict(verdict).code])


def assert_confirmed(model, partition):
    result = regions.audit(model, partition)
    assert result.passed, (partition, result, result.refuted[:1])
    assert len(result.confirmed) == len(partition.leaves) - len(partition.unknown) > 0


@pytest.mark.parametrize(
    ("name", "constants", "text", "coverage"),
    [
        ("brp.pm", {"N": 16, "MAX": 2}, FAILURE, 0.99),
        ("die.pm", {}, 'P<=1/6 [F "six"]', 0.999),
        ("die.pm", {}, 'R{"tosses"}<4 [F "done"] & P>0.1 [F "one"]', 0.99),
        ("consensus.nm", {"K": 2}, 'P>=0.25 [F "finished" & "all_heads"]', 0.95),
    ],
)
def test_examples_are_confirmed(name, constants, text, coverage):
    model = parametric.load(DATA / name, constants=constants)
    assert_confirmed(model, regions.partition(model, text, coverage=coverage))


@pytest.mark.parametrize(("text", "check"), checks_with("verdict"))
def test_traps_are_confirmed(text, check):
    model = parametric.parse(text)
    assert_confirmed(model, regions.partition(model, check["property"], check["region"]))


@pytest.mark.parametrize(
    ("kind", "commands", "text", "region", "verdict", "point"),
    [
        # Wrong only in a corner, where the graph changes.
        ("dtmc", "[] s=0 -> (p+q)/2:(s'=1) + 1-(p+q)/2:true;", "P>=1 [F s=1]", SQUARE, "safe", {"p": 0, "q": 0}),
        # Wrong only on a line through the inside, where the value touches the bound or an edge vanishes.
        ("dtmc", "[] s=0 -> 4*p*(1-p):(s'=1) + 1-4*p*(1-p):(s'=2);", "P<1 [F s=1]", SQUARE, "safe", {"p": 0.5}),
        ("dtmc", "[] s=0 -> q*(1-q):(s'=1) + 1-q*(1-q):(s'=2);", "P>=0.25 [F s=1]", SQUARE, "unsafe", {"q": 0.5}),
        # Wrong only for a policy that is not the best at the centre.
        ("mdp", RACE, "P<0.9 [F s=1]", {"p": (0, 0.9), "q": (0.7, 0.8)}, "safe", {"p": Fraction(9, 10)}),
        # Valid, or invalid, only along a side.
        ("mdp", RACE, "P<0.9 [F s=1]", {"p": (1, 2), "q": (0, 1)}, "invalid", {"p": 1}),
        ("mdp", RACE, "P>=0 [F s=1]", {"p": (0, 1), "q": (0, 1.001)}, "safe", {"q": Fraction(2001, 2000)}),
    ],
)
def test_thin_faults_are_refuted(kind, commands, text, region, verdict, point):
    model = small(commands, kind)
    result = regions.audit(model, one_box(model, text, region, verdict))
    (finding,) = result.refuted
    assert not result and finding.verdict == verdict and point.items() <= finding.point.items()


def test_a_fault_at_an_irrational_point_is_not_confirmed():
    model = small("[] s=0 -> (p*p-1/2)*(p*p-1/2):(s'=1) + 1-(p*p-1/2)*(p*p-1/2):true;")
    (finding,) = regions.audit(model, one_box(model, "P>0.5 [F s=1]", SQUARE, "safe"), max_cells=40).unchecked
    assert "sign" in finding.reason


def test_every_flipped_box_is_refuted(brp):
    leaves = regions.partition(brp, FAILURE).leaves
    leaves = leaves[leaves.verdict < 2]
    result = regions.audit(brp, claiming(FAILURE, leaves, 1 - leaves.verdict))
    assert len(result.refuted) == len(leaves)
    for finding in result.refuted:
        assert value_at(brp, FAILURE, finding.point) == (finding.verdict == "unsafe")
        assert all(low <= finding.point[name] <= high for name, (low, high) in finding.box.items())


@pytest.mark.parametrize(("number", "kind", "template"), [(number, *case) for number, case in enumerate(CASES)])
def test_random_models(number, kind, template):
    """The real verdicts are confirmed. A guess about an undecided box is confirmed only if its corners agree."""
    model = parametric.parse(random_model(number, kind).text)
    text = instantiate(model, template, random.Random(number))
    partition = regions.partition(model, text, SQUARE if number % 3 else {"p": (-0.25, 1), "q": (0, 1.2)}, 0.7)
    result = regions.audit(model, partition, sample=12)
    assert result.confirmed and not result.refuted and not result.unchecked, (text, result, result.refuted[:1])
    unknown = partition.leaves[partition.leaves.verdict == regions.Verdict.UNKNOWN.code][:4]
    guesses = claiming(text, unknown, np.arange(len(unknown)) % 2)
    for finding in regions.audit(model, guesses, max_cells=8).confirmed:
        for p in finding.box["p"]:
            for q in finding.box["q"]:
                assert value_at(model, text, {"p": p, "q": q}) == (finding.verdict == "safe")


def test_loaded_partitions_samples_and_limits(brp, tmp_path):
    regions.partition(brp, FAILURE).save(tmp_path / "map.json")
    loaded = regions.Partition.load(tmp_path / "map.json")
    assert_confirmed(brp, loaded)
    result = regions.audit(brp, loaded, sample=3)
    assert len(result.confirmed) == 3 and result.skipped > 0 and not result.passed
    assert result == regions.audit(brp, loaded, sample=3)
    result = regions.audit(brp, loaded, time_limit=0)
    assert result.stopped == "time" and not result.confirmed and "skipped" in repr(result)
    assert regions.audit(parametric.load(DATA / "brp.pm", constants={"N": 64, "MAX": 1}), loaded).refuted


def test_time_bounds_cannot_be_rechecked():
    model = small("[] s=0 -> p:(s'=1) + q:(s'=2);", "ctmc")
    result = regions.audit(model, regions.partition(model, "P>0.5 [F<=1 s=1]", {"p": (1, 3), "q": (1, 2)}, 0.5))
    assert not result.confirmed and "time bound" in result.unchecked[0].reason


def test_bad_arguments(brp):
    partition = regions.partition(brp, FAILURE, coverage=0.5)
    for arguments, options, message in [
        ((partition, brp), {}, "a model and a Partition"),
        ((small(RACE, "mdp"), partition), {}, "parameters pK, pL"),
        ((brp, partition, 'P=? [F "failed"]'), {}, "is a number"),
        ((brp, partition), {"sample": -1}, "sample"),
        ((brp, partition), {"max_cells": 0.5}, "max_cells"),
    ]:
        with pytest.raises(parametric.Error, match=message):
            regions.audit(*arguments, **options)
