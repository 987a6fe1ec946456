"""Long, narrow chains: solve short stretches apart, then join neighbours of equal length.

Going from one end to the other would handle a function of nearly the full size at every state.
"""

import math
from collections.abc import Callable

import numpy as np
from flint import fmpq_mpoly, fmpq_mpoly_ctx

from parametric.algebra.rational import RationalFunction, polynomial_ring
from parametric.algebra.table import ONE
from parametric.elimination.chain import Chain, Schedule
from parametric.elimination.eliminate import Elimination, System

_STRETCH = 24  # Over so few states, functions stay short.
_WIDEST_CUT = 4  # Joining two stretches takes the cube of this many products.
_FEWEST_CUTS = 4  # With fewer, joining in halves is much the same as going from end to end.

Conversion = Callable[[RationalFunction], RationalFunction]


def cut_ranks(chain: Chain, plan: Schedule) -> dict[int, int]:
    """The states at which to cut, each with the round of joining in which it goes. Empty if there are few cuts."""
    size = len(plan.order)
    positions = np.flatnonzero(np.diff(chain.start)[plan.order] > 0)
    last_use = plan.last_use[plan.order[positions]]
    # The width before each position: how many values from earlier are still needed.
    width = np.cumsum(np.bincount(positions + 1, minlength=size + 2) - np.bincount(last_use + 1, minlength=size + 2))
    widths = np.full(-(-size // _STRETCH) * _STRETCH, size + _WIDEST_CUT)
    widths[plan.start[1:-1]] = width[plan.start[1:-1]]
    cuts = widths.reshape(-1, _STRETCH).argmin(axis=1) + np.arange(0, size, _STRETCH)
    cuts = cuts[widths[cuts] <= _WIDEST_CUT]
    if len(cuts) < _FEWEST_CUTS:
        return {}
    cuts = cuts[widths[cuts] <= np.median(widths[cuts])]
    if np.diff(cuts, prepend=0, append=size).max() > size // 2:
        return {}
    following = np.searchsorted(cuts, positions, side="right")
    crossing = np.append(cuts, size + 1)[following] <= last_use
    number = following[crossing] + 1
    return dict(zip(plan.order[positions[crossing]].tolist(), (number & -number).tolist(), strict=True))


def join_stretches(
    elimination: Elimination[RationalFunction], rows: System[RationalFunction], wanted: set[int], ranks: dict[int, int]
) -> System[RationalFunction]:
    conversions = _single_monomial(rows, elimination.arithmetic[ONE].ring)
    if conversions is None:
        return elimination.solve_rows(rows, wanted, ranks)
    shrink, grow = conversions
    return _converted(elimination.solve_rows(_converted(rows, shrink), wanted, ranks), grow)


def _converted(rows: System[RationalFunction], convert: Conversion) -> System[RationalFunction]:
    return {state: {key: convert(value) for key, value in row.items()} for state, row in rows.items()}


def _single_monomial(rows: System[RationalFunction], ring: fmpq_mpoly_ctx) -> tuple[Conversion, Conversion] | None:
    """If all coefficients are functions of one monomial such as p*q, the maps to and from a ring of just that.

    flint multiplies long polynomials in one variable far more quickly than sparse ones in several.
    """
    if ring.nvars() < 2:
        return None
    direction: tuple[int, ...] = ()
    for value in {value for row in rows.values() for value in row.values()}:
        for exponents in value.numerator.monoms() + value.denominator.monoms():
            if multiple := math.gcd(*exponents):
                step = tuple(int(exponent) // multiple for exponent in exponents)
                if direction and step != direction:
                    return None
                direction = step
    if sum(direction) < 2:
        return None
    line, total = polynomial_ring(["monomial"]), sum(direction)

    def shrink(polynomial: fmpq_mpoly) -> fmpq_mpoly:
        return line.from_dict({(sum(powers) // total,): number for powers, number in polynomial.terms()})

    def grow(polynomial: fmpq_mpoly) -> fmpq_mpoly:
        return polynomial.compose(ring.from_dict({direction: 1}))

    return (lambda value: value.map_parts(shrink)), (lambda value: value.map_parts(grow))
