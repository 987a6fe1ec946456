"""Results of `check` as tables and as pictures."""

from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from parametric.algebra.wording import number_text, with_short_numbers
from parametric.checking.policy import Policy
from parametric.checking.result import Result, value_text
from parametric.checking.states import ByState
from parametric.errors import Error
from parametric.support import html
from parametric.support.arrays import Floats
from parametric.support.text import abridged, list_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from parametric.display.figures import Logarithmic

_LONGEST_VALUE = 200  # Characters; a few lines in a cell of a table.
_MOST_COLUMNS = 12  # A wider table does not fit in a notebook.


def _text(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return abridged(value if isinstance(value, str) else with_short_numbers(value_text(value)), _LONGEST_VALUE)


def result_html(result: Result) -> str:
    title = html.code(result.checked.text)
    if np.ndim(result.value if result.has_value else result.lower) and not _is_range(result):
        return html.card(
            title, _batch_table(result), html.note("plot() draws it; .value, .lower and .upper are arrays.")
        )
    summary = {"value": _text(result.value) if result.has_value else str(result)}
    if result.has_value and isinstance(result.value, Fraction) and result.value.denominator != 1:
        summary["about"] = number_text(result.value, 12)
    if result.has_value and isinstance(result.value, float) and result.lower != result.upper:
        summary["proved between"] = f"{result.lower!r} and {result.upper!r}"
    return html.card(title, html.facts(summary), by_state_html(result.values) if result.has_values else "")


def _is_range(result: Result) -> bool:
    return result.has_value and isinstance(result.value, tuple)


def _batch_table(result: Result) -> html.Html:
    answers = {"value": result.value} if result.has_value else {"least": result.lower, "greatest": result.upper}
    axes = list(result.axes.items())[:_MOST_COLUMNS]
    size = next(iter(answers.values())).size
    rows = (
        [*(number_text(axis.flat[index]) for _, axis in axes), *(_text(each.flat[index]) for each in answers.values())]
        for index in range(size)
    )
    return html.table([*(name for name, _ in axes), *answers], rows, size)


def by_state_html(table: ByState[Any]) -> html.Html:
    """A column for each variable, and one for the value or the action."""
    is_policy, names = isinstance(table, Policy), list(next(table.items(), [{}])[0])[:_MOST_COLUMNS]
    rows = (
        [*(_text(state.get(name, "")) for name in names), f"[{entry}]" if is_policy else _text(entry)]
        for state, entry in table.items()
    )
    return html.card("", html.table([*names, "action" if is_policy else "value"], rows, len(table)))


def plot_policy(policy: Policy, ax: "Axes | None" = None) -> "Axes":
    """The MDP, with the policy's choices emphasised. With memory they vary in a state, so its chain is shown."""
    from parametric.display.models import plot_model

    return plot_model(policy.apply(), ax) if policy.memory else plot_model(policy.model, ax, policy=policy.choices)


def plot_result(
    result: Result,
    ax: "Axes | None" = None,
    *,
    log: "Logarithmic" = False,
    log_value: bool = False,
    label: str = "",
    title: str | None = None,
) -> "Axes":
    """A curve over time or over one parameter, or the contours of a grid of two. A bound shows what it compares."""
    from parametric.display.figures import logarithmic_names, set_title
    from parametric.display.value_plots import draw_contours, draw_curves

    if not 1 <= len(result.axes) <= 2:
        found = f"{list_names(result.axes)} vary" if result.axes else "this result is for a single point"
        raise Error(f"a picture needs times=[...], or arrays for one or two parameters in at=; {found}")
    logarithmic = logarithmic_names(log, list(result.axes))
    rulers, cells = _grid(result.axes)
    lower, upper = (_on_grid(rulers, cells, bound) for bound in (result.lower, result.upper))
    is_single = result.has_value and not _is_range(result)
    if len(rulers) == 1:
        ends = {f"{label} greatest".strip(): upper, f"{label} least".strip(): lower}
        ax = draw_curves(ax, rulers, {label: (lower + upper) / 2} if is_single else ends, logarithmic, log_value)
    elif is_single:
        ax = draw_contours(ax, rulers, (lower + upper) / 2, logarithmic, log_value)
    else:
        raise Error('the initial states have different values; pick one, as in filter(max, ..., "init")')
    set_title(ax, result.checked.text if title is None else title)
    return ax


def _grid(axes: Mapping[str, Floats]) -> tuple[dict[str, Floats], tuple[Any, ...]]:
    """The distinct values along each axis, and where each point lies among them."""
    found = {name: np.unique(values.ravel(), return_inverse=True) for name, values in axes.items()}
    rulers = {name: ruler for name, (ruler, _) in found.items()}
    if np.prod([len(ruler) for ruler in rulers.values()]) > next(iter(axes.values())).size:
        raise Error(f"the points form no grid over {' and '.join(axes)}; give arrays such as p[:, None] and q[None, :]")
    return rulers, tuple(places for _, places in found.values())


def _on_grid(rulers: Mapping[str, Floats], cells: tuple[Any, ...], values: Any) -> Floats:
    grid = np.full([len(ruler) for ruler in rulers.values()], np.nan)
    grid[cells] = np.asarray(values, np.float64).ravel()
    return grid
