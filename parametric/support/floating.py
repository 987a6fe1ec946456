"""The floating-point mode that every bound assumes: rounding to nearest, with subnormal numbers.

Loading a library that was built with -ffast-math can switch a thread, and those that it starts, to another.
"""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from parametric.errors import Error

# Variables, so that the compiler cannot work out the test below in advance.
_SMALLEST_NORMAL, _BELOW_ROUNDOFF = sys.float_info.min, 2.0**-60
_UNCHANGED = nullcontext()
# More than any platform's fenv_t.
_ENVIRONMENT_BYTES = 256


def _is_default() -> bool:
    return _SMALLEST_NORMAL / 2 > 0 and 1 + _BELOW_ROUNDOFF == 1 - _BELOW_ROUNDOFF


def gradual_underflow() -> AbstractContextManager[None]:
    """Run a block in the default mode, and give the thread its own mode back afterwards."""
    return _UNCHANGED if _is_default() else _default_environment()


@contextmanager
def _default_environment() -> Iterator[None]:
    import ctypes

    refusal = Error(
        "another library has made this thread flush tiny floats to zero or round them in one direction, and that "
        "cannot be undone on this platform; no bound would be proved, so use a process without that library"
    )
    saved = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    try:
        libm = ctypes.CDLL(None)
        # FE_DFL_ENV is the address of a constant on macOS, and -1 in glibc and musl.
        default = libm["_FE_DFL_ENV"] if sys.platform == "darwin" else ctypes.c_void_p(-1)
        if sys.platform not in ("linux", "darwin") or libm.fegetenv(saved):
            raise refusal
    except (OSError, AttributeError, TypeError):
        raise refusal from None
    try:
        if libm.fesetenv(default) or not _is_default():
            raise refusal
        yield
    finally:
        libm.fesetenv(saved)
