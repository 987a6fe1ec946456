"""One function of the parameters, in whichever forms have been asked for so far."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np
from flint import fmpq

from parametric.algebra.arguments import Batch
from parametric.algebra.circuit import Circuit
from parametric.algebra.floats import completed, quick_values
from parametric.algebra.gates import Gates
from parametric.algebra.numbers import to_fraction
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import FunctionTable
from parametric.elimination.chain_values import Recording
from parametric.elimination.eliminate import Arithmetic
from parametric.elimination.exact import Rationals
from parametric.elimination.functions import Functions
from parametric.errors import LimitError
from parametric.solving.domain import Slice, restricted
from parametric.support.arrays import Floats
from parametric.support.calls import public

# Up to this many terms times points, precise arithmetic is quicker than building a circuit.
_PRECISE_TERMS = 1_000_000
_TERMS_PER_POINT = 100  # The fixed cost of evaluating at a point, counted in terms.


class Formula:
    """`build` gives the value in an arithmetic, or a float if it is infinite or undefined (NaN)."""

    def __init__(self, functions: FunctionTable, build: Callable[[Arithmetic[Any]], Any]) -> None:
        self.functions = functions
        self.build = build
        self.known_function: RationalFunction | float | None = None
        self.known_circuit: Circuit | float | None = None
        self._derivatives: dict[str, Formula] = {}
        self._gradient: Circuit | None = None

    @property
    def function(self) -> RationalFunction | float:
        if self.known_function is None:
            self.known_function = self._find_function()
        return self.known_function

    @property
    def circuit(self) -> Circuit | float:
        if self.known_circuit is None:
            self.known_circuit = self._find_circuit()
        return self.known_circuit

    def find(self, form: str) -> object:
        """The function or the circuit, whichever the form is."""
        return self.circuit if form == "circuit" and self.known_function is None else self.function

    def restricted(self, fixed: Slice) -> "Formula":
        """On a slice, where more may cancel."""
        result, function = Formula(self.functions, self.build), self.function
        try:
            result.known_function = function if isinstance(function, float) else restricted(function, fixed)
        except ZeroDivisionError:
            result.known_function = math.nan
        return result

    @public
    def _find_function(self) -> RationalFunction | float:
        try:
            function: RationalFunction | float = self.build(Functions(self.functions))
        except ZeroDivisionError:  # The signs that were assumed are those of no valid point.
            return math.nan
        return function

    @public
    def _find_circuit(self) -> Circuit | float:
        output = self.build(Recording(self.functions, Gates()))
        return output if isinstance(output, float) else Circuit.of(self.functions.parameters, [output])

    def exact(self, point: Sequence[fmpq]) -> Fraction | float:
        """A zero divisor gives NaN."""
        known = self.known_circuit if self.known_function is None else self.known_function
        try:
            if isinstance(known, Circuit):
                value: fmpq | float = known.evaluate(point)[0]
            elif isinstance(known, RationalFunction):
                value = known.evaluate(point)
            else:
                value = self.build(Rationals(self.functions, point)) if known is None else known
        except ZeroDivisionError:
            return math.nan
        return value if isinstance(value, float) else to_fraction(value)

    def floats(self, batch: Batch) -> Floats:
        """The expanded function is quickest where its terms do not cancel. The circuit serves where they do."""
        function = self.known_function
        if function is None:
            circuit = self.circuit
            return np.full(len(batch), circuit) if isinstance(circuit, float) else circuit.values(batch)[0]
        if isinstance(function, float):
            return np.full(len(batch), function)
        values = quick_values(function, batch.columns)
        doubtful = np.flatnonzero(np.isnan(values))
        if len(doubtful) * (len(function.numerator) + len(function.denominator) + _TERMS_PER_POINT) > _PRECISE_TERMS:
            with suppress(LimitError):
                if isinstance(circuit := self.circuit, Circuit):
                    values[doubtful] = circuit.quick_values(batch.select(doubtful))[0]
        return completed(values, function, batch)

    def derivative(self, names: Sequence[str]) -> "Formula":
        """With respect to each name in turn."""
        formula = self
        for name in names:
            if name not in formula._derivatives:
                formula._derivatives[name] = _Derivative(formula, name)
            formula = formula._derivatives[name]
        return formula

    def gradient(self) -> Circuit | None:
        """An output for each parameter, if this is a circuit that was never expanded."""
        if self._gradient is None and self.known_function is None and isinstance(self.known_circuit, Circuit):
            self._gradient = self.known_circuit.derivatives(self.functions.parameters)
        return self._gradient


class _Derivative(Formula):
    def __init__(self, original: Formula, name: str) -> None:
        super().__init__(original.functions, original.build)
        self._original = original
        self._name = name
        if original.known_function is None:
            self.known_circuit = self._find_circuit()
        else:
            self.known_function = self._find_function()

    @public
    def _find_function(self) -> RationalFunction | float:
        function = self._original.function
        return math.nan if isinstance(function, float) else function.derivative(self._name)

    @public
    def _find_circuit(self) -> Circuit | float:
        circuit = self._original.circuit
        return math.nan if isinstance(circuit, float) else circuit.derivatives([self._name])
