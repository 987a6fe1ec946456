"""What a query is reduced from."""

from collections.abc import Sequence
from typing import Protocol

from parametric.algebra.table import FunctionTable
from parametric.language.syntax import Expression, Kind, RewardStructure
from parametric.statespace.explore.depth import Depth
from parametric.statespace.sparse import StateSpace


class Source(Protocol):
    """A model, or anything else that has states to explore, such as a `StateSpace` itself."""

    @property
    def kind(self) -> Kind: ...

    @property
    def functions(self) -> FunctionTable: ...

    def explore(
        self,
        stop: Expression,
        rewards: Sequence[RewardStructure],
        costs: Sequence[RewardStructure],
        *,
        depth: Depth | None,
    ) -> StateSpace:
        """As `Model.explore`. It may hold more states than `stop` and `depth` ask for."""
