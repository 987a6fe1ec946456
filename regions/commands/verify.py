"""`regions verify`."""

import argparse
from typing import TYPE_CHECKING

from parametric.commands import program as commands
from regions.commands.answers import Answer, for_each_fitting, given

if TYPE_CHECKING:
    from parametric.language.properties import Property


def run(options: argparse.Namespace) -> int:
    from regions.verification import verify

    model = commands.load_model(options)

    def answer(checked: "Property") -> Answer:
        found = verify(model, checked, options.region, **given(options, "time_limit", "max_boxes"))
        fields = {
            "region": dict(found.region),
            "verdict": found.verdict,
            "witnesses": found.witnesses,
            "coverage": float(found.coverage),
            "stopped": found.stopped,
        }
        return str(found), fields

    return for_each_fitting(model, options, answer, bounded=True)
