"""Text files of numbers and names in lines, read without a Python step for each line."""

import itertools
import re
from collections import defaultdict

import numpy as np

from parametric.arrays import Ints, Longs, Mask
from parametric.errors import Error, Position, Source

_HEAD = re.compile(r"(?P<comments>(?:\s*+#.*+)*+)\s*+(?P<first>.*)")
_COMMENT = re.compile(rb"#.*")
_INTERVAL_BLANKS = re.compile(rb"(?<=[\[,])[ \t]+|[ \t]+(?=[,\]])")
_MOST_DIGITS = 18
_BLOCK = 2**16


class WordTable:
    """`comments` and a `first` line, and then rows of words. Words are numbered through all rows."""

    def __init__(self, source: Source, separators: bytes = b"") -> None:
        self.source = source
        head = _HEAD.match(source.text)
        if head is None or not head["first"]:
            raise Error("the file is empty", Position(source))
        self.comments, self.first = head["comments"], head["first"].strip()
        self.first_position = Position(source, source.text.count("\n", 0, head.end()) + 1)
        data = source.text[head.end() :].encode() + b"\n"
        if b"#" in data:
            data = _COMMENT.sub(b"", data)
        if b"[" in data:
            data = _INTERVAL_BLANKS.sub(b"", data)
        self._data = data.translate(bytes.maketrans(separators, b" " * len(separators)))
        self._bytes = np.frombuffer(self._data, np.uint8)
        self._start, self._end = np.flatnonzero(np.diff(self._bytes > ord(" "))).reshape(-1, 2).T + 1
        before = np.searchsorted(self._start, np.flatnonzero(self._bytes == ord("\n")))
        widths = np.diff(before)
        self._lines = np.flatnonzero(widths)
        self.row_start, self.width = before[self._lines], widths[self._lines]

    def __len__(self) -> int:
        return len(self._lines)

    def position(self, row: int) -> Position:
        return Position(self.source, self.first_position.line + 1 + self._lines.item(row))

    def word_position(self, word: int) -> Position:
        return self.position(int(np.searchsorted(self.row_start, word, "right")) - 1)

    def refuse(self, faulty: Mask, message: str, words: Longs | None = None) -> None:
        """Name the first faulty row, or the first faulty one of `words`."""
        if faulty.any():
            place = int(faulty.argmax())
            raise Error(message, self.position(place) if words is None else self.word_position(words.item(place)))

    def indices(self, words: Longs, bound: int, what: str) -> Ints:
        """Each word as a number from 0 to below `bound`."""
        start = self._start[words]
        lengths = self._end[words] - start
        numbers, faulty = np.zeros(len(words), np.int64), lengths > _MOST_DIGITS
        for place in range(min(int(lengths.max(initial=0)), _MOST_DIGITS)):
            digit, inside = self._bytes.take(start + place, mode="clip") - np.uint8(ord("0")), lengths > place
            faulty |= inside & (digit > 9)
            np.copyto(numbers, numbers * 10 + digit, where=inside)
        self.refuse(faulty | (numbers >= bound), f"expected the number of a {what}, from 0 to {bound - 1}", words)
        return numbers.astype(np.int32)

    def texts(self, words: Longs) -> tuple[list[str], Ints]:
        """The distinct texts in the order in which they occur, and which of them each word is."""
        numbers, which = defaultdict[bytes, int](itertools.count().__next__), np.empty(len(words), np.int32)
        for first in range(0, len(words), _BLOCK):
            block = words[first : first + _BLOCK]
            spans = zip(self._start[block].tolist(), self._end[block].tolist(), strict=True)
            which[first : first + _BLOCK] = [numbers[self._data[start:end]] for start, end in spans]
        return [text.decode() for text in numbers], which
