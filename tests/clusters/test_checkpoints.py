import json
import subprocess
import sys
import time

import pytest

import parametric
import regions
from regions.cli import main
from tests.support.paths import DATA, ROOT

RARE = 'P<=0.1 [F "collision"]'


def zeroconf(n=2):
    return parametric.load(DATA / "zeroconf.pm", constants={"n": n})


def proved(partition):
    return {(verdict, str(box)) for verdict in ("safe", "unsafe") for box in partition.boxes(verdict)}


def test_a_killed_run_resumes_with_every_saved_box(tmp_path):
    path = tmp_path / "work.json"
    script = (
        "import sys, parametric, regions; model = parametric.load(sys.argv[1], 'n=2');"
        "regions.partition(model, sys.argv[2], coverage=1, checkpoint=sys.argv[3], checkpoint_seconds=0)"
    )
    with subprocess.Popen([sys.executable, "-c", script, DATA / "zeroconf.pm", RARE, path], cwd=ROOT) as run:
        try:
            while not (path.exists() and regions.Partition.load(path).coverage > 0.9):
                assert run.poll() is None
                time.sleep(0.02)
        finally:
            run.kill()
    saved = regions.Partition.load(path)
    assert saved.stopped == "interrupted"

    assert regions.partition(zeroconf(), RARE, coverage=0.5, checkpoint=path).checks == saved.checks
    resumed = regions.partition(zeroconf(), RARE, coverage=(1 + saved.coverage) / 2, checkpoint=path)
    assert proved(saved) < proved(resumed) == proved(regions.Partition.load(path))


@pytest.mark.parametrize(
    ("n", "property", "region"), [(3, RARE, None), (2, 'P<=0.2 [F "collision"]', None), (2, RARE, "0<=p<=1,0<=q<=0.5")]
)
def test_a_checkpoint_of_another_question_is_refused_and_kept(tmp_path, n, property, region):
    path = tmp_path / "work.json"
    regions.partition(zeroconf(), RARE, checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(parametric.Error, match="another model, property or region"):
        regions.partition(zeroconf(n), property, region, checkpoint=path)
    assert path.read_bytes() == before


def test_any_other_file_is_refused_and_kept(tmp_path):
    (path := tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(parametric.Error, match="JSON"):
        regions.partition(zeroconf(), RARE, checkpoint=path)
    assert path.read_text() == "years of work"


def test_the_command_resumes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    question = ["plot", str(DATA / "zeroconf.pm"), "--const", "n=2", "--prop", RARE, "--checkpoint", "work.json"]
    for arguments in [*question, "--coverage", "0.99"], [*question, "--coverage", "0.5"]:
        assert main([*arguments, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["coverage"] >= 0.99
    assert main(["plot", "--load", "work.json", "--coverage", "0.995", "--checkpoint", "work.json"]) == 0
    assert regions.Partition.load("work.json").coverage >= 0.995


def test_refinement_stops_early_by_the_time_that_saving_takes(tmp_path, monkeypatch):
    monkeypatch.setattr("regions.checkpoints._SECONDS_PER_NUMBER", 10.0)
    partition = regions.partition(zeroconf(), RARE, coverage=1, time_limit=3000, checkpoint=tmp_path / "work.json")
    saved = regions.Partition.load(tmp_path / "work.json")
    assert partition.stopped == saved.stopped == "time" and 75 <= len(saved.leaves) == len(partition.leaves) < 1000
    assert partition.history[-1][0] < 1000
