"""No command or save loses data, and --const sweeps ranges."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from parametric.cli import main
from parametric.support.files import replacing, write_text
from regions.cli import main as regions_main
from tests.support.paths import ROOT

WALK = """dtmc const int N; const double p;
module m s:[0..N+1]; [] s<N -> p:(s'=s+1) + 1-p:(s'=N+1); endmodule"""
EXPLAIN = ["explain", "--const", "N=1,p=0.5", "--prop", "P<=0.1 [F s=1]"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.json").write_text(WALK)
    return tmp_path


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_no_output_takes_the_place_of_an_input(folder, capsys, link):
    inputs = {"m.json": WALK, "p.json": "P<=0.1 [F s=1]", "r.json": '{"p": [0, 1]}'}
    for name, text in inputs.items():
        (folder / name).write_text(text)
        if link:
            link(name, f"link-{name}")
    for name, text in inputs.items():
        output = f"link-{name}" if link else name
        plot = ["plot", "m.json", "--const", "N=1", "--props", "p.json", "--region", "r.json"]
        runs = [(regions_main, [*plot, option, output]) for option in ("--save", "--csv", "--checkpoint")]
        runs += [(main, [*EXPLAIN, "m.json", "--props", "p.json", "--output", output])] * (name != "r.json")
        for run, arguments in runs:
            assert run(arguments) == 2
            assert "would overwrite" in capsys.readouterr().err
        assert (folder / name).read_text() == text


def test_companions_and_other_outputs_are_guarded(folder, capsys):
    (folder / "m.tra").write_text("1 1\n0 0 1\n")
    (folder / "m1.srew").write_text("1 0\n")
    assert regions_main(["plot", "m.tra", "--csv", "m1.srew"]) == 2
    assert main([*EXPLAIN, "m.json", "--output", "a.dot", "--output", "./a.dot"]) == 2
    assert capsys.readouterr().err.count("would overwrite") == 2
    assert main(["explain", "m.json", "--prop", "P<=0.1 [F s=1]; P<=0.2 [F s=1]", "--output", "a.dot"]) == 2
    assert "exactly one" in capsys.readouterr().err


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440])
def test_saving_keeps_the_mode(folder, mode):
    (target := folder / "m.json").chmod(mode)
    with replacing(target) as scratch:
        scratch.write_text("new")
        assert scratch.stat().st_mode & 0o077 == 0
    assert (target.read_text(), target.stat().st_mode & 0o777) == ("new", mode)


def test_saving_writes_into_a_pipe(folder):
    os.mkfifo(pipe := folder / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        write_text(pipe, "through")
    assert received.result() == "through"
    assert pipe.is_fifo()


def test_saving_to_standard_output_keeps_what_is_around_it(folder):
    code = "from parametric.support.files import write_text; print(1); write_text('/dev/stdout', '2'); print(3)"
    with open("out", "w") as out:
        subprocess.run([sys.executable, "-c", code], stdout=out, cwd=ROOT, check=True)
    assert (folder / "out").read_text() == "1\n23\n"


def test_a_sweep_gives_each_combination(capsys):
    arguments = ["check", "m.json", "--const", "N=1:2:4,p=0.1:0.1:0.3", "--prop", "P=? [F s=N]", "--exact"]
    assert main([*arguments, "--json"]) == 0
    found = [(*each["constants"].values(), Fraction(each["value"])) for each in json.loads(capsys.readouterr().out)]
    assert found == [(n, p, Fraction(p) ** n) for n in (1, 3) for p in ("0.1", "0.2", "0.3")]
    assert main(arguments) == 0
    assert "N=3,p=0.3:\n27/1000" in capsys.readouterr().out
    assert (
        regions_main(
            ["verify", "m.json", "--const", "N=1:2", "--prop", "P<=0.3 [F s=N]", "--region", "0.4<=p<=0.5", "--json"]
        )
        == 0
    )
    assert [each["verdict"] for each in json.loads(capsys.readouterr().out)] == ["unsafe", "safe"]


def test_a_failing_combination_does_not_stop_the_rest(capsys):
    assert main(["info", "m.json", "--const", "N=1,p=-0.5:0.5", "--json"]) == 2
    failed, done = json.loads(capsys.readouterr().out)
    assert "negative" in failed["error"]
    assert (done["constants"], done["states"]) == ({"p": "0.5"}, 3)


@pytest.mark.parametrize(
    ("constants", "message"),
    [("N=3:1", "LOW <= HIGH"), ("N=1:0:3", "positive step"), ("N=1:", "finite number"), ("N=1:1e30", "limits.sweep")],
)
def test_faulty_ranges(capsys, constants, message):
    assert main(["info", "m.json", "--const", constants]) == 2
    assert message in capsys.readouterr().err


def test_a_sweep_has_no_single_file(capsys):
    assert regions_main(["plot", "m.json", "--const", "N=1:2", "--prop", "P<=0.3 [F s=N]"]) == 2
    assert "one value" in capsys.readouterr().err
