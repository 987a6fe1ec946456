import gc
import json
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import fmpq

import parametric
from parametric import RationalFunction, Solution, solve
from tests.support.paths import DATA

p, q = map(RationalFunction.parameter, "pq")


def model_of(*commands, kind="dtmc", parameters="pq", tail=""):
    constants = "".join(f"const double {name};\n" for name in parameters)
    return parametric.parse(
        f"{kind}\n{constants}module m\ns : [0..3];\n" + "\n".join(commands) + f"\nendmodule\n{tail}"
    )


@pytest.fixture
def retry():
    """q, unless p = 1 keeps it in the first state for ever."""
    commands = "[] s=0 -> p:(s'=0) + 1-p:(s'=1);", "[] s=1 -> q:(s'=2) + 1-q:(s'=3);"
    return model_of(*commands, tail="rewards true : 1; endrewards")


@pytest.fixture
def switch():
    commands = "[a] s=0 -> p:(s'=1) + 1-p:(s'=2);", "[b] s=0 -> q:(s'=1) + 1-q:(s'=2);", "[] s=1 -> (s'=3);"
    return model_of(*commands, kind="mdp", tail="rewards [a] true : 2; [b] true : 5; endrewards")


@pytest.mark.parametrize("form", ["function", "circuit"])
def test_the_kind_of_result_follows_the_arguments(retry, form):
    solution = solve(retry, "R=? [F s>1]", form)
    assert repr(solution(p="1/3", q=1)) == "Fraction(5, 2)"
    assert repr(solution({"p": 0.75}, q=0)) == "5.0"
    assert solution(p=1, q=0) == math.inf
    values = solution(p=np.array([[0, 0.5, 1, 1.5, np.nan]]), q=np.array([[0.5], [-1]]))
    np.testing.assert_equal(values, [[2, 3, np.inf, np.nan, np.nan], [np.nan] * 5])
    assert solution(p=[], q=0.5).shape == (0,)
    assert solution.function == 1 + 1 / (1 - p)


def test_bad_calls_name_the_cause(retry):
    solution = solve(retry, "P=? [F s=2]")
    for call, message in [
        (lambda: solution(p=2, q=0.5), "line 6.*not valid at p=2"),
        (lambda: solution(p=0.5), "no value is given for q"),
        (lambda: solution(P=0.5, q=0.5), "did you mean 'p'"),
        (lambda: solution(0.5), "keywords"),
        (lambda: solution.substitute(q=-1), "not valid at q=-1"),
        (lambda: solution.substitute(q=1)(p=0, q=1), "already"),
        (lambda: solution.derivative("r"), "no parameter 'r'"),
        (lambda: solve(retry, "P=? [F s=2]", form="tree"), "form"),
        (lambda: solve(retry, "P=? [F s=2]", policy="parameters"), "needs an MDP"),
        (lambda: solve("model.pm", "P=? [F s=2]"), "parametric.load"),
        (lambda: solve(retry, "P>0.5 [F s=2] & s=0"), "true or false"),
        (lambda: solve(retry, "floor(R=? [F s>1])"), "no rational function"),
        (lambda: solve(retry, "R=? [F s=2]").function, "infinite"),
    ]:
        with pytest.raises(parametric.Error, match=message):
            call()


def test_a_parameter_that_plays_no_part_may_be_left_out(retry):
    assert solve(retry, "R=? [F s=1]")(p=0.5) == 2


def test_a_bound_is_left_aside(retry):
    assert solve(retry, "P<=0.5 [F s=2]") == solve(retry, "P=? [F s=2]") == q


def test_too_many_steps_are_refused_at_once(retry):
    with pytest.raises(parametric.LimitError, match="90,000,000 steps"):
        solve(retry, "P=? [F<=90000000 s=2]", form="circuit")
    with pytest.raises(parametric.LimitError, match="degree after 200,000 steps"):
        solve(retry, "P=? [F<=200000 s=2]")


@pytest.mark.parametrize("unused", ["", "const double p;"])
@pytest.mark.parametrize("back", ["max(s-1,0)", "min(s+2,400)"])
def test_a_model_that_uses_no_parameter(unused, back):
    model = parametric.parse(
        f"dtmc {unused} module m s:[0..400]; [] s<400 -> 0.7:(s'=s+1) + 0.3:(s'={back}); endmodule"
    )
    assert (
        solve(model, "T=? [F s=400]")()
        == parametric.check(model, "T=? [F s=400]", {"p": 0} if unused else {}, True).value
    )


def test_time_bounds_point_to_check():
    model = model_of("[] s=0 -> p:(s'=1);", kind="ctmc", parameters="p")
    with pytest.raises(parametric.UnsupportedError, match=r"check|time"):
        solve(model, "P=? [F<=2 s=1]")


@pytest.mark.parametrize("form", ["function", "circuit"])
def test_substitution_on_a_border(retry, form):
    solution = solve(retry, "P=? [F s=2]", form)
    assert solution.substitute(p=0.5).function == q
    assert solution.substitute(p=1).function == 0
    assert solution.substitute(q="1/3")(p=[0.5, 1]).tolist() == [pytest.approx(1 / 3), 0]
    assert solution.substitute(q="1/3").substitute(p=0)() == Fraction(1, 3)
    assert solution.substitute(q=0.5).circuit.evaluate([fmpq(1, 7)]) == [fmpq(1, 2)]


def test_derivatives_on_borders(retry):
    solution = solve(retry, "P=? [F s=2]")
    assert solution.derivative("q")(p=[0, 0.5, 1], q=1).tolist() == [1, 1, 0]
    np.testing.assert_equal(solution.derivative("p")(p=[0, 1, 1], q=[0.5, 0.5, 0]), [0, np.nan, 0])
    with pytest.raises(parametric.Error, match="no derivative"):
        solution.gradient(p=1, q=0.5)
    with pytest.raises(parametric.Error, match="jump"):
        _ = solution.derivative("p").substitute(p=1).function
    assert solve(retry, "R=? [F s=1]").derivative("p").derivative("p").function == 2 / (1 - p) ** 3


def test_ways_to_show_a_solution(retry):
    solution = solve(retry, "R=? [F s>1]")
    assert str(solution) == "(2 - p)/(1 - p)"
    assert repr(solution) == "<Solution of R=? [F s>1]: (2 - p)/(1 - p)>"
    assert solution.to_latex() == r"\frac{2 - p}{1 - p}"
    assert solution.to_sympy().subs("p", sympy.Rational(1, 2)) == 3
    assert str(solution.factored()) == "(2 - p)/(1 - p)"
    assert list(map(str, solution.constraints)) == ["p >= 0", "p < 1", "q >= 0", "q <= 1"]
    infinite = solve(retry, "R=? [F s=2]")
    assert (str(infinite), infinite.to_sympy(), infinite.to_latex()) == ("inf", sympy.oo, r"\infty")


def test_rows_that_sum_to_one_only_on_a_line():
    model = model_of("[a] s=0 -> p:(s'=1) + q:(s'=2);", "[b] s=0 -> 0.5:(s'=1) + 0.5:(s'=2);", kind="mdp")
    solution = solve(model, "Pmax=? [F s=1]")
    assert "p + q = 1" in map(str, solution.constraints)
    assert len(solution.pieces) == 1
    with pytest.raises(parametric.Error, match="by p alone"):
        solution.derivative("p")
    np.testing.assert_allclose(solution(p=[0.1, 0.7, 0.7], q=[0.9, 0.3, 0.2]), [0.5, 0.7, np.nan], rtol=1e-9)


@pytest.mark.parametrize("exit", ["q", "q*q"])
def test_an_edge_that_the_row_sum_forces_to_vanish(exit):
    model = model_of(f"[] s=0 -> p:(s'=0) + 1-p:(s'=1) + {exit}:(s'=2);", "[] s=1 -> (s'=0);")
    assert solve(model, "P=? [F s=2]")(p=0.5, q=0) == 0


def test_a_cancelled_division_by_zero_is_still_undefined(retry):
    solution = solve(retry, "P=? [F s=2] / P=? [F s=2]")
    assert solution.function == 1
    np.testing.assert_equal(solution(p=0.5, q=[0, 1e-320, 1]), [np.nan, 1, 1])
    with pytest.raises(parametric.Error, match="undefined at p=1/2, q=0"):
        solution(p=0.5, q=0)


def test_several_initial_states():
    model = model_of("[] s<2 -> p:(s'=2) + 1-p:(s'=s=0 ? 3 : 1);", parameters="p", tail="init s<2 endinit")
    assert solve(model, "P=? [X s=2]") == p
    assert solve(model, 'filter(avg, P=? [F s=2], "init")') == (1 + p) / 2
    assert solve(model, 'filter(min, P=? [F s=2], "init")') == p
    with pytest.raises(parametric.Error, match="filter"):
        solve(model, "P=? [F s=2]")


def test_nested_bounds(retry):
    assert solve(retry, "R=? [F P>=1 [X s>1]]").function == 1 / (1 - p)
    solution = solve(retry, "R=? [F s>1 | P>=0.5 [X s=2]]")
    assert solution.is_piecewise
    assert solution(p=0.5, q=[0.4, 0.5]) == pytest.approx([3, 2])
    last_conditions = {piece.function: str(piece.conditions[-1]) for piece in solution.pieces}
    assert last_conditions == {(2 - p) / (1 - p): "q < 1/2", 1 / (1 - p): "q >= 1/2"}


def test_pieces_are_found_on_demand(switch):
    solution = solve(switch, "Pmax=? [F s=1]")
    assert len(solution.pieces) == 1
    assert solution(p=[0.2, 0.9], q=0.5) == pytest.approx([0.5, 0.9])
    described = {piece.policy(s=0): (piece.function, list(map(str, piece.conditions))) for piece in solution.pieces}
    assert described == {"a": (p, ["p >= q"]), "b": (q, ["q >= p"])}
    assert solution.to_sympy().subs({"p": 1, "q": 0}) == 1
    assert solution.to_latex().startswith(r"\begin{cases}")
    np.testing.assert_equal(solution.derivative("p")(p=[0.2, 0.5, 0.9], q=0.5), [0, np.nan, 1])
    assert solution.substitute(q=0).function == p
    with pytest.raises(parametric.Error, match="piecewise"):
        _ = solution.function


def test_a_given_policy(switch):
    policy = parametric.check(switch, "Pmax=? [F s=1]", at={"p": 0.1, "q": 0.2}).policy
    assert solve(switch, "Pmax=? [F s=1]", policy=policy) == solve(switch, "P=? [F s=1]", policy=policy) == q
    with pytest.raises(parametric.Error, match="another model"):
        solve(model_of("[] true -> true;", kind="mdp"), "P=? [F s=1]", policy=policy)


def test_choices_as_new_parameters(switch):
    share = RationalFunction.parameter("a_s0")
    solution = solve(switch, "P=? [F s=1]", policy="parameters")
    assert solution.parameters == ("p", "q", "a_s0")
    assert solution.function == share * p + (1 - share) * q
    assert solve(switch, "R=? [F s>0]", policy="parameters") == 5 - 3 * share
    assert pickle.loads(pickle.dumps(solution))(p=0.5, q=0, a_s0=1) == 0.5
    with pytest.raises(parametric.Error, match="a_s0=2"):
        solution(p=0.5, q=0.5, a_s0=2)


@pytest.mark.parametrize("form", ["function", "circuit"])
def test_stored_solutions_stay_right_on_borders(retry, switch, form, tmp_path):
    plain, piecewise = solve(retry, "P=? [F s=2]", form), solve(switch, "Pmax=? [F s=1]", form)
    chosen = solve(switch, "P=? [F s=1]", form, piecewise.piece_at(p=1, q=0).policy)
    grid = {"p": np.array([[0], [0.5], [1], [2]]), "q": np.array([0, 0.25, 1])}
    for solution in plain, plain.derivative("q"), plain.substitute(p=1), piecewise, chosen:
        solution.save(tmp_path / "solution.json")
        points = {name: grid[name] for name in solution.parameters}
        for copy in Solution.load(tmp_path / "solution.json"), pickle.loads(pickle.dumps(solution)):
            assert copy == solution
            np.testing.assert_allclose(copy(points), solution(points), rtol=1e-9)
    assert plain != plain.derivative("q")
    assert plain != piecewise


def test_damaged_files_are_refused(retry, tmp_path):
    path = tmp_path / "solution.json"
    solve(retry, "P=? [F s=2]").save(path)
    stored = json.loads(path.read_text())
    for change in [{"version": 99}, {"function": [[[[1], "x"]]]}, {"model": None}, {"values": {"r": "1"}}, {"form": 3}]:
        path.write_text(json.dumps(stored | change))
        with pytest.raises(parametric.Error):
            Solution.load(path)


def test_floats_of_a_function_with_huge_coefficients():
    model = parametric.load(DATA / "brp.pm", constants={"N": 64, "MAX": 4})
    solution = solve(model, 'P=? [F "failed"]')
    axis = np.array([0, 1e-8, 0.01, 0.5, 0.9, 0.999, 0.9999999, 1])
    for tested in solution, solution.derivative("pK"):
        expected = [[float(tested(pK=str(x), pL=str(y))) for x in axis] for y in axis]
        np.testing.assert_allclose(tested(pK=axis, pL=axis[:, None]), expected, rtol=1e-9, atol=1e-307)


def test_a_circuit_of_many_parameters():
    count = 150
    constants = "".join(f"const double p{index};" for index in range(count))
    commands = "".join(f"[] s={i} -> p{i}:(s'={i + 1}) + 1-p{i}:(s'=0);" for i in range(count))
    model = parametric.parse(f"dtmc {constants} module m s : [0..{count}]; {commands} endmodule")
    solution = solve(model, f"T=? [F s={count}]", form="circuit")
    point = dict.fromkeys(model.parameters, Fraction(1, 2))
    assert solution(point) == 2 ** (count + 1) - 2
    assert solution.gradient(point)["p0"] == -(2 ** (count + 1))
    assert solution.gradient(dict.fromkeys(point, 0.5)) == pytest.approx(solution.gradient(point), rel=1e-9)


def test_calls_from_several_threads(switch):
    solution = solve(switch, "Pmax=? [F s=1]")
    points = [{"p": Fraction(i % 5, 4), "q": Fraction(i % 3, 2)} for i in range(30)]
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(lambda point: solution.piece_at(point).function(point), points))
    assert values == [max(point.values()) for point in points]


def test_a_piecewise_solution_keeps_few_of_its_arguments():
    solution = parametric.solve(
        parametric.parse("""mdp const double p; module m s:[0..2];
            [] s=0 -> p:(s'=1) + 1-p:(s'=2); [] s=0 -> 1-p:(s'=1) + p:(s'=2); endmodule"""),
        "Pmax=? [F s=1]",
    )
    for low, high in [(0.1, 0.4), (0.6, 0.9), (0.6, 0.9)]:
        points = np.linspace(low, high, 30_000)
        assert solution(p=points) == pytest.approx(np.maximum(points, 1 - points))
        kept, points = weakref.ref(points), None
        gc.collect()
        assert kept() is None
    assert sum(map(len, solution._waiting)) <= 2**16
    assert {str(piece.value) for piece in solution.pieces} == {"p", "1 - p"}
