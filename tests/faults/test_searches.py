"""What `find`, `optimize` and stored partitions may claim."""

import json
from pathlib import Path

import pytest

import parametric
import regions

COIN = "dtmc const double p; module m s:[0..2]; [] s=0 -> p:(s'=1) + 1-p:(s'=2); endmodule"
TWO_WAYS = """dtmc const double p;
module m s:[0..3]; [] s=0 -> p:(s'=3) + 1-p:(s'=0); [a] s=3 -> (s'=1); [b] s=3 -> (s'=2); endmodule
rewards [a] true:%d; [b] true:%d; endrewards"""
CONDITIONAL, REGION = "R<=2 [F s=1|s=2 || F s=1]", {"p": (0.1, 0.9)}


@pytest.mark.parametrize("claim", [CONDITIONAL, "P>=0.25 [F{1}<=2 s=1]"])
def test_a_stored_partition_of_other_edge_rewards_is_refused(tmp_path, claim):
    path, (own, other) = tmp_path / "work.json", (parametric.parse(TWO_WAYS % each) for each in ((1, 3), (3, 1)))
    assert regions.partition(own, claim, REGION, checkpoint=path).safe
    assert regions.Partition.load(path, own).has_model
    with pytest.raises(parametric.Error, match="another model"):
        regions.partition(other, claim, REGION, checkpoint=path)
    with pytest.raises(parametric.Error, match="another model"):
        regions.Partition.load(path, other)


@pytest.mark.parametrize(
    ("claim", "vouched"), [(CONDITIONAL, False), ("R<=2.5 [F s=1|s=2]", True), ("P<=0.2 [F<=2 s=1]", True)]
)
def test_a_version_1_partition_is_refined_only_if_its_fingerprint_covers_the_property(tmp_path, claim, vouched):
    stored = json.loads(Path(__file__).with_name("partitions-v1.json").read_text())
    model, path = parametric.parse(TWO_WAYS % (1, 3)), tmp_path / "old.json"
    path.write_text(json.dumps(stored[claim]))
    loaded = regions.Partition.load(path, model)
    assert loaded.coverage > 0 and loaded.has_model == vouched
    if vouched:
        assert loaded.refine(0.999).stopped == "done"
        assert regions.partition(model, claim, REGION, checkpoint=path).stopped == "done"
        return
    with pytest.raises(parametric.Error, match="cannot be refined"):
        loaded.refine()
    with pytest.raises(parametric.Error, match="cannot be refined"):
        regions.partition(model, claim, REGION, checkpoint=path)
    assert json.loads(path.read_text()) == stored[claim]


def test_find_needs_a_valid_point_to_say_none():
    typo = parametric.parse(COIN.replace("1-p", "1+p"))
    with pytest.raises(parametric.Error, match="valid at no point"):
        regions.find(typo, "P>=0 [F s=1]", REGION)
    assert regions.find(typo, "P>0.5 [F s=1]", {"p": (0, 0.9)}).verdict == "none"
    tied = parametric.parse(COIN.replace("1-p", "q").replace("p;", "p; const double q;"))
    assert regions.find(tied, "P>0.8 [F s=1]", {"p": (0.13, 0.71), "q": (0.1, 0.77)}).verdict == "none"


def test_done_means_that_the_precision_is_reached():
    model = parametric.parse(COIN.replace("p:(s'=1) + 1-p", "1e-245*p*(1-p):(s'=1) + 1-1e-245*p*(1-p)"))
    best = regions.optimize(model, "P=? [F s=1]", {"p": (0, 0.9)}, "max")
    assert best.lower <= 0.25e-245 <= best.upper
    assert (best.stopped == "done") == (best.upper - best.lower <= 1e-4 * best.lower)
    assert regions.optimize(model, "P=? [F s=1]", {"p": (0, 0.9)}, "max", absolute=1e-100).stopped == "done"
