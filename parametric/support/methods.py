"""Tables of methods that do the same job, and the choice among them."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Generic, TypeVar

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_log = logging.getLogger("parametric")
_forced: ContextVar[Collection[str]] = ContextVar("forced", default=())
_forbidden: ContextVar[Collection[str]] = ContextVar("forbidden", default=())


@dataclass(frozen=True)
class Method(Generic[Job, Outcome]):
    name: str
    cost: Callable[[Job], float | None]  # In the unit of its table. None where the method does not apply.
    run: Callable[[Job], Outcome]
    wins: str  # A case in benchmarks/methods.py.


def by_cost(table: Iterable[Method[Job, Outcome]], job: Job) -> Iterator[Method[Job, Outcome]]:
    """The methods to run in turn, until the caller is content. Ties go to the earlier row, and `str(job)` is logged.

    Costs are asked anew each time, since a method that falls short leaves in the job what it has found out.
    """
    left = [method for method in table if is_allowed(method.name)]
    while costs := [(method, cost) for method in left if (cost := method.cost(job)) is not None]:
        method, cost = min(costs, key=lambda pair: (pair[0].name not in _forced.get(), pair[1]))
        if _log.isEnabledFor(logging.DEBUG):  # A record must not hold the job, which changes and may be large.
            _log.debug("%s: %s, cost %.3g", method.name, str(job), cost)
        left.remove(method)
        yield method


def is_allowed(name: str) -> bool:
    return name not in _forbidden.get()


@contextmanager
def choosing(*, force: Collection[str] = (), forbid: Collection[str] = ()) -> Iterator[None]:
    """For tests and benchmarks: forced methods go first wherever they apply, and forbidden ones never run."""
    with_forced, with_forbidden = _forced.set(force), _forbidden.set(forbid)
    try:
        yield
    finally:
        _forced.reset(with_forced)
        _forbidden.reset(with_forbidden)
