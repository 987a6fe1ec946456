"""A JSON value that knows where it stands, so that each error can give its path."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from parametric.errors import Error, Position, Source, UnsupportedError, suggestion
from parametric.support.files import parse_json


class Decimal(NamedTuple):
    """A number with a point or an exponent, kept as written so that it can be read exactly."""

    text: str


@dataclass(eq=False, repr=False, slots=True)
class Item:
    source: Source
    value: object
    path: str

    @classmethod
    def parse(cls, source: Source) -> "Item":
        return cls(source, parse_json(source, parse_float=Decimal), "$")

    @property
    def position(self) -> Position:
        return Position(self.source, path=self.path)

    @property
    def op(self) -> str:
        """The operator of an expression, or "" if it has none."""
        return self["op"].text() if isinstance(self.value, dict) and "op" in self.value else ""

    def error(self, message: str) -> Error:
        return Error(message, self.position)

    def unsupported(self, what: str) -> UnsupportedError:
        return UnsupportedError(f"{what} not supported", self.position)

    def get(self, key: str) -> "Item | None":
        value = self._fields().get(key)
        return None if value is None else Item(self.source, value, f"{self.path}.{key}")

    def __getitem__(self, key: str) -> "Item":
        if (item := self.get(key)) is None:
            raise self.error(f'"{key}" is missing')
        return item

    def each(self, key: str) -> list["Item"]:
        """The elements of an array that may be left out."""
        if (array := self.get(key)) is None:
            return []
        if not isinstance(array.value, list):
            raise array.error("expected an array")
        return [Item(self.source, value, f"{array.path}[{index}]") for index, value in enumerate(array.value)]

    def named(self, key: str) -> dict[str, "Item"]:
        """The elements of an array, by their names."""
        items: dict[str, Item] = {}
        for item in self.each(key):
            if items.setdefault(name := item["name"].text(), item) is not item:
                raise item.error(f"the name '{name}' is declared twice")
        return items

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("expected a string")
        return self.value

    def one_of(self, names: Collection[str], what: str) -> str:
        if (name := self.text()) not in names:
            raise self.error(f"unknown {what} '{name}'{suggestion(name, names)}")
        return name

    def flag(self, key: str) -> bool:
        if (item := self.get(key)) is not None and not isinstance(item.value, bool):
            raise item.error("expected true or false")
        return item is not None and item.value is True

    def allow_only(self, *keys: str) -> None:
        """To skip a field that is not understood would be to misread the model."""
        for key, value in self._fields().items():
            if key not in keys and key != "comment" and not key.startswith("x-") and value not in (None, []):
                raise self.unsupported(f'the field "{key}" is')

    def strings(self) -> Iterator[str]:
        pending = [self.value]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                yield value
            elif isinstance(value, dict | list):
                pending.extend(value.values() if isinstance(value, dict) else value)

    def _fields(self) -> dict[str, object]:
        if not isinstance(self.value, dict):
            raise self.error("expected an object")
        return self.value
