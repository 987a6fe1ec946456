"""A graph to be shown, free of any model and of any drawing library."""

from dataclasses import dataclass
from typing import Literal

# More than this cannot be read on a page.
MOST_NODES = 200
MOST_EDGES = 600  # Nor can more edges than this.


@dataclass(frozen=True)
class Node:
    """A "choice" is the dot between an action and its branches, and a "group" stands for several states."""

    label: str
    initial: bool = False
    emphasis: bool = False
    shape: Literal["state", "choice", "group"] = "state"


@dataclass(frozen=True)
class Edge:
    """`source` and `target` are places in the list of nodes."""

    source: int
    target: int
    label: str = ""
    emphasis: bool = False
