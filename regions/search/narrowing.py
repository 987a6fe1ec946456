"""Cutting off the margins of a region in which the model is not valid.

Halving never hits a border such as p = 0 inside -1/4 <= p <= 5/4, and optima like to lie on borders.
"""

from fractions import Fraction

from parametric.algebra.numbers import to_fraction
from regions.analysis import Analysis
from regions.bounds.bernstein import NEGATIVE, POSITIVE, degrees_of
from regions.boxes import Box

_PASSES = 2  # A side that one constraint has narrowed can let an earlier one narrow more.

# A constant and a coefficient for some axes, of a sum that must not be negative.
_Inequality = tuple[Fraction, dict[int, Fraction]]


def narrowed(analysis: Analysis) -> Analysis:
    """The same analysis over a part of its region that has all the valid points."""
    sides = list(analysis.explore().region.sides)
    for constant, slopes in _affine_constraints(analysis) * _PASSES:
        slack = constant + sum(slope * sides[axis][slope > 0] for axis, slope in slopes.items())
        if slack < 0:
            return analysis
        for axis, slope in slopes.items():
            low, high = sides[axis]
            sides[axis] = (max(low, high - slack / slope), high) if slope > 0 else (low, min(high, low - slack / slope))
    if tuple(sides) == analysis.region.sides:
        return analysis
    return Analysis(analysis.model, analysis.property, Box(dict(zip(analysis.region, sides, strict=True)))).explore()


def _affine_constraints(analysis: Analysis) -> list[_Inequality]:
    found = []
    for index, allowed in analysis.domain.conditions:
        function = analysis.model.functions[index]
        if not function.denominator.is_one() or function.numerator.total_degree() != 1:
            continue
        slopes = {
            axis: to_fraction(function.numerator.derivative(axis).leading_coefficient())
            for axis, _ in degrees_of(function.numerator)
        }
        constant = sum(map(to_fraction, function.numerator.coeffs()), Fraction(0)) - sum(slopes.values())
        for sign, excluded in ((1, NEGATIVE), (-1, POSITIVE)):
            if not allowed & excluded:
                found.append((sign * constant, {axis: sign * slope for axis, slope in slopes.items()}))
    return found
