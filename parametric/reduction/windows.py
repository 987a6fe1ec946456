"""Reading the bounds of a property as numbers of steps, amounts of time, or whole units of cost."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction

from parametric.language.properties import Window
from parametric.reduction.plan import Request
from parametric.support.settings import limits


def _ends(request: Request, windows: Iterable[Window]) -> Iterator[tuple[Window, Fraction | None, Fraction | None]]:
    for window in windows:
        if isinstance(window.low, str) or isinstance(window.high, str):
            raise request.refuse("a bound that is a variable needs a quantile around it")
        yield window, window.low, window.high


def whole_range(request: Request, windows: Iterable[Window], unit: Fraction = Fraction(1)) -> tuple[int, int | None]:
    """The least and the greatest number of units that lie in all the windows."""
    lows, highs = [0], []
    for window, low, high in _ends(request, windows):
        if low is not None:
            lows.append(math.floor(low / unit) + 1 if window.low_strict else math.ceil(low / unit))
        if high is not None:
            highs.append(math.ceil(high / unit) - 1 if window.high_strict else math.floor(high / unit))
    return max(lows), min(highs, default=None)


def span(request: Request, windows: Iterable[Window]) -> tuple[Fraction | None, Fraction | None]:
    """How long to wait (None if the start counts) and how much longer the goal counts (None for ever).

    Both are steps, or time in a CTMC. The second is negative if the windows have nothing in common.
    """
    if not request.timed:
        first, last = whole_range(request, windows)
        limits.require("steps", first if last is None else last, "the step bound", request.query.position)
        return Fraction(first) if first else None, None if last is None else Fraction(last - first)
    ends = list(_ends(request, windows))
    lows = [(low, window.low_strict) for window, low, _ in ends if low is not None]
    highs = [(high, not window.high_strict) for window, _, high in ends if high is not None]
    earliest, strict = max([(Fraction(0), False), *lows])
    wait = earliest if earliest or strict else None
    if not highs:
        return wait, None
    latest, closed = min(highs)
    return wait, Fraction(-1) if latest == earliest and (strict or not closed) else latest - earliest


def horizon_of(request: Request, bound: Fraction) -> Fraction:
    return max(Fraction(0), span(request, [Window(high=bound)])[1] or Fraction(0))
