"""Solving with fewer parameters: without those that a chain does not use, and without one that only sets a scale."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from flint import fmpq_mpoly

from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import FunctionTable
from parametric.elimination.chain import Chain
from parametric.elimination.eliminate import DURATION, REWARD, System
from parametric.support.arrays import Ints, distinct

Given = Mapping[int, RationalFunction]
Restore = Callable[[System[RationalFunction]], System[RationalFunction]]

# Smaller chains are solved sooner than they are converted.
_FEWEST_EDGES = 100


def with_fewer_parameters(chain: Chain, given: Given) -> tuple[Chain, Given, Restore] | None:
    """If multiplying all parameters by a factor only scales the values, as with rates, the last is set to 1."""
    table = chain.functions
    if not table.parameters or len(chain.target) < _FEWEST_EDGES:
        return None
    weights = _used(table, chain.weight)
    durations = {} if chain.duration is None else _used(table, chain.duration)
    sides = {REWARD: _used(table, chain.reward), DURATION: durations}
    functions = weights | sides[REWARD] | sides[DURATION]
    used = {name for function in [*functions.values(), *given.values()] for name in function.parameters}
    names = [name for name in table.parameters if name in used]
    degrees = {key: {_degree(f) for f in side.values() if f} for key, side in sides.items()}
    degrees[REWARD] |= {_degree(function) for function in given.values() if function}
    is_scaled = len(names) > 1 and all(None not in found and len(found) < 2 for found in degrees.values())
    is_scaled = is_scaled and all(_degree(f) == 0 for f in weights.values())
    scale = table.parameters.index(names.pop()) if is_scaled else None
    if len(names) == len(table.parameters):
        return None
    smaller = FunctionTable(names)

    def shrink(function: RationalFunction) -> RationalFunction:
        if scale is not None:
            function = function.map_parts(lambda part: part.subs({scale: 1}))
        return function.in_ring(smaller.ring)

    def grow(function: RationalFunction, key: int) -> RationalFunction:
        function = function.in_ring(table.ring)
        if scale is None or not function:
            return function
        degree = int(function.numerator.total_degree() - function.denominator.total_degree())
        missing = RationalFunction(table.ring.gen(scale)) ** ((degrees[key].copy().pop() or 0) - degree)
        return function.map_parts(lambda part: _homogenised(part, scale)) * missing

    index = np.zeros(max(functions) + 1, np.int32)
    index[list(functions)] = [smaller.intern(shrink(function)) for function in functions.values()]
    duration = None if chain.duration is None else index[chain.duration]
    return (
        replace(chain, functions=smaller, weight=index[chain.weight], reward=index[chain.reward], duration=duration),
        {state: shrink(function) for state, function in given.items()},
        lambda rows: {state: {key: grow(value, key) for key, value in row.items()} for state, row in rows.items()},
    )


def _used(table: FunctionTable, indices: Ints) -> dict[int, RationalFunction]:
    return {index: table[index] for index in distinct(indices)}


def _degree(function: RationalFunction) -> int | None:
    """The power of the factor by which the function grows if all parameters do, if there is such a power."""
    above, below = ({sum(powers) for powers in part.monoms()} for part in (function.numerator, function.denominator))
    return int(above.pop() - below.pop()) if len(above) == len(below) == 1 else None


def _homogenised(polynomial: fmpq_mpoly, place: int) -> fmpq_mpoly:
    degree = polynomial.total_degree()
    return polynomial.context().from_dict(
        {(*powers[:place], degree - sum(powers), *powers[place + 1 :]): number for powers, number in polynomial.terms()}
    )
