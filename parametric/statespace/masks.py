"""Sets of states or choices as users give them: a number, several numbers, or a mask."""

from typing import Any

import numpy as np

from parametric.errors import Error
from parametric.support.arrays import Mask, mask_of


def read_mask(given: Any, count: int, what: str, *, may_be_empty: bool = False) -> Mask:
    """A 0 or 1 for each of `count` places is a mask, unless it could as well be a list of distinct numbers."""
    is_numbers = isinstance(given, set | frozenset | range | int | np.integer)
    misfit = Error(f"{what} must be numbers from 0 to {count - 1}, or a mask of length {count}, not {given!r:.60}")
    try:
        chosen = np.asarray(list(given) if isinstance(given, set | frozenset) else given).reshape(-1)
    except ValueError:
        raise misfit from None
    if chosen.dtype == object:
        chosen = np.array(chosen.tolist())
    if chosen.dtype == np.bool_ and len(chosen) == count:
        return chosen
    if chosen.size and (chosen.dtype.kind not in "iu" or chosen.min() < 0):
        raise misfit
    if not is_numbers and chosen.size and chosen.max() <= 1:
        is_pair = len(chosen) == count == 2 and chosen[0] != chosen[1]
        if is_pair or (may_be_empty and count == len(chosen) == 1 and not chosen[0]):
            raise Error(f"{what}: {chosen.tolist()} could be numbers or a mask; give a set, or True and False")
        if len(chosen) == count and (count > 1 or chosen[0]):
            return chosen.astype(np.bool_)
        if len(chosen) > 2:
            raise misfit
    if chosen.size and chosen.max() >= count:
        raise misfit
    return mask_of(chosen.astype(np.int64), count)
