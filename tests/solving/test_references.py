"""Results that others have published or cross-checked."""

import json
import math
from fractions import Fraction

import pytest
from flint import fmpq

import parametric
from parametric.algebra.numbers import to_fraction
from tests.language.reading import parse_function
from tests.support.paths import DATA, ROOT, SHARED, needs_shared
from tests.support.prism_suite import runs

TRAPS = json.loads((ROOT / "tests" / "support" / "traps.json").read_text())
QUICK_CASES = ["brp-16-2", "brp-256-5", "crowds-5-10", "nand-10-5", "nand-20-1", "herman-9", "poll-5", "embedded-2"]


@pytest.mark.parametrize("form", ["function", "circuit"])
@pytest.mark.parametrize("name", [name for name, trap in TRAPS.items() if any("at" in c for c in trap["checks"])])
def test_traps(name, form):
    def value(check):
        return parametric.solve(parametric.parse("\n".join(TRAPS[name]["model"])), check["property"], form)(check["at"])

    for check in TRAPS[name]["checks"]:
        if "at" in check and "error" in check:
            with pytest.raises(parametric.Error) as raised:
                value(check)
            assert check["error"].get("names", "") in str(raised.value)
            assert check["error"].get("line", raised.value.line) == raised.value.line
        elif "value" in check:
            assert value(check) == (math.inf if check["value"] == "inf" else to_fraction(fmpq(check["value"])))


@needs_shared
@pytest.mark.parametrize("name", QUICK_CASES)
def test_benchmark_cases(name):
    case = json.loads((SHARED / "bench" / "cases.json").read_text())[f"solve-{name}"]
    model = parametric.load(SHARED / "bench" / case["model"], constants=case["constants"])
    solution = parametric.solve(model, case["property"], form=case.get("form", "function"))
    expected = to_fraction(fmpq(case["expected"]))
    assert solution(case["point"]) == expected
    floats = {name: [float(Fraction(value))] * 8 for name, value in case["point"].items()}
    assert solution(floats) == pytest.approx([float(expected)] * 8, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "run", [run for run in runs() if run.parameters and "/param/" in run.name], ids=lambda run: run.name
)
def test_prism_parametric_results(run):
    def solve(expectation):
        model = parametric.load(run.model, run.constants, run.parameters, run.properties)
        return parametric.solve(model, list(model.properties.values())[expectation.index])

    for expectation in run.expectations:
        if expectation.result.startswith("Error"):
            with pytest.raises(parametric.Error):
                solve(expectation)
        else:
            solution = solve(expectation)
            # PRISM is told to keep to small values of the parameters.
            piece = solution.piece_at(dict.fromkeys(solution.parameters, 0.05)) if solution.is_piecewise else solution
            assert piece.function == parse_function(expectation.result, solution.parameters), expectation.text


def test_the_die_of_knuth_and_yao_is_fair():
    model = parametric.load(DATA / "die.pm")
    for face in range(1, 7):
        assert parametric.solve(model, f"P=? [F face={face}]")(dict.fromkeys(model.parameters, "1/2")) == Fraction(1, 6)
