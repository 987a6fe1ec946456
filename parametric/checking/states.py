"""Something for each state of a model, read by the values of its variables."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from parametric.algebra.bounds import Bounds
from parametric.algebra.numbers import exact
from parametric.errors import Error, suggestion
from parametric.reduction.product import Product
from parametric.statespace.sparse import StateSpace, StateValues
from parametric.support.arrays import Ints, Longs, Mask
from parametric.support.lazy import show
from parametric.support.text import list_names

Entry = TypeVar("Entry")
Valuation = Mapping[str, Any]

_SHOWN_STATES = 20  # What fits on a screen.


class _Reading(NamedTuple):
    """A part of a memory, which in pair i is `meanings[code[i]]`."""

    code: Longs
    meanings: Sequence[Any]
    top: Any = None  # The amount that stands for all greater ones too.


@dataclass(frozen=True, eq=False)
class Pairs:
    """States, each with a memory value in the user's terms. The parts of the memory read like more variables."""

    values: StateValues
    state: Ints
    memory: Mapping[str, _Reading] = field(default_factory=dict)

    @classmethod
    def of(cls, values: StateValues, state: Ints, product: Product) -> Self:
        memory: dict[str, _Reading] = {}
        for number, counter in enumerate(product.memory.counters):
            if counter.name:
                counts, code = np.unique(product.count(number), return_inverse=True)
                amounts = (count * counter.unit for count in counts.tolist())
                meanings = [int(amount) if amount.denominator == 1 else amount for amount in amounts]
                top = counter.top * counter.unit if counter.flags else None
                memory[unused(counter.name, {*values.variables, *memory})] = _Reading(code, meanings, top)
        for name, words in product.memory.meanings.items():
            memory[unused(name, {*values.variables, *memory})] = _Reading(product.mode, words)
        return cls(values, state, memory)

    def among(self, pairs: Ints) -> Self:
        memory = {name: reading._replace(code=reading.code[pairs]) for name, reading in self.memory.items()}
        return replace(self, state=self.state[pairs], memory=memory)

    def describe(self, pair: int) -> dict[str, Any]:
        memory = {name: reading.meanings[reading.code[pair]] for name, reading in self.memory.items()}
        return self.values.describe(self.state.item(pair)) | memory

    def having(self, name: str, value: Any) -> Mask:
        if name not in self.memory:
            return np.asarray(self.values.column(name) == value)[self.state]
        code, meanings, top = self.memory[name]
        value = value if top is None else min(exact(value, f"'{name}'"), top)
        return np.array([meaning == value for meaning in meanings], np.bool_)[code]


def unused(name: str, taken: Collection[str]) -> str:
    return unused(f"{name}_", taken) if name in taken else name


class ByState(Generic[Entry]):
    """`table(s=0, d=1)` and `table[{"s": 0, "d": 1}]` give one state's entry, as does `table[state_number]`.

    Variables may be left out as long as only one state matches.
    """

    def __init__(self, space: StateSpace) -> None:
        self._space = space

    @abstractmethod
    def _entry(self, state: int) -> Entry: ...

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs(self._space.values, np.arange(self._space.rows.num_states, dtype=np.int32))

    def _describe(self, state: int) -> dict[str, Any]:
        return self._pairs.describe(state)

    def __len__(self) -> int:
        return len(self._pairs.state)

    def __getitem__(self, state: Valuation | int) -> Entry:
        return self._entry(self.index(state))

    def __call__(self, state: Valuation | None = None, /, **variables: Any) -> Entry:
        return self[{**(state or {}), **variables}]

    def __iter__(self) -> Iterator[Entry]:
        return map(self._entry, range(len(self)))

    def items(self) -> Iterator[tuple[dict[str, Any], Entry]]:
        """Each state's variable values with its entry."""
        return ((self._describe(state), self._entry(state)) for state in range(len(self)))

    def index(self, state: Valuation | int) -> int:
        """The number of the one state that has these variable values."""
        if isinstance(state, int | np.integer) and 0 <= state < len(self):
            return int(state)
        if not isinstance(state, Mapping):
            raise Error(f"a state is a mapping of variables to values or a number below {len(self)}, not {state!r:.60}")
        pairs = self._pairs
        known, matching = [*pairs.values.variables, *pairs.memory], np.ones(len(pairs.state), bool)
        for name, value in state.items():
            if name not in known:
                hint = suggestion(str(name), known) or f"; the variables are {list_names(known)}"
                raise Error(f"unknown variable '{name}'{hint}")
            matching &= pairs.having(name, value)
        found = np.flatnonzero(matching)
        if not len(found):
            when = " while the outcome is open; once it is settled, any action will do" * bool(pairs.memory)
            raise Error(f"no reachable state has {state_text(state)}{when}")
        if len(found) > 1:
            missing = [name for name in known if name not in state]
            hint = f"give {list_names(missing)} too" if missing else f"give a number, such as {found[0]}"
            raise Error(f"{len(found):,} states match {{{state_text(state)}}}; {hint}")
        return int(found[0])

    def _repr_html_(self) -> str:
        return show("parametric.display.results.by_state_html", self)

    def __repr__(self) -> str:
        shown = range(min(len(self), _SHOWN_STATES))
        lines = [f"{state_text(self._describe(state))}: {self._entry(state)}" for state in shown]
        return "\n".join(lines + [f"... and {len(self) - len(shown):,} more states"] * (len(shown) < len(self)))


class StateResults(ByState[Any]):
    """A property's value in each state. The first axis of `array`, `lower` and `upper` runs over states."""

    def __init__(self, space: StateSpace, array: np.ndarray[Any, Any], bounds: Bounds) -> None:
        super().__init__(space)
        self.array = array
        self.lower, self.upper = bounds

    def _entry(self, state: int) -> Any:
        return self.array.item(state) if self.array.ndim == 1 else self.array[state]


def state_text(state: Valuation) -> str:
    return ", ".join(f"{name}={str(value).lower()}" for name, value in state.items())
