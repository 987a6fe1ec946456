"""Executors and a Dask cluster on loopback give what this process gives, whatever happens to their workers."""

import json
import multiprocessing
import operator
import os
import pickle
import pkgutil
import signal
import socket
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import parametric
import regions
from parametric.support import workers as workers_module
from parametric.support.workers import Workers
from regions.bounds.lifting import Lifting
from regions.cli import main
from tests.support.paths import DATA

distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.filterwarnings("error:the executor failed")

RARE = 'P<=0.1 [F "collision"]'
VALUE = 'P=? [F "collision"]'


@pytest.fixture(scope="module")
def model():
    return parametric.load(DATA / "zeroconf.pm", constants={"n": 2})


@pytest.fixture(scope="module")
def local(model):
    return regions.partition(model, RARE, coverage=0.995)


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def processes():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(3) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes", "client"])
def executor(request, monkeypatch):
    """Each kind of executor. The test fails unless it was given work."""
    submit, batches = Workers._submit, []
    monkeypatch.setattr(Workers, "_submit", lambda *given, **named: batches.append(1) or submit(*given, **named))
    yield request.getfixturevalue(request.param)
    assert len(batches) >= 2


def assert_same_boxes(found, expected):
    for verdict in "safe", "unsafe", "unknown":
        assert sorted(map(str, found.boxes(verdict))) == sorted(map(str, expected.boxes(verdict)))


def test_a_partition_has_the_local_verdicts(model, local, executor):
    assert_same_boxes(regions.partition(model, RARE, coverage=0.995, executor=executor), local)


def test_a_batch_has_the_local_values(model, executor):
    p, q = np.linspace(0, 1, 12)[:, None], np.linspace(0, 0.9, 10)
    result = parametric.check(model, VALUE, at={"p": p, "q": q}, executor=executor)
    assert result.value == pytest.approx(q * p**2 / (1 - q + q * p**2), rel=1e-6)
    points = [{"p": f"1/{n}", "q": 0.5} for n in range(2, 7)]
    exact = parametric.check(model, VALUE, at=points, exact=True, executor=executor)
    assert list(map(str, exact.value)) == [f"1/{n * n + 1}" for n in range(2, 7)]


def test_an_optimum_is_bracketed(executor):
    hill = parametric.parse(
        "dtmc const double p; const double q; module m s:[0..5]; [] s=0 -> p:(s'=1) + 1-p:(s'=5);"
        "[] s=1 -> 1-p:(s'=2) + p:(s'=5); [] s=2 -> q:(s'=3) + 1-q:(s'=5); [] s=3 -> 1-q:(s'=4) + q:(s'=5); endmodule"
    )
    found = regions.optimize(hill, "P=? [F s=4]", direction="max", precision=1e-5, executor=executor)
    assert 0.06249 < found.lower <= 1 / 16 <= found.upper < 0.06251


def test_the_subject_goes_to_each_worker_once_and_is_freed(model, client, monkeypatch):
    run, sent = client.run, []

    def note(function, *arguments, **options):
        if function is workers_module._offer and arguments[1] is not None:
            assert isinstance(pickle.loads(arguments[1]), Lifting)
            sent.extend((arguments[0], address) for address in options["workers"])
        return run(function, *arguments, **options)

    monkeypatch.setattr(client, "run", note)
    regions.partition(model, RARE, coverage=0.995, executor=client)
    assert len(sent) == len(set(sent)) == 2 * len({key for key, _ in sent}) > 0
    assert set(run(lambda: len(__import__("parametric.support.workers").support.workers._received)).values()) == {0}


def test_the_command_uses_a_scheduler(client, local, tmp_path, capsys):
    question = [str(DATA / "zeroconf.pm"), "--const", "n=2", "--prop", RARE, "--coverage", "0.995", "--json"]
    assert main(["plot", *question, "-o", str(tmp_path / "map.png"), "--scheduler", client.scheduler.address]) == 0
    assert json.loads(capsys.readouterr().out)["coverage"] == local.coverage


def test_the_command_reports_a_missing_scheduler(tmp_path, capsys):
    import dask

    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        question = [str(DATA / "die.pm"), "--prop", 'P<=0.1 [F "six"]', "-o", str(tmp_path / "map.png")]
        assert main(["plot", *question, "--scheduler", address]) == 2
    assert "cannot reach a Dask scheduler" in capsys.readouterr().err


def kill_during_a_batch(monkeypatch, victims):
    """Freeze the processes, so that a batch is sure to wait on them, and then kill them."""
    submit, batches = Workers._submit, []

    def submit_and_kill(*given, **named):
        batches.append(1)
        for victim in victims() if len(batches) == 3 else ():
            frozen.append(victim)
            os.kill(victim, signal.SIGSTOP)
        future = submit(*given, **named)
        if len(batches) == 4:
            time.sleep(0.2)
            for victim in frozen:
                os.kill(victim, signal.SIGKILL)
        return future

    frozen = []
    monkeypatch.setattr(Workers, "_submit", submit_and_kill)
    return frozen


@pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
@pytest.mark.parametrize("count", [1, 2])
def test_killing_workers_of_a_cluster_loses_nothing(model, local, client, monkeypatch, count):
    client.wait_for_workers(2)
    killed = kill_during_a_batch(monkeypatch, lambda: list(client.run(os.getpid).values())[:count])
    assert_same_boxes(regions.partition(model, RARE, coverage=0.995, executor=client), local)
    assert len(killed) == count


@pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
def test_a_broken_pool_loses_nothing(model, local, monkeypatch):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        kill_during_a_batch(monkeypatch, lambda: list(pool._processes))
        with pytest.warns(UserWarning, match="goes on in this process"):
            assert_same_boxes(regions.partition(model, RARE, coverage=0.995, executor=pool), local)


def test_bounds_that_are_read_later_need_no_executor(model):
    with ThreadPoolExecutor(2) as pool:
        result = parametric.check(model, RARE, at={"p": np.linspace(0.1, 1, 40), "q": 0.5}, executor=pool)
    assert result.upper[-1] == pytest.approx(0.5)


def test_the_callers_limits_reach_the_workers(processes, monkeypatch):
    monkeypatch.setattr(parametric.limits, "row_vertices", 12345)
    reader = partial(pkgutil.resolve_name, "parametric:limits.row_vertices")
    assert Workers(processes).map(operator.call, reader, [(), ()]) == [12345, 12345]


def test_something_else_is_no_executor(model):
    with pytest.raises(parametric.Error, match="Dask Client"):
        regions.partition(model, RARE, executor=4)
