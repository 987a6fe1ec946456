"""The `parametric explain` command."""

import argparse
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from parametric.commands import program as commands
from parametric.counterexample import counterexample
from parametric.counterexample.options import KINDS, MAX_STATES, SEARCHES, TIME_LIMIT
from parametric.errors import Error
from parametric.support.text import read_assignments

if TYPE_CHECKING:
    from parametric.language.properties import Property

_EXAMPLES = """\
parametric explain data/brp.pm --const N=4,MAX=1 --prop 'P<=0.1 [F "failed"]' --at pK=0.8,pL=0.9 --kind commands
parametric explain data/zeroconf.pm --const n=2 --prop 'P<=0.01 [F "collision"]' --at p=0.5,q=0.5 --output why.dot
parametric explain data/tandem.sm --const c=5 --prop 'P<=0.1 [F<=1 "first_full"]' --at lambda=20,kappa=4 --kind paths"""


def add_explain(program: commands.Program) -> None:
    parser = program.add_command("explain", _explain, "give a counterexample to a property at a point", _EXAMPLES)
    commands.add_model_arguments(parser)
    commands.add_property_argument(parser)
    commands.add_list_argument(parser, "--at", "NAME=VALUE,...", "values for the parameters")
    add = parser.add_argument
    add("--kind", choices=KINDS, default=KINDS[0], help="what to give (default: %(default)s)")
    add("--dot", action="store_true", help="print the graph in DOT instead of text")
    add("--output", action="append", default=[], metavar="FILE", help="also write a .dot, .json, .png, .svg or .pdf")
    add("--max-paths", type=int, metavar="N", help="the most paths (default: 10000, or 100 under a time bound)")
    add("--time-limit", type=float, default=..., metavar="SECONDS", help=f"default: {TIME_LIMIT:g} for a minimum")
    add("--search", choices=SEARCHES, help="for paths under a time bound (default: zstar if there is a heuristic)")
    add("--heuristic", metavar="EXPRESSION", help="an estimate of the probability of the best run from a state")
    add("--max-states", type=int, default=MAX_STATES, metavar="N", help="for that search (default: %(default)s)")


def _explain(options: argparse.Namespace) -> int:
    from parametric.counterexample.reachability_bound import PropertyHolds
    from parametric.counterexample.views import require_output

    if options.dot and options.json:
        raise Error("--dot and --json cannot both be printed; write one with --output")
    if (options.dot or options.output) and len(options.prop) != 1:
        raise Error("--dot and --output need exactly one --prop")
    for path in options.output:
        require_output(path)
    model, point = commands.load_model(options), read_assignments(options.at, "--at")
    settings = {
        name: getattr(options, name) for name in ("max_paths", "time_limit", "search", "heuristic", "max_states")
    }

    def answer(checked: "Property") -> tuple[str, dict[str, Any]]:
        try:
            with _silenced():
                found = counterexample(model, checked, point, options.kind, **settings)
        except PropertyHolds as holds:
            return f"{'// ' * options.dot}{holds}", {"holds": True, "note": str(holds)}
        for path in options.output:
            found.save(path)
        if options.json:
            return "", {"holds": False if found.violated else None, **found.to_dict()}
        return found.to_dot().rstrip() if options.dot else str(found), {}

    return commands.for_each_property(model, options, answer)


@contextmanager
def _silenced() -> Iterator[None]:
    """HiGHS prints stray lines to the process's standard output, where they would spoil JSON and DOT."""
    saved = os.dup(1)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 1)
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)
