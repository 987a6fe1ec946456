"""Sorting inside kernels, where numpy's own would allocate and compile slowly."""

from parametric.support.arrays import Floats, Ints, Longs
from parametric.support.kernels import subroutine


@subroutine
def sort_range(words: Longs, first: int, last: int) -> None:
    """Shell's sort, which is insertion sort on the usual short row."""
    gap = 1
    while 24 * gap < last - first:
        gap = 3 * gap + 1
    while gap > 0:
        for index in range(first + gap, last):
            word, place = words[index], index
            while place - gap >= first and words[place - gap] > word:
                words[place] = words[place - gap]
                place -= gap
            words[place] = word
        gap //= 3


@subroutine
def sort_together(keys: Ints | Longs | Floats, items: Ints, begin: int, end: int) -> None:
    """Shell's sort of a range of both arrays, by the keys."""
    gap = end - begin
    while gap > 1:
        gap = gap // 3 + 1
        for index in range(begin + gap, end):
            key, item = keys[index], items[index]
            while index - gap >= begin and keys[index - gap] > key:
                keys[index], items[index] = keys[index - gap], items[index - gap]
                index -= gap
            keys[index], items[index] = key, item
