"""The signs of the derivatives of a probability with a time bound.

A derivative is an integral over time of terms q' * (x[target] - x[source]), one for each rate q. So it has their
sign if they share one, and the graph can show that a difference keeps its sign at all times.
"""

import numpy as np

from parametric.algebra.numbers import enclose, to_fraction
from parametric.algebra.table import ZERO, FunctionTable
from parametric.reduction.problem import Problem, Time
from parametric.support.arrays import owners
from regions.boxes import Box, Boxes
from regions.search.orders import Order, Ranges
from regions.search.slopes import Sums, differentiate


class DeadlineSigns:
    def __init__(self, problem: Problem, region: Box, values: Ranges, waiting: Ranges) -> None:
        """`values` hold at all times, and `waiting` has the signs that losing time can add to a value."""
        rows, table = problem.rows, FunctionTable(problem.functions.parameters)
        source = owners(rows.choice_start)[owners(rows.edge_start)]
        edge, axis, function = differentiate(problem.functions, rows.weight, table)
        self._count, self._values = rows.num_states, values
        keys = axis.astype(np.int64) * self._count + source[edge]
        self._changes = Sums(table, region, keys, function, rows.target[edge], source[edge])
        self._changes.learn(Order(problem, values, waiting))

    @staticmethod
    def of(problem: Problem, region: Box) -> "DeadlineSigns | None":
        """None unless the values only grow with time, or only shrink, as only being absorbed changes them."""
        if (
            not isinstance(problem.horizon, Time)
            or problem.is_approximate
            or problem.inner is not None
            or (problem.reward != ZERO).any()
        ):
            return None
        used, place = np.unique(problem.final, return_inverse=True)
        finals = [problem.functions.value(index) for index in used.tolist()]
        ends = np.array([(np.nan, np.nan) if value is None else enclose(to_fraction(value)) for value in finals])
        final, moving = ends[place, 0], np.diff(problem.rows.choice_start) > 0
        least, most = ends.min(), ends.max()
        grows = bool((final[moving] == least).all())
        if (ends[:, 0] != ends[:, 1]).any() or not (grows or (final[moving] == most).all()):
            return None
        values, none = (np.where(moving, least, final), np.where(moving, most, final)), np.zeros(len(problem.reward))
        return DeadlineSigns(problem, region, values, (none - 1, none) if grows else (none, none + 1))

    @np.errstate(all="ignore")
    def enclose(self, boxes: Boxes) -> Ranges:
        """By box and axis, for all states alike. Each end is zero or infinite."""
        lower, upper = (np.broadcast_to(ends[:, None], (self._count, len(boxes))) for ends in self._values)
        least, most = self._changes.enclose(boxes, lower, upper)
        falls, rises = np.zeros((2, *boxes.low.T.shape), np.bool_)
        np.logical_or.at(falls, self._changes.keys // self._count, least < 0)
        np.logical_or.at(rises, self._changes.keys // self._count, most > 0)
        return np.where(falls.T, -np.inf, 0.0), np.where(rises.T, np.inf, 0.0)
