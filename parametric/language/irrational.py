"""Numbers that cannot be written out: roots, logarithms, e, π and huge powers. They are enclosed, never exact."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

from flint import arb, fmpz

from parametric.algebra.balls import working_precision
from parametric.algebra.numbers import to_fmpq
from parametric.errors import Position, UnsupportedError
from parametric.language.syntax import Op
from parametric.support.settings import limits

_PRECISIONS = (128, 1024, 16384)  # Bits, tried in turn: only a near tie pays for the last.
_ROUNDING_BITS = 200  # Far beyond a float's 53, so that this error never shows in a bound.
ROUNDING = Fraction(1, 2**_ROUNDING_BITS)

_ON_BALLS: dict[Op, Callable[[arb, arb], arb]] = {
    Op.ADD: operator.add,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
    Op.POWER: operator.pow,
    Op.LOG: lambda value, base: value.log() / base.log(),
    Op.MIN: lambda left, right: left.min(right),
    Op.MAX: lambda left, right: left.max(right),
}
_ON_ONE_BALL: dict[Op, Callable[[arb], arb]] = {Op.EXP: arb.exp, Op.TIMES_PI: lambda factor: factor * arb.pi()}


@dataclass(frozen=True, eq=False)
class Irrational:
    """A number that is not known as a fraction. It may be rounded or compared, but it is never an exact result."""

    op: Op
    operands: tuple["int | Fraction | Irrational", ...]
    position: Position | None

    def ball(self) -> arb:
        balls = (item.ball() if isinstance(item, Irrational) else arb(to_fmpq(item)) for item in self.operands)
        return _ON_ONE_BALL[self.op](*balls) if self.op in _ON_ONE_BALL else reduce(_ON_BALLS[self.op], balls)

    def refusal(self) -> UnsupportedError:
        return UnsupportedError(
            "this value must be exact here, but it is irrational or too long (parametric.limits.number_bits); "
            "write it as a decimal, or round it, as in round(1e12 * x) / 1e12",
            self.position,
        )

    def sign(self) -> int:
        for ball in self._narrowing_balls():
            if ball > 0 or ball < 0 or ball.is_zero():
                return (ball > 0) - (ball < 0)
        raise self._undecided()

    def approximation(self) -> Fraction:
        """A rational whose relative distance from this number is below `ROUNDING`."""
        for ball in self._narrowing_balls():
            if ball.is_finite() and ball.rel_accuracy_bits() > _ROUNDING_BITS + 8:
                mantissa, exponent = map(int, ball.mid().man_exp())
                limits.require("number_bits", abs(exponent + mantissa.bit_length()), "a number's size", self.position)
                dropped = max(0, mantissa.bit_length() - _ROUNDING_BITS - 8)
                return (mantissa >> dropped) * Fraction(2) ** (exponent + dropped)
        raise self._undecided()

    def floor(self) -> int:
        for ball in self._narrowing_balls():
            if ball.is_finite() and ball.rad() < 1:
                mantissa, exponent = ball.mid().man_exp()
                limits.require("number_bits", int(exponent) + mantissa.bit_length(), "a number's size", self.position)
                with working_precision(_PRECISIONS[-1]):
                    whole = ball.floor().unique_fmpz()
                if whole is not None:
                    return int(whole)
        raise self._undecided()

    def _narrowing_balls(self) -> Iterator[arb]:
        for precision in _PRECISIONS:
            with working_precision(precision):
                ball = self.ball()
            yield ball

    def _undecided(self) -> UnsupportedError:
        message = "cannot round or compare this value exactly: it is made of irrational numbers and lies on a tie"
        return UnsupportedError(message, self.position)


def rational_root(value: Fraction, degree: int) -> Fraction | None:
    """The root of a positive value, if that is rational."""
    if degree > max(value.numerator, value.denominator).bit_length():
        return value if value == 1 else None
    root = Fraction(int(fmpz(value.numerator).root(degree)), int(fmpz(value.denominator).root(degree)))
    return root if root**degree == value else None


def rational_logarithm(value: Fraction, base: Fraction) -> Fraction | None:
    """The logarithm of a positive value to a positive base other than one, if that is rational."""
    # If both are powers of one number, so are their heights, and a small fraction is the only candidate.
    value_height, base_height = (max(number.numerator, number.denominator) for number in (value, base))
    candidate = Fraction(math.log(value_height) / math.log(base_height)).limit_denominator(base_height.bit_length())
    if (value > 1) != (base > 1):
        candidate = -candidate
    root = rational_root(base, candidate.denominator)
    return candidate if root is not None and root**candidate.numerator == value else None
