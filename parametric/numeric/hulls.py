"""How a solver learns the numbers in a problem's rows: at points, or as convex hulls over boxes."""

from dataclasses import dataclass
from typing import Protocol

from parametric.algebra.table import FunctionTable
from parametric.support.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Patterns:
    """The distinct rows of a problem, as function indices in CSR form.

    A pattern lists the weights of a choice, then its reward, then its duration (ZERO if the problem has
    none). A final value appears as the reward of a pattern without weights.
    """

    functions: FunctionTable
    start: Ints
    entries: Ints
    rates: bool = False  # Whether the weights are rates, which need not sum to one.


@dataclass(frozen=True, eq=False)
class Hulls:
    """For each pattern and each case (a point or a box), vertices whose convex hull holds all its values.

    The weights of a true vertex are a distribution; `lower` and `upper` enclose its entries. Their first
    axis runs over patterns, then vertices, then entries, and their second over cases. A case with any
    entry that is not finite gets the trivial bounds.
    """

    vertex_count: Ints
    lower: Floats
    upper: Floats


class Cases(Protocol):
    """A batch of points or boxes."""

    def __len__(self) -> int: ...

    def hulls(self, patterns: Patterns) -> Hulls:
        """A solver passes the same `patterns` object every time, so work on it can be cached."""
