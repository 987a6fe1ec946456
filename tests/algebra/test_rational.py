import math
import pickle
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

import parametric
from parametric.algebra.rational import RationalFunction, polynomial_ring
from tests.language.reading import parse_function
from tests.support.storm import storm_exact

RING = polynomial_ring(["p", "q"])
p, q = (RationalFunction.parameter(name, RING) for name in "pq")


def random_pair(rng, depth=4):
    """A function, and the same as a sympy expression."""
    if depth == 0:
        return rng.choice([(p, sympy.Symbol("p")), (q, sympy.Symbol("q")), (p * 0 + 2, sympy.Integer(2))])
    (left, left_peer), (right, right_peer) = random_pair(rng, depth - 1), random_pair(rng, rng.randrange(depth))
    pairs = [(left + right, left_peer + right_peer), (left - right, left_peer - right_peer)]
    pairs += [(left * right, left_peer * right_peer), (-(left**2), -(left_peer**2))]
    return rng.choice([*pairs, (left / right, left_peer / right_peer)] if right else pairs)


@pytest.mark.parametrize("seed", range(25))
def test_arithmetic_agrees_with_sympy_and_stays_cancelled(seed):
    function, peer = random_pair(random.Random(seed))
    assert sympy.cancel(function.to_sympy() - peer) == 0
    assert function.numerator.gcd(function.denominator).is_one()
    assert function.denominator.leading_coefficient() == 1
    assert RationalFunction.from_sympy(peer) == function
    assert RationalFunction.from_sympy(peer.diff("p")) == function.derivative("p")
    assert parse_function(str(function), ["p", "q"]) == function
    assert parse_function(str(function.factored()), ["p", "q"]) == function
    assert pickle.loads(pickle.dumps(function)) == function


def test_numbers_mix_in_and_floats_mean_their_decimal():
    assert 0.1 * p + Fraction(9, 10) * p == p
    assert (1 - p) / 2 + p / 2 == Fraction(1, 2)
    assert 2 / p == 2 * p**-1
    assert np.float64(0.5) * p == p / 2
    assert sum([p, q]) == q + p
    assert p != math.inf
    assert hash(p / p / 3) == hash(Fraction(1, 3))
    with pytest.raises(ZeroDivisionError):
        p / (q - q)
    with pytest.raises(TypeError):
        p + "q"
    with pytest.raises(parametric.Error, match="whole powers"):
        p**0.5


def test_functions_of_different_parameters():
    reversed_ring = polynomial_ring(["r", "q", "p"])
    function = p / (2 * p - 3 * q)
    moved = function.in_ring(reversed_ring)
    assert moved == function
    assert hash(moved) == hash(function)
    assert (function + RationalFunction.parameter("r")).parameters == ("p", "q", "r")


@pytest.mark.parametrize(
    ("function", "text", "factored"),
    [
        (p / (1 - q), "p/(1 - q)", "p/(1 - q)"),
        ((1 - p**2) / 2, "(1 - p^2)/2", "(1 - p)*(1 + p)/2"),
        (-(p**2), "-1*p^2", "-1*p^2"),
        (-p * q**2 / 3, "-p*q^2/3", "-p*q^2/3"),
        (1 / (2 * p * q), "1/(2*p*q)", "1/(2*p*q)"),
        (-((1 - p) ** 2), "-1 + 2*p - p^2", "-1*(1 - p)^2"),
        (p * 0, "0", "0"),
    ],
)
def test_printing(function, text, factored):
    assert str(function) == text
    assert sorted(str(function.factored())) == sorted(factored)


def test_any_name_is_a_parameter():
    names = ["lambda", "λ", "gamma", "a\\b{", "mu_1"]
    ring = polynomial_ring(names)
    function = math.prod(RationalFunction.parameter(name, ring) for name in names) / 2
    assert function(dict.fromkeys(names, 2)) == 16
    assert str(function) == "*".join(names) + "/2"
    assert function.to_sympy().free_symbols == {sympy.Symbol(name) for name in names}
    assert function.to_latex() == r"\frac{\lambda\,\mathit{λ}\,\gamma\,\mathit{a\backslash{}b\{}\,\mu_{1}}{2}"
    assert pickle.loads(pickle.dumps(function)).parameters == tuple(names)


def test_numbers_of_more_than_4300_digits():
    function = p * 7**6000 + Fraction(1, 3**10000)
    assert len(str(function)) > 14000
    assert len(function.to_latex()) > 14000
    assert pickle.loads(pickle.dumps(function)) == function
    assert RationalFunction.from_sympy(function.to_sympy()) == function


def test_calling():
    function = p / (1 - q)
    assert function(p="1/3", q=Fraction(1, 2)) == Fraction(2, 3)
    assert function({"p": 0.1}, q=0.7) == 1 / 3
    assert (p + 1)(p=1) == 2
    np.testing.assert_equal(function(p=[[1], [0]], q=[0.5, 1, np.nan]), [[2, np.nan, np.nan], [0, np.nan, np.nan]])
    assert function(p=np.float32([0.1]), q=["1/2"])[0] == 0.2
    assert function(p=[], q=0).shape == (0,)
    for values, message in [
        ({"p": 1, "q": 1}, "pole at p=1, q=1"),
        ({"p": 1}, "no value is given for q"),
        ({"P": 1, "q": 0}, "did you mean 'p'"),
        ({"p": None, "q": 0}, "finite number"),
        ({"p": [1, 2], "q": [1, 2, 3]}, "do not fit"),
    ]:
        with pytest.raises(parametric.Error, match=message):
            function(values)


def test_substitution_is_simultaneous():
    function = p**2 / (1 - q)
    assert function.substitute(q=0.5) == 2 * p**2
    assert function.substitute(p=q, q=p) == q**2 / (1 - p)
    assert function.substitute(p=1 / q, q=3) == -1 / (2 * q**2)
    with pytest.raises(parametric.Error, match="denominator is zero"):
        function.substitute(q=1)


@pytest.mark.parametrize(
    "function",
    [
        (1 - p) ** 200 * (1 - q) ** 3,
        (1 - p * q) ** 40 / (3 - p) ** 90,
        (2 * p - 1) ** 31,
        (1 - p) ** 1200,
        p**5 * 10**400,
    ],
    ids=range(5),
)
def test_floats_are_accurate_however_the_terms_cancel(function):
    ps = np.array([0, 1e-100, 1e-30, 0.001, 0.3, 0.5, 0.5000001, 0.77, 0.9, 1 - 1e-9, 1, -0.2])
    values = function(p=ps[:, None], q=np.array([0.2, 0.999]))
    expected = [[function(p=float(x), q=y) for y in (0.2, 0.999)] for x in ps]
    np.testing.assert_allclose(values, expected, rtol=1e-9, atol=0)


def test_signs_survive_underflow():
    assert (p**400 * (q - 0.3)).sign(p=0.001, q=np.array([0.1, 0.3, 0.30000000000000004])).tolist() == [-1, 0, 1]


def test_sympy_input_is_checked():
    x = sympy.Symbol("x", positive=True)
    assert RationalFunction.from_sympy(0.1 * x) == RationalFunction.parameter("x") / 10
    for expression in (sympy.sqrt(x), sympy.exp(x), sympy.pi * x, sympy.oo, "x"):
        with pytest.raises(parametric.Error):
            RationalFunction.from_sympy(expression)
    with pytest.raises(parametric.Error, match="no parameter 'x'"):
        RationalFunction.from_sympy(x, RING)


def test_huge_results_are_refused_before_they_are_computed():
    with pytest.raises(parametric.LimitError):
        (1 + p + q) ** 50_000
    ring = polynomial_ring([f"x{index}" for index in range(32)])
    halves = [RationalFunction(math.prod(1 + x for x in ring.gens()[side::2])) for side in (0, 1)]
    with pytest.raises(parametric.LimitError, match="circuit"):
        halves[0] * halves[1]


def test_storm_reads_what_is_printed(stormpy):
    point = {"p": Fraction(2, 3), "q": Fraction(1, 5)}
    for function in p**2 - p**3 * q / 7, -(p**2) + p**3 * 2, (1 - p) ** 2 / (2 * p * q + 3), p / (3 * q**2 + 4) / q:
        for text in str(function), str(function.factored()):
            command = f"[] s=0 -> {text}:(s'=1) + 1-({text}):(s'=2);"
            model = f"dtmc const double p; const double q; module m s:[0..2]; {command} endmodule"
            assert storm_exact(stormpy, model, "P=? [F s=1]", point) == function(point)
