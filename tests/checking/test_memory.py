"""Policies with memory, and counterexamples that stand on a product."""

import json
import pickle
from fractions import Fraction
from functools import cache

import pytest

import parametric
import regions
from parametric import check, counterexample, parse, solve
from parametric.cli import main
from tests.support.random_models import evaluate, random_model, random_point

# A slow try costs 2 and a fast one 1, so the last unit of a budget can only buy a fast one.
TRIES = """
mdp
const double p;
module m
  s : [0..1];
  [slow] s=0 -> 0.8:(s'=1) + 0.2:true;
  [fast] s=0 -> p:(s'=1) + 1-p:true;
endmodule
rewards "fuel" [slow] true : 2; [fast] true : 1; endrewards
rewards "money" [slow] true : 0.2; [fast] true : 0.1; endrewards
"""
IN_BUDGET, AT = 'Pmax=? [F{"fuel"}<=2 s=1]', {"p": 0.3}
PATHS = [
    'F{"cost"}<=3 "b"',
    '"a" U{"cost"}>=2 "b"',
    'G{"cost"}<=2 "a"',
    'F^{rew{"cost"}<=3,steps<=4} "b"',
    'F[2,4] "b"',
    '"a" U>=2 "b"',
]
CONDITIONALS = ['F "b" || F !"a"', 'G "a" || F "b"', 'F<=2 "b" || F<=4 !"a"', 'F !"a" || G !"b"', 'X "a" || F>=2 "b"']


def exactly(model, text, point):
    return check(model, text, at=point, exact=True).value


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("optimum", ["min", "max"])
def test_the_induced_chain_attains_the_optimum(optimum, seed):
    random, point = random_model(seed, "mdp"), random_point(seed)
    model = parse(random.text)
    for text in [*(f"P@=? [{path}]" for path in [*PATHS, *CONDITIONALS, 'F<=3 "b"']), "R@=? [C<=3]", "R@=? [I=2]"]:
        try:
            result = check(model, text.replace("@", optimum), at=point, exact=True)
        except parametric.Error as error:
            assert "||" in text and "probability 0" in str(error)
            continue
        chain = result.policy.apply()
        assert chain.kind == "dtmc" and exactly(chain, text.replace("@", ""), point) == result.value, (text, random)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("best", [min, max])
def test_every_entry_is_optimal_by_backward_induction(best, seed):
    random, point = random_model(seed, "mdp"), random_point(seed)

    def worth(choice, cost, steps):
        return sum(evaluate(weight, point) * value(to, cost + choice.cost, steps + 1) for weight, to in choice.branches)

    @cache
    def value(state, cost, steps):
        if cost > 3 or steps > 4 or state in random.labels["b"]:
            return Fraction(cost <= 3 and steps <= 4)
        return best(worth(choice, cost, steps) for choice in random.choices[state])

    result = check(parse(random.text), f"P{best.__name__}=? [{PATHS[3]}]", at=point, exact=True)
    assert result.value == value(0, 0, 0)
    for pair, action in result.policy.items():
        choice = random.choices[pair["s"]]["xyz".index(action)]
        assert worth(choice, pair["cost"], pair["steps"]) == value(pair["s"], pair["cost"], pair["steps"])


@pytest.mark.parametrize("seed", range(8))
def test_a_conditional_policy_serves_each_initial_state(seed):
    text = random_model(seed, "mdp").text.replace("endmodule", "endmodule\ninit s<3 endinit")
    model, point = parse(text), random_point(seed, borders=False)
    for path in 'F "b" || F s>1', 'G "a" || F<=3 s>1':
        queries = [f'filter({end}, P@=? [{path}], "init")' for end in ("min", "avg", "max")]
        chain = check(model, queries[0].replace("@", "max"), at=point, exact=True).policy.apply()
        for query in queries:
            assert exactly(chain, query.replace("@", ""), point) == exactly(model, query.replace("@", "max"), point)


def test_a_condition_is_met_even_if_the_goal_is_hopeless():
    model = parse("mdp module m s : [0..3]; [miss] s=0 -> (s'=1); [meet] s=0 -> (s'=2); endmodule")
    for text in "Pmax=? [F s=3 || F s=2]", "Pmin=? [F s>0 || F s=2]":
        assert check(model, text).policy(s=0, goal="open", condition="open") == "meet"


def test_memory_is_read_in_the_terms_of_the_user():
    model = parse(TRIES)
    policy = check(model, IN_BUDGET, at=AT).policy
    assert isinstance(policy, parametric.Policy) and policy.memory == ("fuel",)
    assert next(policy.items()) == ({"s": 0, "fuel": 0}, "slow") and policy(s=0, fuel=1) == "fast"
    assert [state for _, state in policy.successors(s=0, fuel=1)] == [{"s": 1}, {"s": 0, "fuel": 2}]
    assert pickle.loads(pickle.dumps(policy))(s=0, fuel=1) == "fast" and "fuel" in policy._repr_html_()
    assert check(model, 'Pmax=? [F{"money"}<=0.2 s=1]', at=AT).policy(s=0, money=0.1) == "fast"
    assert check(model, 'Pmax=? [F{"fuel"}>=2 s=1]', at=AT).policy(s=0, fuel=50) in ("slow", "fast")
    for given, message in ({}, "give fuel too"), ({"fuel": 3}, "any action"), ({"fuel": "x"}, "number"):
        with pytest.raises(parametric.Error, match=message):
            policy(s=0, **given)
    assert check(parse(TRIES.replace("fuel", "s")), 'Pmax=? [F{"s"}<=2 s=1]', at=AT).policy.memory == ("s_",)


def test_the_chain_keeps_parameters_and_rewards_after_the_outcome_is_settled():
    model = parse(TRIES)
    policy = check(model, 'Pmax=? [F{"fuel"}<=1 s=1]', at=AT).policy
    assert str(solve(model, 'Pmax=? [F{"fuel"}<=1 s=1]', policy=policy)) == "p"
    chain = pickle.loads(pickle.dumps(policy.apply()))
    assert exactly(chain, 'R{"fuel"}=? [F s=1]', AT) == 1 + Fraction(7, 10) * Fraction(5, 2)


def test_an_outcome_that_is_settled_at_once_needs_no_entry():
    for text in 'Pmax=? [F{"fuel"}<=2 s=0]', 'Pmax=? [F{"money"}[0.11,0.12] s=1]':
        result = check(parse(TRIES), text, at=AT, exact=True)
        assert not list(result.policy.items()) and "action" in result.policy._repr_html_()
        assert exactly(result.policy.apply(), text, AT) == result.value


def test_a_step_bound_needs_no_product(monkeypatch):
    monkeypatch.setattr(parametric.limits, "states", 100)
    policy = check(parse(TRIES), "Pmax=? [F<=10000 s=1]", at=AT).policy
    assert isinstance(policy, parametric.Policy) and policy(s=0, steps=9999) == policy.with_steps_left(1)(s=0) == "slow"
    assert [state for _, state in policy.successors(s=0, steps=9998)] == [{"s": s, "steps": 9999} for s in (1, 0)]
    with pytest.raises(parametric.Error, match="with_steps_left"):
        policy(s=0)


def test_the_command_lists_the_memory(tmp_path, capsys):
    (path := tmp_path / "tries.nm").write_text(TRIES)
    arguments = ["check", str(path), "--prop", 'Pmax=? [F{"money"}<=0.2 s=1]', "--at", "p=0.3", "--policy"]
    assert main(arguments) == 0 and "s=0, money=1/10: [fast]" in capsys.readouterr().out
    main([*arguments, "--json"])
    assert {"state": {"s": 0, "money": "1/10"}, "action": "fast"} in json.loads(capsys.readouterr().out)["policy"]


@pytest.mark.parametrize("seed", range(6))
def test_the_policy_of_a_piece_attains_its_value(seed):
    model, point = parse(random_model(seed, "mdp", states=5, degree=1).text), random_point(seed, borders=False)
    for path in PATHS[0], PATHS[1], PATHS[3], 'F "b" || F s>0':
        solution = solve(model, f"Pmax=? [{path}]")
        assert exactly(solution.piece_at(point).policy.apply(), f"P=? [{path}]", point) == solution(point)


def test_a_policy_map_has_policies_with_memory():
    found = regions.pieces(parse(TRIES), IN_BUDGET, {"p": (0.1, 0.9)})
    assert [found.at(p=p).policy(s=0, fuel=0) for p in (0.2, 0.8)] == ["slow", "fast"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["dtmc", "mdp", "ctmc"])
def test_counterexamples_on_a_product(kind, seed):
    random, point = random_model(seed, kind), random_point(seed)
    model = parse(random.text)
    for path in PATHS[:2] if kind == "ctmc" else [path for path in PATHS if path[0] != "G"]:
        value = exactly(model, f"Pmax=? [{path}]", point)
        with pytest.raises(parametric.PropertyHolds):
            counterexample(model, f"P<={value} [{path}]", point)
        for name in ("subsystem", "commands", "paths") if value else ():
            found = counterexample(model, f"P<={value / 2} [{path}]", point, name)
            mass = (
                sum(each.exact for each in found.paths)
                if name == "paths"
                else exactly(found.model, f"Pmax=? [{path}]", point)
            )
            assert value / 2 < mass <= value and found.lower <= mass <= found.upper, (path, name, random)


def test_a_counterexample_shows_the_costs():
    model, claim = parse(TRIES), 'P<=0.85 [F{"money"}<=0.3 s=1]'
    found = counterexample(model, claim, AT, "paths")
    assert sum(path.exact for path in found.paths) == Fraction(86, 100)
    assert all(path.states[-1]["money"] <= Fraction(3, 10) for path in found.paths)
    assert found.policy(s=0, money=0) == found.paths[0].actions[0]
    nodes = json.loads(found.to_json())["nodes"]
    assert nodes[0]["state"] == {"s": 0} and {"money": "3/10"} in [node["memory"] for node in nodes]
    dual = counterexample(model, 'P>=0.15 [G{"money"}<=0.3 s=0]', AT)
    assert dual.probability == pytest.approx(0.86) and "money" in dual.hierarchy().to_json()
