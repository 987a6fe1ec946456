"""Values from Storm's exact engine. Pass the `stormpy` fixture, so that a test skips without it."""

import math
import re
import tempfile
from fractions import Fraction
from pathlib import Path


def storm_exact(stormpy, text, query, point=None, *, floats=False):
    """The value of a property in the first initial state: a Fraction, `math.inf` or a bool.

    With `floats`, from the floating-point engine, for what the exact one lacks.
    """
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.ERR)
    for name, value in (point or {}).items():
        text = re.sub(rf"const double {name}\s*;", f"const double {name} = {value};", text)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.prism")
        path.write_text(text)
        program = stormpy.parse_prism_program(str(path), prism_compatibility=True)
    properties = stormpy.parse_properties(query, program)
    model = stormpy.build_model[float if floats else stormpy.Rational](program, properties)
    value = stormpy.model_checking(model, properties[0], only_initial_states=True).get_value(model.initial_states[0])
    if isinstance(value, bool):
        return value
    return math.inf if str(value) == "inf" else Fraction(str(value))
