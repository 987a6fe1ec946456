"""`regions optimize`."""

import argparse
from typing import TYPE_CHECKING

from parametric.commands import program as commands
from regions.commands.answers import Answer, for_each_fitting, given
from regions.commands.cluster import connect

if TYPE_CHECKING:
    from parametric.language.properties import Property


def run(options: argparse.Namespace) -> int:
    from regions import optimize

    model = commands.load_model(options)

    def answer(checked: "Property") -> Answer:
        chosen = given(options, "direction", "precision", "time_limit", "max_boxes")
        with connect(options.scheduler) as client:
            found = optimize(model, checked, options.region, executor=client, **chosen)
        fields = {
            "region": dict(found.region),
            "direction": options.direction,
            "lower": found.lower,
            "upper": found.upper,
            "point": found.point,
            "stopped": found.stopped,
        }
        return str(found), fields

    return for_each_fitting(model, options, answer, bounded=False)
