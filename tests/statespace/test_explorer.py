import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

import parametric
from parametric import Error, LimitError, limits
from parametric.language.syntax import FALSE
from tests.language.jani import EXAMPLE
from tests.support.paths import DATA


def module(body, kind="dtmc", rest=""):
    return parametric.parse(f"{kind}\nconst double p;\nmodule m\n{body}\nendmodule\n{rest}")


def value(model, query):
    return parametric.check(model, query, at=dict.fromkeys(model.parameters, "1/3"), exact=True).value


def arrays(space):
    rows = space.rows
    weights = [str(space.functions[index]) for index in range(len(space.functions))]
    return rows.choice_start.tolist(), rows.edge_start.tolist(), rows.target.tolist(), [weights[w] for w in rows.weight]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x:[0..3];\n[] true -> (x'=x+1);", r"sets 'x' to 4, outside its range \[0..3\], in the state \(x=3\)"),
        ("x:[-2..2] init 0;\n[] true -> (x'=x-1);", "sets 'x' to -3"),
        ("x:[0..3] init 1;\n[] true -> (x'=2*x);", "sets 'x' to 4"),
        ("x:[0..3];\n[] x<2 -> 0.5:(x'=x+1) + 0.4:true;", "sum to 9/10"),
        ("x:[0..3];\n[] x<3 -> 1/(x+1):(x'=x+1) + x/3:true;", r"sum to 5/6.*\(x=1\)"),
        ("x:[0..3];\n[] true -> p:true + 2-p:true;", "never one"),
        ("x:[0..3];\n[] x<3 -> (1-x)/2:true + (1+x)/2:(x'=x+1);", r"-1/2 is negative.*\(x=2\)"),
        ("x:[0..3];\n[] floor(1/x)>0 -> true;", r"zero.*\(x=0\)"),
        ("x:[0..3];\n[] true -> (x'=floor(1/x));", "zero"),
        ("x:[0..3];\n[] true -> (x'=mod(1,x));", "mod"),
        ("x:[0..3];\n[] true -> p/x:true + 1-p/x:true;", "zero"),
        ("x:int init 3;\n[] true -> (x'=x*x);", "overflow"),
        ("x:int init 1;\n[] true -> (x'=x+x);", "overflow"),
        ("x:int init 2;\n[] true -> (x'=pow(x,5));", "overflow"),
        ("x:int init 9223372036854775806;\n[] true -> (x'=x+1);", "overflow"),
        ("x:int init -9223372036854775807;\n[] true -> (x'=x-1);", "overflow"),
        ("x:int init 4611686018427387904;\n[] x+x<0 -> true;", "overflow"),
    ],
)
def test_faults_name_the_line(body, message):
    with pytest.raises(Error, match=message) as caught:
        module(body).explore()
    assert caught.value.line == 5


def test_faults_count_only_where_they_happen():
    model = module(
        "x:[0..2];\n[] x=0 -> 1:(x'=1) + x:(x'=7);\n[] x=2 -> 0.3:true;\n[] x=1 & (x=1 | 1/(x-1)>0) -> true;"
    )
    assert model.num_states == 2
    blocked = module("x:[0..1]; [a] true -> (x'=5);", rest="module n y:bool; [a] y -> true; endmodule")
    assert value(blocked, 'P=? [F "deadlock"]') == 1
    assert value(module("x:[0..3]; [] true -> (x'=x+1);"), "P=? [F x=3]") == 1


def test_stopped_states_know_whether_they_are_deadlocks():
    model = module("x:[0..2]; [] x=0 -> p:(x'=1) + 1-p:(x'=2); [] x=1 -> (x'=0);")
    space = model.explore(model.definition.parse_expression("x>0"))
    assert space.values.satisfying(model.definition.parse_expression('"deadlock"')).tolist() == [False, False, True]
    assert value(model, 'P=? [x=0 U "deadlock"]') == Fraction(2, 3)
    assert value(model, 'P=? [!"deadlock" U x=1]') == Fraction(1, 3)


def test_few_initial_states_in_a_vast_box():
    model = module("x:[0..1000000000]; y:[0..1000000000]; b:bool;", rest="init x+y=3 & (b <=> x>y) endinit")
    assert sorted(model.explore().values.column("x")) == [0, 1, 2, 3]
    with pytest.raises(LimitError, match="initial states"):
        module("x:[0..1000000000]; y:[0..1000000000];", rest="init x>y endinit").explore()


def test_many_guards_on_a_wide_variable():
    commands = "\n".join(f"[] x={7 * step} -> (x'={7 * step + 7});" for step in range(300))
    assert module(f"x:[0..2100];\n{commands}").explore().values.column("x").tolist() == list(range(0, 2101, 7))


def test_a_row_wider_than_every_buffer():
    modules = "".join(f"module m{n} b{n}:bool; [a] !b{n} -> p:(b{n}'=true) + 1-p:true; endmodule\n" for n in range(14))
    model = parametric.parse(f"dtmc const double p;\n{modules}")
    assert (model.num_states, model.num_transitions) == (2**14, 2**15 - 1)
    assert value(model, "P=? [X b3 & !b13]") == Fraction(2, 9)


@pytest.mark.parametrize("rate", ["1", "x*p"])
def test_an_infinite_model_is_refused_by_its_variable(rate, monkeypatch):
    monkeypatch.setattr(limits, "unbounded_states", 50_000)
    model = module(f"x:int; [] true -> 2:(x'=x+1); [] x>0 -> {rate}:(x'=x-1);", "ctmc")
    with pytest.raises(LimitError, match=r"may be infinite: 'x' has no range.*limits.unbounded_states"):
        model.explore()
    assert value(model, "P=? [F x=5]") == 1


def test_an_integer_that_has_settled_is_no_reason_to_refuse(monkeypatch):
    monkeypatch.setattr(limits, "unbounded_states", 1000)
    assert module("x:int; y:[0..9999]; [] y<9999 -> (y'=y+1) & (x'=1-x);").num_states == 10_000


@pytest.mark.parametrize("name", ["states", "edges"])
def test_limits(name, monkeypatch):
    model = module("x:[0..99999]; [] x<99999 -> (x'=x+1);")
    with monkeypatch.context() as patch:
        patch.setattr(limits, name, 1000)
        with pytest.raises(LimitError, match=f"limits.{name}"):
            model.explore()
    assert model.num_states == 100_000


def test_intervals_multiply_under_synchronisation():
    body = "x:[0..1]; [a] x=0 -> [0.7,0.9]:true + [0,0.3]:(x'=1);"
    space = module(body, "mdp", "module n = m[x=y] endmodule").explore()
    ends = [
        (str(space.functions[space.rows.weight[edge]]), str(space.functions[space.upper[edge]])) for edge in range(4)
    ]
    assert sorted(ends) == [("0", "27/100"), ("0", "27/100"), ("0", "9/100"), ("49/100", "81/100")]
    with pytest.raises(Error, match="less than one"):
        module("x:bool; [] true -> [0.1,0.2]:true + [0.1,0.2]:(x'=true);").explore()


def test_origins_and_costs_follow_the_edges():
    rest = "module n y:bool; [a] !y -> p:(y'=true) + 1-p:true; endmodule rewards [a] true: 5; [] true: 1; endrewards"
    model = module("x:[0..2]; [a] x=0 -> (x'=1); [] x=0 -> (x'=2);", rest=rest)
    space = model.explore(costs=model.reward_structures, origins=True)
    origins, found = space.origins, set()
    for edge in range(space.rows.edge_start[1]):
        parts = slice(*origins.start[origins.edge[edge] :][:2])
        branches = tuple(zip(origins.command[parts].tolist(), origins.branch[parts].tolist(), strict=True))
        cost = space.functions.value(space.rewards[model.reward_structures[0]].edge[edge])
        found.add((branches, int(cost), *space.values.describe(space.rows.target[edge]).values()))
    assert found == {(((0, 0), (2, 0)), 5, 1, True), (((0, 0), (2, 1)), 5, 1, False), (((1, 0),), 1, 2, False)}


def test_stepping_meets_the_same_states():
    model = parametric.load(DATA / "brp.pm", "N=4,MAX=2")
    stepper, targets, done = model.stepper(), [], 0
    while done < (met := stepper.num_states):
        targets += stepper.expand(range(done, met)).target.tolist()
        done = met
    assert model.explored is None
    assert targets == model.explore().rows.target.tolist()


def test_threads_share_a_model():
    def explore(model, stop):
        return arrays(model.explore(model.definition.parse_expression(stop), model.reward_structures))

    def make():
        return module(
            "x:[0..300]; [] x<300 -> p/(x+1):(x'=x+1) + 1-p/(x+1):(x'=0);", rest="rewards true: x*p; endrewards"
        )

    stops, shared = [f"x={40 * (number % 7)}" for number in range(21)], make()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(explore, [shared] * len(stops), stops))
    assert results == [explore(make(), stop) for stop in stops[:7]] * 3


def test_pickled_models_and_tables():
    model = parametric.load(DATA / "brp.pm", "N=2,MAX=1", properties=DATA / "brp.props")
    space = model.explore(FALSE)
    table = pickle.loads(pickle.dumps(model.functions))
    assert [table[index] for index in range(len(table))] == [space.functions[index] for index in range(len(table))]
    for original in model, model.with_parameters(["z"]), model.restrict().with_parameters(["z"]):
        copy = pickle.loads(pickle.dumps(original))
        assert (copy.parameters, arrays(copy.explore())) == (original.parameters, arrays(space))
        assert [value(copy, each) for each in copy.properties.values()] == [
            value(model, each) for each in model.properties.values()
        ]


def test_an_induced_chain_answers_the_properties_of_its_file():
    text = "mdp module m x:[0..2]; [] x=0 -> 0.3:(x'=1) + 0.7:(x'=2); [] x=0 -> (x'=1); endmodule"
    model = parametric.parse(text, properties="Pmax=? [F x=1]; P=? [F x=1]; P>0.2 [F x=2]")
    chain = model.restrict(choices=model.explore().rows.choice_start[:-1])
    for each in chain, pickle.loads(pickle.dumps(chain)):
        assert [value(each, entry) for entry in each.properties.values()] == [Fraction(3, 10), Fraction(3, 10), True]


def test_sums_of_segments():
    table, generator = module("x:bool;").functions, np.random.default_rng(0)
    numbers = generator.integers(-2, 3, 500)
    starts = np.sort(np.append(generator.integers(0, 500, 60), [0, 0, 500])).astype(np.int32)
    sums = table.segment_sums(starts, np.array([table.constant(number) for number in numbers.tolist()], np.int32))
    assert [table.value(index) for index in sums] == [int(part.sum()) for part in np.split(numbers, starts[1:-1])]


def test_a_stored_part_keeps_the_rewards_of_jani_properties():
    model = parametric.parse(json.dumps(EXAMPLE))
    copy = pickle.loads(pickle.dumps(model.restrict()))
    for name in "edges", "exits", "both":
        assert value(copy, name) == value(model, name)


@pytest.mark.parametrize("size", [1, 20, 31, 32, 63, 64, 70, 140])
def test_synchronisations_of_many_commands(size):
    def commands(name, action, step):
        return "".join(f"[{action}] {name}={at} -> ({name}'={at + step});\n" for at in range(size))

    rest = f"module n y:[0..200]; {commands('y', 'a', 1)} {commands('y', 'b', 2)} endmodule"
    space = module(f"x:[0..200]; {commands('x', 'a', 1)} [b] x=0 -> (x'=1);", "mdp", rest).explore()
    found = set(zip(space.values.column("x").tolist(), space.values.column("y").tolist(), strict=True))
    assert found == {(at, at) for at in range(size + 1)} | {(at, at + 1) for at in range(1, max(size, 2))}


def test_a_parameter_in_a_condition_is_refused():
    model = module("x:bool;")
    with pytest.raises(Error, match="'p'"):
        model.explore().values.satisfying(model.definition.parse_expression("p>0.5"))


def test_rounded_numbers_never_pass_as_exact(tmp_path):
    model = module("x:[0..2]; [] x=0 -> pow(2,0.5):(x'=1) + 1:(x'=2);", "ctmc")
    with pytest.raises(Error):
        value(pickle.loads(pickle.dumps(model.restrict())), "P=? [F x=1]")
    with pytest.raises(Error, match="irrational"):
        model.to_drn(tmp_path / "model.drn")


def test_multiples_of_a_rate_make_one_constraint():
    model = module("x:[0..9]; [] x<9 -> p*(x+1)/2:(x'=x+1); [] x=9 -> -3*p:(x'=0);", "ctmc")
    assert [str(model.functions[each.function]) for each in model.explore().constraints] == ["p/2", "-3*p"]
