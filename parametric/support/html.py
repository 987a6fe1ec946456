"""The parts of a notebook view. A plain `str` is always escaped; only `Html` is taken as markup."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import islice

from parametric.support.text import abridged

SHOWN_ROWS = 20  # About one screen.

_MOST_CHARACTERS = 2000  # One huge value must not swell a saved notebook.
_CELL = "text-align:left;vertical-align:top;padding:2px 12px 2px 4px"
# These classes keep each notebook front end from typesetting a user's dollar signs and backslashes.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


class Html(str):
    """Markup that is safe to show."""


def markup(content: object) -> Html:
    if isinstance(content, Html):
        return content
    # MathJax pairs delimiters only inside one element, so each gets an element of its own.
    text = escape(abridged(str(content), _MOST_CHARACTERS))
    return Html(text.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>"))


def joined(parts: Iterable[object], separator: str = "") -> Html:
    return Html(escape(separator).join(map(markup, parts)))


def code(text: object) -> Html:
    return Html(f'<code style="white-space:pre-wrap">{markup(text)}</code>')


def codes(texts: Sequence[object], most: int = SHOWN_ROWS) -> Html:
    """A list on one line, abridged."""
    more = [f"and {len(texts) - most:,} more"] if len(texts) > most else []
    return joined([*map(code, texts[:most]), *more], ", ")


def note(text: object) -> Html:
    return Html(f'<div style="opacity:0.7;margin:4px">{markup(text)}</div>')


def facts(entries: Mapping[str, object]) -> Html:
    """Names beside their values. Entries that are None or empty are left out."""
    shown = ((name, value) for name, value in entries.items() if value is not None and str(value))
    return _table(_cell("th", name) + _cell("td", value) for name, value in shown)


def table(headers: Sequence[object], rows: Iterable[Sequence[object]], total: int | None = None) -> Html:
    """Only the first rows are taken from `rows`, so it may be huge or endless. `total` says how many there are."""
    first = list(islice(rows, SHOWN_ROWS + 1))
    lines = ["".join(_cell("th", header) for header in headers)]
    lines += ["".join(_cell("td", value) for value in row) for row in first[:SHOWN_ROWS]]
    shown = len(lines) - 1
    if total is not None and total > shown:
        return joined([_table(lines), note(f"… and {total - shown:,} more")])
    return joined([_table(lines), note("… and more")]) if len(first) > shown else _table(lines)


def _cell(tag: str, content: object) -> str:
    return f'<{tag} style="{_CELL}">{markup(content)}</{tag}>'


def _table(rows: Iterable[str]) -> Html:
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return Html(f'<table style="margin:4px 0;table-layout:auto">{body}</table>')


def beside(*parts: object) -> Html:
    """Parts side by side, or below each other in a narrow window."""
    cells = "".join(f'<div style="max-width:100%">{markup(part)}</div>' for part in parts if part)
    return Html(f'<div style="display:flex;flex-wrap:wrap;gap:8px 24px;align-items:flex-start">{cells}</div>')


def card(title: object, *parts: object) -> Html:
    """A whole view: a heading above its parts."""
    heading = f'<div style="font-weight:600;margin:4px">{markup(title)}</div>' if title else ""
    return Html(f'<div class="{_NO_MATHS}">{heading}{joined(part for part in parts if part)}</div>')
