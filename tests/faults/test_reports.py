"""Small files as users write them, each with its right value or verdict."""

import json
from fractions import Fraction

import pytest

import parametric
import regions
from tests.support.paths import ROOT

REPORTS = json.loads((ROOT / "tests" / "support" / "reports.json").read_text())


@pytest.mark.parametrize("name", REPORTS)
def test_report(name):
    model = parametric.parse("\n".join(REPORTS[name]["model"]))
    for check in REPORTS[name]["checks"]:
        if "verdict" in check:
            assert regions.verify(model, check["property"], check["region"]).verdict == check["verdict"]
        elif isinstance(check["value"], bool):
            assert parametric.check(model, check["property"], check["at"]).value is check["value"]
        else:
            result = parametric.check(model, check["property"], check["at"])
            assert result.lower <= Fraction(check["value"]) <= result.upper
            assert result.upper - result.lower <= 1e-6 * result.upper
