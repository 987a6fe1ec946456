"""Short, readable forms of numbers and texts."""

import re
from collections.abc import Mapping
from fractions import Fraction

from parametric.algebra.numbers import to_float


def with_short_numbers(text: str) -> str:
    """Each very long integer is cut short, so that what follows it stays in sight."""
    return re.sub(r"\d{41,}", lambda digits: f"{digits[0][:10]}…({len(digits[0]):,} digits)", text)


def number_text(value: Fraction | float, digits: int = 6) -> str:
    return f"{to_float(value) if isinstance(value, Fraction) else value:.{digits}g}"


def point_text(point: Mapping[str, Fraction | float]) -> str:
    return ", ".join(f"{name} = {number_text(value)}" for name, value in point.items())


def share_text(share: Fraction | float) -> str:
    """A percentage that reads as 0% or 100% only if it is."""
    if share in (0, 1):
        return f"{float(share):.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{float(share):.1%}"
