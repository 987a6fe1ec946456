"""The one way to declare a numba kernel."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from parametric.calls import compiling

Function = TypeVar("Function", bound=Callable[..., Any])

# Widens an index or a literal, so that the kernel it is passed to keeps its one signature.
as_long = cast(Callable[[Any], int], np.int64)

# Odd, and spreads consecutive numbers over the high bits of a word.
HASH_MULTIPLIER = 0x2545F4914F6CDD1D

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def _cached(dispatcher: Any) -> Any:
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # No folder can be written.
        _CompileNotice.advice = "No folder can keep them, so every run does this; set NUMBA_CACHE_DIR to one that can."
    return dispatcher


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL.

    A kernel cannot allocate, and so need not count references to the arrays that it passes around.
    """
    return cast(Function, _cached(numba.njit(nogil=True, _nrt=False, **_OPTIONS)(function)))


def subroutine(function: Function) -> Function:
    """Code that only kernels call. It compiles faster, having no Python entry point."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Says once why a first run is slow."""

    given = False
    advice = "This happens once; later runs start at once."

    def on_start(self, started: Any) -> None:
        compiling.append(started)
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith(("parametric.", "regions.")):
            self.given = True
            print(f"Compiling kernels. {self.advice}", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        compiling.pop()


event.register("numba:compile", _CompileNotice())
