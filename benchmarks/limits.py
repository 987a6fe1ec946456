"""How soon calls return after their time limit, and after Ctrl-C: `python -m benchmarks.limits`."""

import _thread
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import parametric
import regions

DATA = Path(__file__).parents[1] / "data"
SECONDS = 2.0
WALK = "dtmc const double p; module m s:[0..2000] init 1000; [] s>0 & s<2000 -> p:(s'=s+1) + 1-p:(s'=s-1); endmodule"
POWER = "dtmc const double p; module m s:[0..2]; [] s=0 -> pow(p,70000):(s'=1) + 1-pow(p,70000):(s'=2); endmodule"
GRID = """dtmc const int N; const double p; const double q; module m x:[0..N] init floor(N/2); y:[0..N] init floor(N/2);
    [] x>0 & x<N & y>0 & y<N -> p/2:(x'=x+1) + (1-p)/2:(x'=x-1) + q/2:(y'=y+1) + (1-q)/2:(y'=y-1); endmodule"""
MIDDLE = {"p": (0.4, 0.6), "q": (0.4, 0.6)}


def _grid(size: int) -> parametric.Model:
    return parametric.parse(GRID, {"N": size})


def _whole(model: parametric.Model) -> dict[str, tuple[float, float]]:
    return dict.fromkeys(model.parameters, (0.2, 0.8))


def _pieces(**limit: Any) -> object:
    model = parametric.load(DATA / "consensus.nm", {"K": 8})
    return regions.pieces(model, 'Rmin=? [F "finished"]', _whole(model), **limit)


def _tandem(**limit: Any) -> object:
    model = parametric.load(DATA / "tandem.sm", {"c": 63})
    return regions.verify(
        model, "P<=0.5 [F<=10000 first=c & second=c]", dict.fromkeys(model.parameters, (1, 5)), **limit
    )


CASES: dict[str, Callable[..., object]] = {
    "pieces, consensus K=8": _pieces,
    "partition, F<=1000000 on a walk": lambda **limit: regions.partition(
        parametric.parse(WALK), "P<=0.5 [F<=1000000 s=0]", {"p": (0.4, 0.6)}, **limit
    ),
    "verify, F<=10000 on tandem c=63": _tandem,
    "verify, touched bound on a 61 x 61 grid": lambda **limit: regions.verify(
        _grid(60), "P<=0.25 [F x=N]", {"p": (0.4, 0.5), "q": (0.5, 0.5)}, **limit
    ),
    "verify, pow(p,70000)": lambda **limit: regions.verify(
        parametric.parse(POWER), "P<=0.5 [F s=1]", "0<=p<=1", **limit
    ),
    "verify, exploring 36 million states": lambda **limit: regions.verify(
        _grid(6000), "P<=0.5 [F x=N]", MIDDLE, **limit
    ),
    "optimize, a 700 x 700 grid": lambda **limit: regions.optimize(_grid(700), "P=? [F x=N]", MIDDLE, **limit),
    "monotonicity, a 200 x 200 grid": lambda **limit: regions.monotonicity(_grid(200), "P=? [F x=N]", MIDDLE, **limit),
    "find, a 300 x 300 grid": lambda **limit: regions.find(
        _grid(300), "P>=1 [F x=N] | P=? [F x=N]=0.3", MIDDLE, **limit
    ),
    "counterexample, a 1000 x 1000 grid": lambda **limit: parametric.counterexample(
        _grid(1000), "P<=0.1 [F x=N]", {"p": 0.5, "q": 0.5}, "minimal", **limit
    ),
    "exact check, a 60 x 60 grid": lambda **_: parametric.check(_grid(60), "P=? [F x=N]", {"p": 0.31, "q": 0.47}, True),
    "solve, a 30 x 30 grid": lambda **_: parametric.solve(_grid(30), "P=? [F x=N]"),
}
WITHOUT_LIMIT = ("exact", "solve")


def _seconds(call: Callable[..., object], **limit: Any) -> float:
    started = time.monotonic()
    with suppress(KeyboardInterrupt, parametric.LimitError):
        call(**limit)
    return time.monotonic() - started


def main() -> None:
    print(f"| Case | `time_limit={SECONDS:g}` | Ctrl-C at {SECONDS:g} s |\n|---|--:|--:|")
    for name, call in CASES.items():
        limited = ""
        if not name.startswith(WITHOUT_LIMIT):
            _seconds(call, time_limit=SECONDS)  # Kernels compile off the clock.
            limited = f"{_seconds(call, time_limit=SECONDS):.2f}"
        (timer := threading.Timer(SECONDS, _thread.interrupt_main)).start()
        interrupted = _seconds(call)
        timer.cancel()
        print(f"| {name} | {limited} | {interrupted:.2f} |", flush=True)


if __name__ == "__main__":
    main()
