"""Arrays, ordered assignments, and the corners of JANI's arithmetic."""

import json
import math
import operator
import random
from fractions import Fraction as F
from functools import cache
from itertools import product

import pytest

import parametric
from parametric import Error, LimitError, UnsupportedError
from tests.language.jani import binary, expected, initially

OPERATORS = {"+": operator.add, "%": operator.mod, "=": operator.eq, "≠": operator.ne}
SMALL = {"kind": "bounded", "base": "int", "lower-bound": 0, "upper-bound": 2}


def array(base=SMALL):
    return {"kind": "array", "base": base}


def listed(*elements):
    return {"op": "av", "elements": list(elements)}


def made(variable, length, body):
    return {"op": "ac", "var": variable, "length": length, "exp": body}


def at(value, *indices):
    for index in indices:
        value = {"op": "aa", "exp": value, "index": index}
    return value


def variable(name, start, type=SMALL, **more):
    return {"name": name, "type": type, "initial-value": start, **more}


def outcome(probability, *assignments):
    entries = [{"ref": ref, "value": value, "index": index} for ref, value, index in assignments]
    return {"location": "l", "probability": {"exp": probability}, "assignments": entries}


def edge(guard, *outcomes, **more):
    return {"location": "l", "guard": {"exp": guard}, "destinations": list(outcomes), **more}


def automaton(name, *edges, variables=()):
    places = {"locations": [{"name": "l"}], "initial-locations": ["l"]}
    return {"name": name, **places, "edges": list(edges), "variables": list(variables)}


def document(variables, *automata, **more):
    names = [each["name"] for each in automata]
    system = {"elements": [{"automaton": name} for name in names], "syncs": [{"synchronise": ["go"] * len(names)}]}
    head = {"jani-version": 1, "name": "m", "type": "dtmc", "features": ["arrays"], "actions": [{"name": "go"}]}
    return json.dumps({**head, "variables": variables, "automata": automata, "system": system, **more})


def one_step(*steps, **more):
    """Each automaton makes its assignments, once and together."""
    variables = [
        variable("done", False, "bool"),
        variable("x", 0),
        variable("y", 1),
        variable("a", listed(0, 1, 2), array()),
        variable("m", made("i", 2, made("j", 2, binary("i", "+", "j"))), array(array())),
        variable("t", 0, "int", transient=True),
        variable("u", listed(0, 0), array("int"), transient=True),
    ]
    guard = {"op": "¬", "exp": "done"}
    edges = [edge(guard, outcome(1, *step), action="go") for step in ([("done", True, 0)], *steps)]
    return parametric.parse(document(variables, *(automaton(f"n{i}", e) for i, e in enumerate(edges)), **more))


TABLE = [{"name": "c", "type": array(array("int")), "value": listed(listed(1), listed(0, 2))}]
SECOND = [{"name": "f", "type": "int", "parameters": [{"name": "v", "type": array()}], "body": at("v", "y")}]


@pytest.mark.parametrize(
    ("steps", "after"),
    [
        ([[(at("a", "x"), at("a", "y"), 0), (at("a", "y"), at("a", "x"), 0)]], "a_0=1 & a_1=0 & a_2=2"),
        ([[("a", made("x", 3, at("a", binary(2, "-", "x"))), 0)]], "a_0=2 & a_1=1 & a_2=0"),
        ([[(at("m", "x"), at("m", "y"), 0), (at("m", "y", "x"), 0, 0)]], "m_0_0=1 & m_0_1=2 & m_1_0=0 & m_1_1=2"),
        ([[("x", at("c", "y", "y"), 0)]], "x=2"),
        ([[("x", {"op": "ite", "if": binary("a", "=", listed(0, "y", 2)), "then": 2, "else": 1}, 0)]], "x=2"),
        ([[("y", 2, -1), ("x", {"op": "call", "function": "f", "args": ["a"]}, 0)]], "x=2"),
        ([[("y", "x", 5), ("x", 2, 1)]], "x=2 & y=2"),
        ([[("x", 2, 0)], [("y", "x", 0)]], "x=2 & y=0"),
        ([[("x", 2, 0)], [("y", "x", 1)]], "x=2 & y=2"),
        ([[("x", {"op": "call", "function": "f", "args": [listed(0, 1, 2)]}, 1)], [("y", 2, 0)]], "x=2"),
        ([[("x", 2, 1)], [("x", 1, 0)]], "x=2"),
        ([[("x", "t", 2)], [("t", at("u", 1), 1)], [(at("u", "y"), 2, 0)]], "x=2"),
        ([[(at("a", "x"), 2, 0)], [(at("a", "y"), 0, 0)]], "a_0=2 & a_1=0 & a_2=2"),
    ],
)
def test_one_step(steps, after):
    assert parametric.check(one_step(*steps, constants=TABLE, functions=SECOND), f"P>=1 [X {after}]").value is True


@pytest.mark.parametrize(
    ("steps", "error", "words"),
    [
        ([[("x", at("a", binary("x", "-", 1)), 0)]], Error, r"assignments\[0\].value: .*bounds.*x=0"),
        ([[("x", at("a", 3), 0)]], Error, "bounds"),
        ([[("x", at("c", "x", "y"), 0)]], Error, "bounds"),
        ([[(at("m", "x", binary("y", "+", 1)), 0, 0)]], Error, r"assignments\[0\]: .*bounds"),
        ([[(at("a", 3), 0, 0)]], Error, "bounds"),
        ([[(at("a", "x"), 3, 0)]], Error, "'a_0' to 3"),
        ([[(at("a", "x"), 1, 0)], [(at("a", 0), 2, 0)]], Error, "two values"),
        ([[("x", 1, 0), ("x", 2, 0)]], Error, "twice"),
        ([[("x", "a", 0)]], Error, "type error"),
        ([[("x", binary("a", "+", 1), 0)]], Error, "type error"),
        ([[("x", at("y", 0), 0)]], Error, "type error"),
        ([[("x", at("a", 0.5), 0)]], Error, "type error"),
        ([[("a", listed(1), 0)]], UnsupportedError, "length"),
        ([[("a", made("i", 10**4, made("j", 10**4, 0)), 0)]], LimitError, "unrolled"),
    ],
)
def test_refusal(steps, error, words):
    with pytest.raises(error, match=words):
        one_step(*steps, constants=TABLE).explore()


def test_properties_and_rewards():
    goal = binary(True, "U", binary(at("a", "y"), "=", 2))
    properties = [{"name": "r", "expression": expected(binary(at("u", 1), "+", "t"), "steps", reach=goal)}]
    model = one_step([(at("u", "y"), 3, 0), ("t", 9, 0)], [("t", at("u", 1), 1), ("y", 2, 1)], properties=properties)
    assert parametric.check(model, "r", exact=True).value == 6


@pytest.mark.parametrize(
    ("probability", "value"),
    [
        (binary(2, "pow", {"op": "-", "exp": "y"}), 0.5),
        (binary(1, "-", binary(3, "*", binary(2, "pow", binary("y", "-", 3)))), 0.25),
        (binary(-2.25, "%", "y"), 0.75),
        (binary(binary(7, "%", binary("y", "-", 4)), "/", 10), 0.1),
        (binary(1, "/", {"constant": "π"}), 1 / math.pi),
        (binary({"constant": "e"}, "pow", binary(0, "-", "y")), 1 / math.e),
        ({"op": "exp", "exp": -2}, math.exp(-2)),
        ({"op": "ln", "exp": 2}, math.log(2)),
        ({"op": "sqrt", "exp": 0.5}, math.sqrt(0.5)),
    ],
)
def test_arithmetic(probability, value):
    outcomes = outcome(probability, ("y", binary(2, "pow", "y"), 0)), outcome(binary(1, "-", probability), ("y", 0, 0))
    path = {"op": "F", "exp": binary("y", "=", 2), "time-bounds": {"upper": 1}}
    text = document(
        [variable("y", 1)],
        automaton("n", edge(binary("y", "=", 1), *outcomes, action="go")),
        system={"elements": [{"automaton": "n"}]},
        properties=[{"name": "q", "expression": initially({"op": "Pmax", "exp": path})}],
    )
    assert parametric.check(parametric.parse(text), "q").value == pytest.approx(value)


def random_document(seed):
    """Two automata that pass values through an array, a scalar and a transient variable, in any order."""
    generator = random.Random(seed)

    def number(depth=2):
        if depth == 0 or generator.random() < 0.3:
            return generator.choice(["x", "own", "t", 1, 2])
        total = binary(binary(number(depth - 1), "+", number(depth - 1)), "%", 3)
        return generator.choice([at("a", number(depth - 1)), total])

    def assignments(levels):
        shared = [(generator.choice(["x", "t", at("a", number(1))]), number(), level) for level in levels]
        return [*shared, ("own", number(), generator.randrange(4))]

    def side(name, levels):
        edges = [
            edge(guard, *(outcome(weight, *assignments(levels)) for weight in (0.25, 0.75)), **action)
            for guard, action in [
                (True, {"action": "go"}),
                (binary(at("a", "own"), "≠", "x"), {"action": "go"}),
                (binary("own", "=", 1), {}),
            ]
        ]
        return automaton(name, *edges, variables=[variable("own", 0)])

    variables = [variable("x", 1), variable("a", listed(0, 1, 2), array()), variable("t", 0, "int", transient=True)]
    path = {"op": "F", "exp": binary(at("a", "x"), "=", 0), "step-bounds": {"upper": 4}}
    properties = [{"name": "q", "expression": initially({"op": "Pmax", "exp": path})}]
    levels = generator.sample(range(4), 4)
    return document(variables, side("left", levels[:2]), side("right", levels[2:]), type="mdp", properties=properties)


def evaluate(item, values):
    if not isinstance(item, dict):
        return values.get(item, item)
    if item["op"] == "aa":
        return values[item["exp"], evaluate(item["index"], values)]
    return OPERATORS[item["op"]](evaluate(item["left"], values), evaluate(item["right"], values))


def successor(state, outcomes):
    """Run the assignments as the specification words it. `outcomes` maps automata to destinations."""
    state = dict(state)
    for level in range(4):
        before = dict(state)
        for name, taken in outcomes.items():
            values = before | {"own": before[name]}
            for entry in (entry for entry in taken["assignments"] if entry["index"] == level):
                ref = entry["ref"]
                key = ("a", evaluate(ref["index"], values)) if isinstance(ref, dict) else name if ref == "own" else ref
                state[key] = evaluate(entry["value"], values)
    return tuple((state | {"t": 0}).items())


def best_chance(text):
    automata = {each["name"]: each["edges"] for each in json.loads(text)["automata"]}

    @cache
    def chance(state, steps):
        values = dict(state)
        if values["a", values["x"]] == 0 or not steps:
            return int(values["a", values["x"]] == 0)
        enabled = [
            [(name, each) for each in edges if evaluate(each["guard"]["exp"], values | {"own": values[name]})]
            for name, edges in automata.items()
        ]
        moves = [[pair] for side in enabled for pair in side if "action" not in pair[1]]
        moves += product(*([pair for pair in side if "action" in pair[1]] for side in enabled))
        return max(
            sum(
                math.prod(F(each["probability"]["exp"]) for _, each in taken)
                * chance(successor(state, dict(taken)), steps - 1)
                for taken in product(*([(name, to) for to in each["destinations"]] for name, each in move))
            )
            for move in moves
        )

    return chance((("x", 1), ("t", 0), ("left", 0), ("right", 0), *((("a", i), i) for i in range(3))), 4)


@pytest.mark.parametrize("seed", range(12))
def test_random_models_agree_with_running_them(seed):
    text = random_document(seed)
    assert parametric.check(parametric.parse(text), "q", exact=True).value == best_chance(text)
