"""Short ways to read models and expressions in tests."""

from parametric.algebra.rational import polynomial_ring
from parametric.errors import Source
from parametric.language.evaluation import evaluate, to_function
from parametric.language.reading import parse_arithmetic, read_model
from parametric.language.syntax import Parameter, Type


def read(text, properties=None, **options):
    return read_model(Source("model", text), properties=properties and Source("file", properties), **options)


def model(commands="", before="", kind="dtmc", after=""):
    """The commands stand on line 5."""
    return f"{kind}\n{before}\nmodule m\n x : [0..9]; b : bool;\n {commands}\nendmodule\n{after}"


def parse_function(text, parameters):
    expression = parse_arithmetic(text, {name: Parameter(Type.REAL, name) for name in parameters})
    return to_function(expression, polynomial_ring(parameters))


def value(text, **variables):
    return evaluate(read(model()).parse_expression(text), variables)
