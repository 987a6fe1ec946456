"""What an executor costs and gains: `python -m benchmarks.clusters`.

Every process gets one thread, so that two workers stand for two machines that are each as fast as this process.
"""

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

import parametric
import regions
from parametric.support.workers import Workers

_DATA = Path(__file__).parents[1] / "data"
_ROUNDS = 50
_JOBS = [("N=10,K=1", 0.99), ("N=20,K=2", 0.99995), ("N=40,K=2", 0.999)]


class _Nothing:
    def echo(self, boxes: object) -> object:
        return boxes


def _use_one_thread() -> None:
    parametric.limits.threads = 1


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _overhead(executor: object) -> float:
    """The median time of a round in which each worker sends 256 boxes straight back."""
    with Workers(executor) as workers:
        one_round = partial(workers.map, _Nothing.echo, _Nothing(), [(np.zeros((256, 4)),)] * 2)
        return statistics.median(_seconds(one_round) for _ in range(_ROUNDS))


def _partition(constants: str, coverage: float, executor: object) -> None:
    model = parametric.load(_DATA / "nand.pm", constants)
    regions.partition(model, 'P>=0.05 [F "reliable"]', "0<=perr<=1,0<=prob1<=1", coverage, executor=executor)


def main() -> None:
    _use_one_thread()
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), _use_one_thread) as pool,
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        client.run(_use_one_thread)
        executors = {"no executor": None, "2 processes": pool, "2 Dask workers": client}
        for name, executor in executors.items():
            _partition("N=3,K=1", 0.999, executor)
            print(f"{name}: {1000 * _overhead(executor):.1f} ms a round", flush=True)
        for job in _JOBS:
            times = (f"{name} {_seconds(partial(_partition, *job, each)):.2f} s" for name, each in executors.items())
            print(f"NAND {job[0]} to {job[1]}: {', '.join(times)}", flush=True)


if __name__ == "__main__":
    main()
