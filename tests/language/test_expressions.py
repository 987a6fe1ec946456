import math
import pickle
import random
from fractions import Fraction as F

import pytest
from lark import Lark, Tree

from parametric import Error, LimitError, UnsupportedError
from parametric.errors import Source
from parametric.language.evaluation import evaluate
from parametric.language.parsing import Text, grammar
from tests.language.reading import model, parse_function, read, value
from tests.support.paths import DATA, ROOT
from tests.support.storm import storm_exact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1+2*3-4", 3),
        ("10-3-2", 5),
        ("12/4/3*2", F(2)),
        ("22/7", F(22, 7)),
        ("0.1+0.2=0.3", True),
        ("1e-2+.5+2.", F("2.51")),
        ("-2^2", 4),
        ("2*7%4", 6),
        ("2*3^2", 18),
        ("2^3^2", 512),
        ("2^-1.0", F(1, 2)),
        ("pow(true ? 2 : 0.5, -1)", F(1, 2)),
        ("!1=2", True),
        ("1<2=true", True),
        ("true | false & false", True),
        ("false <=> false | true", False),
        ("false => false <=> false", True),
        ("false ? 1 : true ? 2 : 3", 2),
        ("mod(-7, 3)", 2),
        ("round(-1.5)", -1),
        ("round(2.5)", 3),
        ("ceil(-0.5)", 0),
        ("func(max, 1, 2.5)", F(5, 2)),
        ("min(3)", 3),
        ("pow(8/27, 2/3)", F(4, 9)),
        ("pow(0, 0.5)", F(0)),
        ("log(8, 4)", F(3, 2)),
        ("log(1/9, 27)", F(-2, 3)),
        ("log(1, 7)", F(0)),
        ("floor(log(1000, 10))", 3),
        ("ceil(log(pow(2, 200) + 1, 2))", 201),
        ("floor(pow(pow(10, 40) - 1, 0.5))", 10**20 - 1),
        ("round(1e12 * pow(2, 0.5))", 1414213562373),
        ("max(pow(2, 0.5), 1) > 1.41", True),
        ("false & 1/0>1", False),
        ("true ? 1 : mod(1, 0)", 1),
        ("false => pow(2, -1)>0", True),
        ("1 /* a */ + // b\n 1", 2),
    ],
)
def test_value_and_type(text, expected):
    assert (value(text), type(value(text))) == (expected, type(expected))


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("1/0", Error, "division by zero"),
        ("pow(2, -1)", Error, "negative exponent"),
        ("pow(-8, 1/3)", Error, "fractional"),
        ("log(0, 2)", Error, "positive"),
        ("pow(2, 0.5)", UnsupportedError, "irrational"),
        ("pow(2, 0.5) * pow(2, 0.5) = 2", UnsupportedError, "tie"),
        ("2^(2^99)", LimitError, "number_bits"),
        ("floor(pow(2, 1e30 + 0.5))", Error, "limit|tie"),
        ("1e999999999", LimitError, "number_bits"),
        ("true + 1", Error, "needs numbers"),
        ("1 & true", Error, "needs bools"),
        ("1 <=> 1", Error, "needs bools"),
        ("b = 1", Error, "compares"),
        ("mod(1.0, 2)", Error, "needs ints"),
        ("b ? 1 : true", Error, "one side"),
        ("2^2%99", Error, "parentheses"),
        ("b => b => b", Error, "parentheses"),
        ("floor(1, 2)", Error, "takes 1 argument"),
        ("flor(1)", Error, "did you mean 'floor'"),
        ("1 /* 2", Error, "never closed"),
        ("1 +", Error, "expected an expression"),
        ("(1", Error, r"expected '\)'"),
        ("!" * 5000 + "b", LimitError, "nesting"),
        ("1-(" * 5000 + "x" + ")" * 5000, LimitError, "nesting"),
    ],
    ids=lambda item: str(item)[:30],
)
def test_refusal(text, error, words):
    with pytest.raises(error, match=words):
        value(text)


def test_short_circuit_on_variables():
    assert value("x=0 | 1/x>0", x=0) is True
    assert value("x>0 ? pow(2, x-1) : 7", x=0) == 7


def test_long_expressions_need_no_recursion():
    count = 10_000
    assert value("+".join(["x"] * count), x=2) == 2 * count
    assert value("(" * count + "x" + "-1)" * count, x=0) == -count
    assert value("x+(" * count + "1-(x-1)" + ")" * count, x=1) == count + 1
    assert value("x" + "*x/x" * count, x=2) == 2
    assert value("|".join(f"x={i}" for i in range(count)), x=count - 1) is True


def test_long_choice_keeps_its_order_and_short_circuits():
    text = "".join(f"1/(x-{i}+1)>=1 ? {i} : " for i in range(2000)) + "-1"
    first, second = (read(model()).parse_expression(text) for _ in range(2))
    assert [evaluate(first, {"x": x}) for x in (0, 1, 777, 1999, 5000)] == [0, 1, 777, 1999, -1]
    assert first == second == pickle.loads(pickle.dumps(first))
    assert hash(first) == hash(second)


def random_text(generator, depth, is_bool):
    """Unparenthesised operators, so that precedence decides the value."""

    def number():
        return random_text(generator, depth - 1, False)

    def condition():
        return random_text(generator, depth - 1, True)

    if is_bool:
        if depth <= 0 or generator.random() < 0.3:
            return f"{number()} {generator.choice(['<', '<=', '=', '!=', '>'])} {number()}"
        return generator.choice(["{} & {}", "{} | {}", "!({}) & {}", "({} => {})"]).format(condition(), condition())
    if depth <= 0:
        return generator.choice(["x", "2", "3", "0.5", "-x", "x^2"])
    forms = [
        "{} + {}",
        "{} - {}",
        "{} * {}",
        "{} / 4.0 * {}",
        "min({}, {})",
        "floor({}) - ceil({})",
        "({2} ? {0} : {1})",
    ]
    return generator.choice(forms).format(number(), number(), condition() if depth > 1 else "x>1")


@pytest.mark.parametrize("seed", range(25))
def test_precedence_agrees_with_storm(stormpy, seed):
    text = random_text(random.Random(seed), 3, False)
    program = f"dtmc module m x : [2..3]; [] true -> (x'=3); endmodule rewards true : 1000000 + ({text}); endrewards"
    assert storm_exact(stormpy, program, "R=? [F x=3]") - 1000000 == value(text, x=2)


def test_rounded_roots_agree_with_integer_arithmetic():
    for number in [*range(1, 40), 10**30 - 1, 10**30, 10**30 + 1]:
        assert value(f"floor(pow({number}, 0.5))") == math.isqrt(number)
        assert value(f"ceil(log({number}, 2))") == (number - 1).bit_length()


def test_functions_have_mathematical_precedence():
    assert parse_function("-p^2 + 2**-1 * q/(1-p)", ["p", "q"])(p=F(3), q=F(8)) == -11
    with pytest.raises(Error, match="did you mean 'pK'"):
        parse_function("pk", ["pK"])
    with pytest.raises(LimitError):
        parse_function("(p+q+1)^99999", ["p", "q"])


def test_the_parser_loop_builds_the_tree_that_lark_builds():
    def shape(node):
        if isinstance(node, Tree):
            return node.data, [shape(child) for child in node.children]
        return str(node) if isinstance(node, str) else node.text or (node.kind, [shape(part) for part in node.parts])

    folder = ROOT / "parametric" / "language" / "grammars"
    rules = (folder / "expressions.lark").read_text() + (folder / "prism.lark").read_text()
    lark = Lark(rules + "%ignore /\\s+|\\/\\/.*/\n", start="model", parser="lalr", maybe_placeholders=False)
    parser = grammar("model", "expressions", "prism")
    for path in DATA.glob("*.[pns]m"):
        text = Text(Source("model", path.read_text()))
        assert shape(parser.parse(text, parser.tokenize(text))) == shape(lark.parse(text.source.text))
