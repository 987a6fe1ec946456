"""Mixed-integer programs, built in blocks and solved by HiGHS."""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array, vstack

from parametric.support.arrays import Floats, Mask

SLACK = 3e-5  # How far to loosen a constraint: well clear of the tolerance of HiGHS, which is 1e-6.

_OPTIMAL = 0
_OUT_OF_TIME = 1
_INFEASIBLE = 2
_ROUNDING = 1e-4  # A bound that passes a whole number by the tolerance of HiGHS must not be rounded up.

Term = tuple[Any, range]  # A matrix, or a number for a multiple of the identity, and the variables it applies to.


class Answer(NamedTuple):
    chosen: Mask | None  # The best solution found, if any.
    least: int  # No solution weighs less.


class Program:
    """Choose items of least total weight. Every variable lies in [0, 1]."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        self._integral: list[int] = []
        self._blocks: list[coo_array] = []
        self._lowest: list[Floats] = []
        self.items = self.variables(len(weights), integral=True)

    def variables(self, count: int, *, integral: bool = False) -> range:
        self._integral += [integral] * count
        return range(len(self._integral) - count, len(self._integral))

    def require(self, terms: Sequence[Term], lowest: float | Floats = 0.0) -> None:
        """Row by row, the terms add up to at least `lowest`."""
        parts = [
            coo_array(factor * eye_array(len(span)) if isinstance(factor, float) else factor) for factor, span in terms
        ]
        data, row = np.concatenate([part.data for part in parts]), np.concatenate([part.row for part in parts])
        column = np.concatenate([part.col + span.start for part, (_, span) in zip(parts, terms, strict=True)])
        self._blocks.append(coo_array((data.astype(float), (row, column)), (parts[0].shape[0], len(self._integral))))
        self._lowest.append(np.broadcast_to(lowest, parts[0].shape[0]))

    def solve(self, below: int, deadline: float) -> Answer:
        """Only solutions that weigh less than `below` are of interest."""
        from scipy.optimize import Bounds, LinearConstraint, milp  # It takes longer than most other counterexamples.

        seconds, width = deadline - time.monotonic(), len(self._integral)
        if seconds <= 0:
            return Answer(None, 0)
        objective = np.append(self.weights, np.zeros(width - len(self.items)))
        blocks = [coo_array((block.data, block.coords), (block.shape[0], width)) for block in self._blocks]
        matrix = csr_array(vstack([*blocks, coo_array(-objective[None, :])]))
        rows = LinearConstraint(matrix, np.concatenate([*self._lowest, [1 - below]]))
        # Presolve gains little here, and has cut off the optimum of a barely feasible program.
        options: Any = {"time_limit": seconds, "mip_rel_gap": 0.0, "presolve": False}
        solve = partial(milp, objective, integrality=np.array(self._integral), bounds=Bounds(0, 1), constraints=rows)
        # scipy cannot stop HiGHS. After Ctrl-C it goes on to its time limit, though nobody waits for it.
        found = solve(options=options)
        if found.status == _INFEASIBLE:
            return Answer(None, below)
        bound = found.mip_dual_bound if found.status in (_OPTIMAL, _OUT_OF_TIME) else None
        least = math.ceil(bound - _ROUNDING) if bound is not None and math.isfinite(bound) else 0
        return Answer(None if found.x is None else found.x[: len(self.items)] > 0.5, min(least, below))
