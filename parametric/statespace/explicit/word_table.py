"""Text files of numbers and names in lines, read without a Python step for each line."""

import re

import numpy as np

from parametric.errors import Error, Position
from parametric.support.arrays import Ints, Longs, Mask, Words, distinct_with_places
from parametric.support.files import FilePath, read_source

_HEAD = re.compile(r"(?P<comments>(?:\s*+#.*+)*+)\s*+(?P<first>.*)")
_COMMENT = re.compile(rb"#.*")
_INTERVAL_BLANKS = re.compile(rb"(?<=[\[,])[ \t]+|[ \t]+(?=[,\]])")
_MOST_DIGITS = 18  # Any number of this length fits in 64 bits.
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


class WordTable:
    """`comments` and a `first` line, and then rows of words. Words are numbered through all rows."""

    def __init__(self, path: FilePath, separators: bytes = b"") -> None:
        self.source = source = read_source(path, unpack=True)
        head = _HEAD.match(source.text)
        if head is None or not head["first"]:
            raise Error("the file is empty", Position(source))
        self.comments, self.first = head["comments"], head["first"].strip()
        self.first_position = Position(source, source.text.count("\n", 0, head.end()) + 1)
        data = source.text[head.end() :].encode() + b"\n" * 8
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
        """The distinct texts, and which of them each word is. Words are told apart eight bytes at a time."""
        eights = np.ndarray(len(self._data) - 7, "<u8", self._data, strides=1)
        start, end = self._start[words], self._end[words]
        kind, longer, done, taken = np.zeros(len(words), np.int64), np.arange(len(words)), 0, 0
        while len(longer):
            left = end[longer] - start[longer] - done
            part = _numbered(eights[start[longer] + done] & _LOW_BYTES[np.minimum(left, 8)])
            kind[longer] = taken + _numbered(kind[longer] * (part.max() + 1) + part) if done else part
            taken = int(kind[longer].max()) + 1
            longer, done = longer[left > 8], done + 8
        kinds, which = distinct_with_places(kind)
        example = np.zeros(len(kinds), np.int64)
        example[which] = np.arange(len(words))
        spans = zip(start[example].tolist(), end[example].tolist(), strict=True)
        return [self._data[first:last].decode() for first, last in spans], which.astype(np.int32)


def _numbered(keys: Words | Longs) -> Longs:
    return np.searchsorted(np.unique(keys), keys)
