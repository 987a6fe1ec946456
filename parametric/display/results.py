"""Results in a notebook: those of `check` as tables, and functions typeset, or only described if they are long."""

from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from flint import fmpq_mpoly

from parametric.algebra.printing import PLAIN, write_polynomial
from parametric.algebra.rational import RationalFunction, ring_names
from parametric.algebra.wording import number_text, with_short_numbers
from parametric.checking.policy import Policy
from parametric.checking.result import Result, value_text
from parametric.checking.states import ByState
from parametric.support import html
from parametric.support.text import abridged, counted

if TYPE_CHECKING:
    from parametric.solving.solution import Solution

_LONGEST_VALUE = 200  # Characters; a few lines in a cell of a table.
_MOST_COLUMNS = 12  # A wider table does not fit in a notebook.
Bundle = dict[str, str]

_MOST_TYPESET_TERMS = 40  # A longer formula cannot be taken in at a glance.
_MOST_TYPESET_CHARACTERS = 900  # The same for few terms with long coefficients.
_MOST_FACTORED_TERMS = 200  # Factoring cannot be interrupted, so it is tried on small functions only.
_MOST_FACTORED_DEGREE = 60  # Its time grows with the degree too,
_MOST_COEFFICIENT_BITS = 200  # and with the length of the coefficients.


def _text(value: Any) -> str:
    value = value.item() if isinstance(value, np.generic) else value
    return abridged(value if isinstance(value, str) else with_short_numbers(value_text(value)), _LONGEST_VALUE)


def result_html(result: Result) -> str:
    title = html.code(result.checked.text)
    shown = result.value if result.has_value else result.lower
    if not isinstance(shown, tuple) and np.ndim(shown):
        hint = html.note("plot() draws it; .value, .lower and .upper are arrays.")
        return html.card(title, _batch_table(result), hint)
    summary = {"value": _text(result.value) if result.has_value else str(result)}
    if result.has_value and isinstance(result.value, Fraction) and result.value.denominator != 1:
        summary["about"] = number_text(result.value, 12)
    if result.has_value and isinstance(result.value, float) and result.lower != result.upper:
        summary["proved between"] = f"{result.lower!r} and {result.upper!r}"
    return html.card(title, html.facts(summary), by_state_html(result.values) if result.has_values else "")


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


def function_bundle(function: RationalFunction) -> Bundle:
    """A notebook prints the plain text too, so a large function needs a short one."""
    if latex := _typeset(function):
        return {"text/plain": repr(function), "text/latex": rf"$\displaystyle {latex}$"}
    text = f"<RationalFunction of {abridged(', '.join(function.parameters), 200)}: {_size(function.numerator)}"
    text += ">" if function.denominator.is_one() else f", over {_size(function.denominator)}>"
    return {"text/plain": text, "text/html": html.card("Rational function", *_description(function))}


def solution_bundle(solution: "Solution") -> Bundle:
    function = solution.known_function
    if isinstance(function, RationalFunction) and (latex := _typeset(function)):
        return {"text/latex": rf"$\displaystyle {latex}$"}
    if isinstance(function, RationalFunction):
        return {"text/html": html.card(html.code(solution.title), *_description(function))}
    if function is not None:
        return {}
    if solution.form == "circuit":
        form, hint = "a circuit", "Call it with numbers or arrays; .circuit and .gradient(...) give more."
    else:
        form, hint = "piecewise", "Call it with numbers or arrays; .pieces lists the pieces met so far."
    summary = html.facts({"parameters": html.codes(solution.parameters), "form": form})
    return {"text/html": html.card(html.code(solution.title), summary, html.note(hint))}


def _typeset(function: RationalFunction) -> str:
    """The shorter of the expanded and the factored form, or nothing if neither fits on a few lines."""
    parts = function.numerator, function.denominator
    terms = sum(map(len, parts))
    if terms > _MOST_FACTORED_TERMS or any(_coefficient_bits(part) > _MOST_COEFFICIENT_BITS for part in parts):
        return ""
    forms = [function.to_latex()] if terms <= _MOST_TYPESET_TERMS else []
    if function and max(part.total_degree() for part in parts) <= _MOST_FACTORED_DEGREE:
        forms.append(function.factored().to_latex())
    shortest = min(forms, key=_printed_length, default="")
    return shortest if len(shortest) <= _MOST_TYPESET_CHARACTERS else ""


def _printed_length(latex: str) -> int:
    return len(latex.replace(r"\left", "").replace(r"\right", ""))


def _coefficient_bits(polynomial: fmpq_mpoly) -> int:
    return max((int(coefficient.height_bits()) for coefficient in polynomial.coeffs()), default=0)


def _size(polynomial: fmpq_mpoly) -> str:
    return f"{counted(len(polynomial), 'term')} of degree up to {int(polynomial.total_degree()):,}"


def _beginning(polynomial: fmpq_mpoly) -> str:
    """A few terms; flint keeps those of the lowest powers last."""
    last = range(max(0, len(polynomial) - 3), len(polynomial))
    few = polynomial.context().from_dict({polynomial.monomial(term): polynomial.coefficient(term) for term in last})
    text = with_short_numbers(write_polynomial(few, ring_names(few.context()), PLAIN))
    return abridged(text + " + …" * (len(polynomial) > 3), 160)


def _description(function: RationalFunction) -> list[html.Html]:
    summary: dict[str, object] = {"parameters": html.codes(function.parameters)}
    for name, part in ("numerator", function.numerator), ("denominator", function.denominator):
        if not part.is_one():
            summary[name] = html.joined([_size(part), html.code(_beginning(part))], ": ")
    return [html.facts(summary), html.note("Too long to show; print(...) and .to_latex() give all of it.")]
