"""Why a property fails at a point. This module imports nothing heavy, as `parametric` imports it at once."""

from collections.abc import Callable, Mapping
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from parametric.counterexample.options import MAX_STATES

if TYPE_CHECKING:
    from parametric.counterexample.result import Counterexample
    from parametric.language.properties import Property
    from parametric.statespace.model import Model


def counterexample(
    model: "Model",
    property: "str | Property",
    at: Mapping[str, Any] | None = None,
    kind: str = "subsystem",
    *,
    max_paths: int | None = None,
    time_limit: float | EllipsisType | None = ...,
    search: str | None = None,
    heuristic: str | Callable[[dict[str, int | bool]], float] | None = None,
    max_states: int = MAX_STATES,
) -> "Counterexample":
    """Explain why `P<=t [... U ...]` or `P>=t [G ...]` fails where the parameters have the values `at`.

    Kinds: "subsystem" gives a small set of states that already violates it, "minimal" a smallest one, "commands" a
    smallest set of commands, and "paths" the most probable paths. Each is proved before it is returned. A property
    that holds raises `PropertyHolds`.

    `max_paths` (10,000, or 100 under a time bound) ends "paths"; after `time_limit` seconds (60) "minimal" and
    "commands" give the best found. Other kinds have no time limit unless one is given, and then raise `LimitError`.
    For a time bound on a CTMC, "paths" explores on the fly, up to `max_states`, by the `search`
    "dijkstra", "greedy" or "zstar". The last two need a `heuristic`: an expression, or a function of a state's
    variable values, that estimates the probability of the best run from there.
    """
    from parametric.counterexample.request import explain

    limits = {"max_paths": max_paths, "time_limit": time_limit, "max_states": max_states}
    return explain(model, property, at, kind, search=search, heuristic=heuristic, **limits)
