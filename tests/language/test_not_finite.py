"""Division by zero, and numbers that can only be enclosed."""

import math
import operator
import random
from fractions import Fraction as F

import numpy as np
import pytest

import parametric
from parametric import Error, UnsupportedError
from tests.language.reading import value

GRID = "dtmc module m x : [-2..2]; y : [-2..2]; [] true -> true; endmodule init true endinit"
RELATIONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, "!=": operator.ne, ">=": operator.ge}
FORMS = {
    "({} + {})": np.add,
    "({} - {})": np.subtract,
    "({} * {})": np.multiply,
    "({} / {})": np.divide,
    "min({}, {})": np.minimum,
    "max({}, {})": np.maximum,
}


def random_number(generator, depth, x, y):
    """Text, and its values in IEEE arithmetic. All are dyadic, as divisors are, so nothing is rounded."""
    if depth == 0:
        return generator.choice([("(x/1)", x), ("(y/1)", y), ("(x/y)", x / y), ("(2/x)", 2 / x), ("(-0.5*y)", -y / 2)])
    form = generator.choice([*FORMS, "({} / {})", "(x>0 ? {} : {})"])
    left, first = random_number(generator, depth - 1, x, y)
    right, second = random_number(generator, 0 if "/" in form else generator.randrange(depth), x, y)
    return form.format(left, right), FORMS[form](first, second) if form in FORMS else np.where(x > 0, first, second)


@pytest.mark.parametrize("seed", range(4))
def test_comparisons_agree_with_floats_in_python_and_in_bytecode(seed):
    generator, model = random.Random(seed), parametric.parse(GRID)
    states = model.explore().values
    x, y = states.column("x"), states.column("y")
    for _ in range(100):
        with np.errstate(all="ignore"):
            sides = [random_number(generator, generator.randrange(3), x * 1.0, y * 1.0) for _ in range(2)]
        symbol = generator.choice(list(RELATIONS))
        text, expected = f"{sides[0][0]} {symbol} {sides[1][0]}", RELATIONS[symbol](sides[0][1], sides[1][1]).tolist()
        assert states.satisfying(model.definition.parse_expression(text)).tolist() == expected, text
        assert value(text.replace("y", "(b ? 2 : 0)"), x=1, b=False) == expected[np.flatnonzero((x == 1) & (y == 0))[0]]


@pytest.mark.parametrize(
    "text",
    [
        "1/0 > 1e400 & -1/0 < -1e400 & 1/0 = 2/0",
        "0/0 != 0/0 & !(0/0 < 1) & !(0/0 >= 1)",
        "1/0 - 1/0 != 0 & 1/(1/0) = 0",
        "min(1/0, 1/3) = 1/3 & floor(max(-1/0, 2.5)) = 2",
        "1/x/(x-2) < 0",
        "pow(2, 0.5)/0 > 9 & pow(0.0, -1) > 9 & log(0, 2) < -9 & log(0, 0.5) > 9",
        "pow(0.5, 1/0) = 0 & pow(1/0, 0) = 1 & pow(1.5, 1/0) > 9",
        "pow(0.999, 1000000) > 0 & pow(0.999, 1000000) < 1e-434 & pow(-0.999, 1000001) < 0",
    ],
)
def test_true(text):
    assert value(text, x=0) is True


def test_guards_labels_rewards_and_initial_states():
    model = parametric.parse("""dtmc const double never = 1/0; formula share = 6/n;
        module m n : [0..4]; [] n<4 & n<never -> min(1, 9/n) : (n'=n+1); endmodule
        init share>100 endinit label "large" = share>2; rewards share<4 : share; endrewards""")
    assert parametric.check(model, "R=? [F n=4]", exact=True).value == 5
    assert parametric.check(model, 'filter(count, "large")').value == 3
    assert parametric.check(model, "P=? [1/n>0.4 U n=3]").value == 1


@pytest.mark.parametrize(
    "line", ["[] true -> 1/n : true;", "[] true -> (n'=floor(1/n+0.5));", "[] floor(1/n)>0 -> true;"]
)
def test_a_result_must_be_finite(line):
    with pytest.raises(Error, match=r"line 2.*division by zero"):
        parametric.parse(f"ctmc module m n : [0..4];\n{line} endmodule").explore()


def test_a_large_power_is_enclosed():
    model = parametric.parse("""dtmc const double q = pow(0.999999, 1000000);
        module m s : [0..2]; [] s=0 -> q : (s'=1) + 1-q : (s'=2); endmodule""")
    result = parametric.check(model, "P=? [F s=1]")
    assert result.value == pytest.approx(math.exp(1e6 * math.log1p(-1e-6)), rel=1e-9)
    assert result.lower < F("0.367879257231645094") < result.upper
    with pytest.raises(UnsupportedError):
        parametric.check(model, "P=? [F s=1]", exact=True)
    assert parametric.check(model, "P>pow(0.999999, 1000001) [F s=1]").value is True
    assert parametric.check(model, "P>pow(0.999999, 999999) [F s=1]").value is False
