"""Results do not depend on what other code does to flint's precision or to the processor's floating-point mode."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from math import factorial

import pytest
from flint import ctx

import parametric
from parametric.algebra.balls import working_precision
from parametric.numeric.uniformisation import Poisson
from parametric.support import floating

# The words of fenv_t that hold MXCSR and FPCR, and their bits that flush or round upwards and downwards.
MODES = {"x86_64": (7, [0x8040, 0x8000, 0x40, 0x4000, 0x2000]), "aarch64": (0, [1 << 24, 1 << 22, 1 << 23])}
WORD, BITS = MODES.get(platform.machine(), (0, [])) if sys.platform == "linux" else (0, [])

IN_ANOTHER_MODE = """
import ctypes, sys
tiny, word, bits = 1e-313, int(sys.argv[1]), int(sys.argv[2])
libm, mode = ctypes.CDLL(None), (ctypes.c_uint32 * 64)()
libm.fegetenv(mode)
mode[word] |= bits
libm.fesetenv(mode)

import numpy as np, parametric
from parametric.support.floating import _is_default, gradual_underflow
assert not _is_default()
with gradual_underflow():
    model = parametric.parse("dtmc const double p; module m s:[0..2]; [] s=0 -> p:(s'=1) + 1-p:(s'=2); endmodule")
    assert parametric.check(model, "P=? [F s=1] > 0", {"p": tiny}).value is True
    solution, circuit = (parametric.solve(model, "P=? [F s=1]", form=form) for form in ("function", "circuit"))
    function = solution.function
values = [each(p=point) for each in (solution, circuit, function) for point in (tiny, np.array([tiny]))]
assert function.sign(p=tiny) == 1
libm.fegetenv(mode)
assert mode[word] & bits == bits
with gradual_underflow():
    assert all(value == tiny > 0 for value in values), values
"""


@pytest.mark.parametrize("bits", BITS)
def test_another_floating_point_mode_changes_nothing_and_is_kept(bits):
    command = [sys.executable, "-c", IN_ANOTHER_MODE, str(WORD), str(bits)]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})


def test_a_mode_that_cannot_be_cleared_is_refused(monkeypatch):
    monkeypatch.setattr(floating, "_is_default", lambda: False)
    with pytest.raises(parametric.Error, match="flush"), floating.gradual_underflow():
        pass


def test_overlapping_requests_get_their_precision_and_leave_the_users():
    def work(bits):
        for _ in range(2000):
            with working_precision(bits):
                assert ctx.prec >= bits

    with ctx.workprec(7):
        first, second = working_precision(500), working_precision(100)
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert ctx.prec == 100
        second.__exit__(None, None, None)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, [64, 128, 256, 512]))
        assert ctx.prec == 7
        with working_precision(100):
            ctx.prec = 9
        assert ctx.prec == 9


@pytest.mark.parametrize("mean", [0.0, 1e-200, 0.75, 1.0, 37.5, 2500.25])
def test_poisson_weights_are_within_their_error(mean):
    with ctx.workprec(2):
        jumps = Poisson(mean)
    weights = jumps.weights(jumps.first, jumps.end)
    for count in range(jumps.first, jumps.end, 1 + len(weights) // 20):
        exact = Fraction((-Decimal(mean)).exp()) * Fraction(mean) ** count / factorial(count)
        assert abs(Fraction(weights[count - jumps.first]) / exact - 1) <= jumps.relative_error
