"""Graphs in Graphviz's DOT language."""

from collections.abc import Sequence

from parametric.support.diagram import Edge, Node

_SHAPES = {"state": "", "choice": ", shape=point", "group": ', style="rounded,dashed"'}
_EMPHASIS = ', color="#d55e00", penwidth=2'
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;", "\r": None, "\0": None})
_LONGEST_STRING = 2000  # Graphviz limits the length of one quoted string, but joins several with a plus.


def to_dot(nodes: Sequence[Node], edges: Sequence[Edge], title: str = "") -> str:
    lines = ["digraph {", f"  label={_quoted(title)};", "  labelloc=t;", "  node [shape=box, style=rounded];"]
    for number, node in enumerate(nodes):
        lines.append(f"  {number} [label={_quoted(node.label)}{_SHAPES[node.shape]}{_EMPHASIS * node.emphasis}];")
        if node.initial:
            lines += [f"  start{number} [shape=point, style=invis];", f"  start{number} -> {number};"]
    for edge in edges:
        lines.append(f"  {edge.source} -> {edge.target} [label={_quoted(edge.label)}{_EMPHASIS * edge.emphasis}];")
    return "\n".join([*lines, "}", ""])


def _quoted(text: str) -> str:
    pieces = (text[first : first + _LONGEST_STRING] for first in range(0, len(text) or 1, _LONGEST_STRING))
    return " + ".join(f'"{piece.translate(_ESCAPES)}"' for piece in pieces)
