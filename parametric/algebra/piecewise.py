"""Entries of a function table that are rational functions only once the signs of some others are known."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from parametric.errors import Error, Position, UnsupportedError
from parametric.support.text import list_names

Outcome = TypeVar("Outcome")
# The sign (-1, 0 or 1) to assume for a function of the table that is not constant.
Signs = Callable[[int], int]


class InvalidPieceError(Error):
    """With these signs, the model is no Markov model."""


class CancellationError(UnsupportedError):
    """Approximations of irrational numbers cancel, so that not even the sign of their sum is known."""


class BySigns(Generic[Outcome]):
    """Remembers the outcomes of a computation in a tree of the signs that it asked for."""

    def __init__(self, compute: Callable[[Signs], Outcome]) -> None:
        self._compute = compute
        self._questions: dict[tuple[int, ...], int] = {}
        self._outcomes: dict[tuple[int, ...], Outcome] = {}

    def __call__(self, signs: Signs) -> Outcome:
        path: tuple[int, ...] = ()
        while path in self._questions:
            path += (signs(self._questions[path]),)
        if path in self._outcomes:
            return self._outcomes[path]
        answers: dict[int, int] = {}

        def ask(function: int) -> int:
            if function not in answers:
                self._questions[tuple(answers.values())] = function
                answers[function] = signs(function)
            return answers[function]

        outcome = self._compute(ask)
        return self._outcomes.setdefault(tuple(answers.values()), outcome)


@dataclass(frozen=True)
class Piecewise:
    """As `min(1, 2*p)` is. Equal keys mean equal functions, though not the other way round."""

    key: str
    parameters: frozenset[str] = field(compare=False)
    position: Position | None = field(compare=False)
    piece: Callable[[Signs], int] | None = field(compare=False)  # The index of the function that holds there.

    @staticmethod
    def key_of(*parts: object) -> str:
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers get problems, which hold only pieces."""
        return Piecewise, (self.key, self.parameters, None, None)

    def __str__(self) -> str:
        line = f" (line {self.position.line})" if self.position and self.position.line else ""
        return f"<piecewise in {list_names(sorted(self.parameters))}{line}>"

    def refusal(self) -> UnsupportedError:
        return UnsupportedError(
            f"{list_names(sorted(self.parameters))} stands under min, max, a rounding or a condition, or beside an "
            "irrational number, so there is no rational function; use check at points or regions.partition",
            self.position,
        )
