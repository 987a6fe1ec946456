"""Something for each state of a model, read by the values of its variables."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

import numpy as np

from parametric.algebra.bounds import Bounds
from parametric.errors import Error, suggestion
from parametric.statespace.sparse import StateSpace
from parametric.support.showing import show
from parametric.support.text import list_names

Entry = TypeVar("Entry")
Valuation = Mapping[str, int | bool]

_SHOWN_STATES = 20


class ByState(Generic[Entry]):
    """`table(s=0, d=1)` and `table[{"s": 0, "d": 1}]` give one state's entry, as does `table[state_number]`.

    Variables may be left out as long as only one state matches.
    """

    def __init__(self, space: StateSpace) -> None:
        self._space = space

    @abstractmethod
    def _entry(self, state: int) -> Entry: ...

    def __len__(self) -> int:
        return self._space.rows.num_states

    def __getitem__(self, state: Valuation | int) -> Entry:
        return self._entry(self.index(state))

    def __call__(self, state: Valuation | None = None, /, **variables: int | bool) -> Entry:
        return self[{**(state or {}), **variables}]

    def __iter__(self) -> Iterator[Entry]:
        return map(self._entry, range(len(self)))

    def items(self) -> Iterator[tuple[dict[str, int | bool], Entry]]:
        """Each state's variable values with its entry."""
        return ((self._space.values.describe(state), self._entry(state)) for state in range(len(self)))

    def index(self, state: Valuation | int) -> int:
        """The number of the one state that has these variable values."""
        if isinstance(state, int | np.integer) and 0 <= state < len(self):
            return int(state)
        if not isinstance(state, Mapping):
            raise Error(f"a state is a mapping of variables to values or a number below {len(self)}, not {state!r:.60}")
        values, matching = self._space.values, np.ones(len(self), bool)
        for name, value in state.items():
            if name not in values.variables:
                hint = suggestion(str(name), values.variables) or f"; the variables are {list_names(values.variables)}"
                raise Error(f"unknown variable '{name}'{hint}")
            matching &= values.column(name) == value
        found = np.flatnonzero(matching)
        if not len(found):
            raise Error(f"no reachable state has {state_text(state)}")
        if len(found) > 1:
            missing = list_names([name for name in values.variables if name not in state])
            raise Error(f"{len(found):,} states match {{{state_text(state)}}}; give {missing} too")
        return int(found[0])

    def _repr_html_(self) -> str:
        return show("parametric.display.results.by_state_html", self)

    def __repr__(self) -> str:
        shown = range(min(len(self), _SHOWN_STATES))
        lines = [f"{state_text(self._space.values.describe(state))}: {self._entry(state)}" for state in shown]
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
