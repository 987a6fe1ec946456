"""Ranges of constants on the command line, written as in PRISM: N=1:10, or N=1:2:10 with a step."""

import math
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import product

from parametric.algebra.numbers import exact, to_text
from parametric.errors import Error
from parametric.support.settings import limits


def combinations(constants: Mapping[str, str]) -> list[dict[str, str]]:
    """Each choice of values for the constants that have a range. The last one changes fastest."""
    ranges = {name: _range(name, text) for name, text in constants.items() if ":" in text}
    total = math.prod(count for _, _, count in ranges.values())
    limits.require("sweep", total, "the number of combinations of --const")
    values = ([_text(low + place * step) for place in range(count)] for low, step, count in ranges.values())
    return [dict(zip(ranges, chosen, strict=True)) for chosen in product(*values)]


def _range(name: str, text: str) -> tuple[Fraction, Fraction, int]:
    """The first value, the step and the number of values."""
    low, *steps, high = (exact(part, f"each part of the range {name}={text}") for part in text.split(":"))
    step = steps[0] if steps else Fraction(1)
    if len(steps) > 1 or step <= 0 or high < low:
        raise Error(f"a range is LOW:HIGH or LOW:STEP:HIGH, with LOW <= HIGH and a positive step; not {name}={text}")
    return low, step, (high - low) // step + 1


def _text(value: Fraction) -> str:
    decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if decimal == value else to_text(value)
