"""Rows with high powers get sound bounds, or are refused before any long work."""

import random
from fractions import Fraction

import pytest
from flint import fmpq

import parametric
import regions
from parametric.algebra.polynomials import quick_factors
from parametric.algebra.rational import polynomial_ring


def coin(weight):
    return parametric.parse(
        f"dtmc const double p; module m s:[0..2]; [] s=0 -> {weight}:(s'=1) + 1-{weight}:(s'=2); endmodule"
    )


@pytest.mark.parametrize("weight", ["pow(p,600)", "pow(p,70000)", "pow(1-p,600)", "p*pow(1-p/2,700)"])
def test_a_high_degree_is_bounded(weight):
    assert regions.verify(coin(weight), "P<=0.5 [F s=1]", {"p": (0.1, 0.9)}).verdict == "safe"
    assert regions.verify(coin(weight), "P>0 [F s=1]", {"p": (0.1, 0.9)}).verdict == "safe"
    assert regions.verify(coin(weight), "P>0 [F s=1]", {"p": (0, 1)}).verdict == "mixed"


@pytest.mark.parametrize(
    ("weight", "value"),
    [
        ("pow(p,600)", lambda p: p**600),
        ("pow(p,601)", lambda p: p**601),
        ("pow(1-p,200)", lambda p: (1 - p) ** 200),
        ("pow(2*p-1,600)", lambda p: (2 * p - 1) ** 600),
        ("(pow(p,300)*(1-p)+pow(p,900)/2)", lambda p: p**300 * (1 - p) + p**900 / 2),
        ("(pow(p,600)/(1+pow(p,601)))", lambda p: p**600 / (1 + p**601) if p != -1 else -1),
    ],
)
@pytest.mark.parametrize("threshold", ["0", "1e-200", "0.001"])
def test_boxes_agree_with_exact_values(weight, value, threshold):
    partition = regions.partition(coin(weight), f"P<={threshold} [F s=1]", {"p": (-0.5, 1.5)}, 0.99, max_boxes=300)
    leaves, generator = partition.leaves, random.Random(0)
    assert partition.coverage > 0.7
    for index in range(len(leaves)):
        ((low, high),) = leaves.boxes.exact(index).sides
        for share in (0, 1, Fraction(1, 2), Fraction(generator.randrange(100), 100)):
            exact = value(low + (high - low) * share)
            truth = "invalid" if not 0 <= exact <= 1 else "safe" if exact <= Fraction(threshold) else "unsafe"
            assert leaves.verdict[index] in (regions.Verdict.UNKNOWN.code, regions.Verdict(truth).code)
            assert truth == "invalid" or float(leaves.lower[index]) <= exact <= float(leaves.upper[index])


@pytest.mark.parametrize("weight", ["pow(1-p,70000)", "pow(p,400)*pow(1-p,400)"])
def test_a_dense_high_degree_is_refused(weight):
    with pytest.raises(parametric.LimitError):
        regions.verify(coin(weight), "P<=0.5 [F s=1]", {"p": (0, 1)})


def test_quick_factors_multiply_to_the_polynomial():
    p, q = polynomial_ring(["p", "q"]).gens()
    for polynomial in [
        3 - 3 * p**70000,
        -p * (q - p) ** 2 * (2 - p**300) / 7,
        q * (p**9000 - q**9000),
        -((p * q) ** 9000),
    ]:
        product, factors = quick_factors(polynomial * fmpq(2, 5))
        for factor, power in factors:
            product *= factor**power
        assert product == polynomial * fmpq(2, 5)
