"""One query at many bounds on time or steps."""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import TypeVar

from parametric.algebra.numbers import Number, exact
from parametric.errors import Error
from parametric.language.properties import Query, Threshold
from parametric.language.syntax import Expression

Timed = TypeVar("Timed", bound=Expression)


def read_times(times: Iterable[Number]) -> list[Fraction]:
    given = [] if isinstance(times, str) or not isinstance(times, Iterable) else list(times)
    instants = [exact(time, "each time") for time in given]
    if not instants or min(instants) < 0:
        raise Error(f"times must be one or more numbers, none of them negative, not {times!r:.60}")
    return instants


def at_time(query: Timed, time: Fraction) -> Timed:
    """The query or threshold with `time` in the place of its one bound."""
    if isinstance(query, Threshold):
        return replace(query, query=query.query.with_horizon(time))
    if isinstance(query, Query):
        return query.with_horizon(time)
    raise Error("times need a single query or threshold, such as P=? [F<=1 ...]", query.position)
