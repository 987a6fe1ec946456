"""PRISM's explicit files, UMB, gzip, and what exporters and editors do to DRN files."""

import gzip
import io
import pickle
import re
import tarfile
from fractions import Fraction

import numpy as np
import pytest
import umbi.umb

import parametric
from parametric import Builder, Error, LimitError, UnsupportedError, check, from_matrix, load
from tests.support.paths import DATA, SHARED, needs_shared

EXPLICIT = SHARED / "conformance" / "explicit"
MDP = {
    "m.tra": "# Transitions (MDP)\n3 3 4\n0 0 1 0.25 try\n0 0 0 0.75 try\n0 1 2 1\n1 0 1 1\n",
    "m.sta": "# States\n(n,ok)\n0:(-1,false)\n1:(0,true)\n2:(0,false)\n",
    "m.lab": '0="init" 1="deadlock" 2="arrivé" 3="never"\n0: 0\n1: 2\n',
    "m1.srew": '# Reward structure "time"\n# State rewards\n3 1\n0 2\n',
    "m2.trew": '# Reward structure: "cost"\n3 3 2\n0 0 0 1\n0 0 1 5\n',
}


def value(model, query):
    return check(model, query, exact=True).value


def written(folder, files, change=str.encode, ending=""):
    for name, text in files.items():
        (folder / (name + ending)).write_bytes(change(text))
    return folder / (next(iter(files)) + ending)


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        (str.encode, ""),
        (lambda text: gzip.compress(text.encode()), ".gz"),
        (lambda text: text.replace("\n", " \r\n\r\n").encode("utf-8-sig"), ""),
        (lambda text: re.sub(r"(?<=\d) ", "\t", text).rstrip().encode(), ""),
    ],
)
def test_an_mdp_with_all_its_files(tmp_path, change, ending):
    model = pickle.loads(pickle.dumps(load(written(tmp_path, MDP, change, ending))))
    assert (model.variables, model.labels, model.reward_names) == (("n", "ok"), ("arrivé", "never"), ("time", "cost"))
    assert value(model, 'Rmin=? [F "arrivé"]') == 8
    assert value(model, 'R{"cost"}min=? [F ok]') == 3 + 5
    assert value(model, 'Pmax=? [F "deadlock" & n=0]') == 1
    assert check(model, "Pmax=? [F ok]").policy(n=-1, ok=False) == "try"


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("m.tra", "3 3 4", "3 3 5", "line 2: 5 lines"),
        ("m.tra", "3 3 4", "3 5 4", "line 2: 5 choices"),
        ("m.tra", "0 1 2 1", "0 1 3 1", "line 5: expected the number of a state"),
        ("m.tra", "0 1 2 1", "0 2 2 1", "no transitions|choices"),
        ("m.tra", "0.75", "0,75", "line 4: .*finite number"),
        ("m.tra", "0.75", "0.7", "line 3: .*normalize=True"),
        ("m.tra", "0.75 try", "0.75 other", "differ in their action"),
        ("m.tra", "(MDP)", "(POMDP)", "POMDP is not supported"),
        ("m.sta", "2:(0,false)", "1:(0,false)", "listed twice"),
        ("m.sta", "(0,true)", "(0,1)", "line 4: a variable"),
        ("m.lab", "1: 2", "1: 7", "line 3: .*label"),
        ("m.lab", "0: 0\n", "", "no state has the label init"),
        ("m1.srew", "3 1", "4 1", "does not fit"),
        ("m2.trew", "0 0 1 5", "0 0 2 5", "line 4: there is no such transition"),
        ("m2.trew", "0 0 1 5", "0 0 0 5", "needs one reward"),
    ],
)
def test_faults_are_named(tmp_path, name, old, new, message):
    with pytest.raises(Error, match=f"(?s)(?=.*{name}).*({message})"):
        load(written(tmp_path, MDP | {name: MDP[name].replace(old, new)}))


def test_chains_without_a_declared_type(tmp_path):
    assert value(load(written(tmp_path, {"m.tra": "2 2\n0 1 3 go\n0 1 1 run\n"})), "T=? [F x=1]") == Fraction(1, 4)
    rounded = load(written(tmp_path, {"m.tra": "3 3\n0 0 .333333\n0 1 0.333333\n0 2 1/3\n"}))
    assert (rounded.kind, rounded.explore().rescaled) == ("dtmc", 1)
    with pytest.raises(Error, match=r"normalize=True.*Transitions \(CTMC\)"):
        load(written(tmp_path, {"m.tra": "2 1\n0 1 0.5\n"}))
    assert value(load(tmp_path / "m.tra", normalize=True), "P=? [X x=1]") == 1


def test_rates_that_begin_alike_are_told_apart(tmp_path):
    random = np.random.default_rng(1)
    rates = ["2." + "".join(random.choice(["0", "1"], size, p=[0.9, 0.1])) for size in random.integers(1, 40, 2000)]
    text = f"2 {len(rates)}\n" + "\n".join(f"0 1 {rate}" for rate in rates)
    space = load(written(tmp_path, {"m.tra": text})).explore()
    assert [Fraction(str(space.functions[weight])) for weight in space.rows.weight[:-1]] == list(map(Fraction, rates))


def test_intervals(tmp_path):
    files = {"m.tra": "2 2\n0 0 [0.5, 0.75]\n0 1 [0.25,0.5]\n", "m.trew": "2 2\n0 0 3\n0 1 3\n"}
    assert check(load(written(tmp_path, files)), "Rmax=? [F x=1]").value == pytest.approx(12)
    with pytest.raises(UnsupportedError, match="same reward"):
        load(written(tmp_path, files | {"m.trew": "2 1\n0 0 3\n"}))


def test_numbered_rewards_of_a_neighbour_are_left_alone(tmp_path):
    files = {"m.tra": "1 1\n0 0 1\n", "m1.tra": "1 1\n0 0 1\n", "m1.srew": "1 1\n0 1\n"}
    assert load(written(tmp_path, files)).reward_names == ()


@needs_shared
@pytest.mark.parametrize(
    ("name", "source", "queries"),
    [
        ("dice.tra", "dice.pm", []),
        ("dice.tra.gz", "dice.pm", []),
        ("poll2.tra", "poll2.sm", ['S=? ["serve1"]']),
        ("robot.tra", "robot.prism", [f"R{{{number}}}max=? [C<=7]" for number in (1, 2, 3)]),
    ],
)
def test_exports_of_prism_agree_with_their_source(name, source, queries):
    exported, original = (
        load(EXPLICIT / file, properties=EXPLICIT / f"{source}.props") for file in (name, f"{source}.orig")
    )
    for query in [*(entry.text for entry in original.properties.values()), *queries]:
        assert check(exported, query).value == pytest.approx(check(original, query).value)


@needs_shared
def test_rewards_that_prism_and_storm_exported(tmp_path):
    for name in "two_rewards.by_prism.drn", "two_rewards.by_storm.drn", "two.umb":
        model = load(EXPLICIT / name)
        assert [value(model, f'R{{"{reward}"}}=? [F "done" & s=1]') for reward in ("time", "energy")] == [2, 200]
    assert value(load(EXPLICIT / "unnamed_reward.by_prism.drn"), 'R=? [F "done"]') == 2


def drn(names, rewards):
    return f"@type: DTMC\n@reward_models\n{names}\n@nr_states\n1\n@model\nstate 0 [{rewards}] init\naction 0\n0 : 1\n"


@pytest.mark.parametrize("end", ["\n", " \n", "  \t\r\n"])
def test_rewards_of_drn_files(tmp_path, end):
    def read(names, rewards):
        return pickle.loads(pickle.dumps(load(written(tmp_path, {"m.drn": drn(names, rewards).replace("\n", end)}))))

    assert value(read("", "2"), "R=? [I=1]") == value(read("a", "2"), "R{1}=? [I=1]") == 2
    assert value(read(" a", "2, 3"), 'R{"a"}=? [I=1]') == 3
    several = read("a b", "2, 3")
    assert value(several, 'R{"b"}=? [I=1]') == 3
    several.to_drn(tmp_path / "again.drn")
    for model in several, several.restrict(), load(tmp_path / "again.drn"):
        for query in "R=? [I=1]", "R{1}=? [I=1]":
            with pytest.raises(Error, match="ambiguous"):
                value(model, query)


def test_our_own_drn_files_keep_the_order_of_rewards(tmp_path):
    from_matrix([[1]], rewards={"b": [2], "a": [3]}).to_drn(tmp_path / "m.drn.gz")
    assert value(load(tmp_path / "m.drn.gz"), "R=? [I=1]") == 2


PROGRAM = """%s module m n:[-2..3] init -1; b:bool;
[go] n<3 -> %s:(n'=n+1) + %s:(b'=!b); [back] n>-2 & n<3 & b -> (n'=n-1); endmodule
label "top" = n=3; rewards "r" b : 0.1; [go] n<1 : 2; endrewards"""


@pytest.mark.parametrize("numbers", ["float", "Interval"])
@pytest.mark.parametrize("kind", ["dtmc", "mdp", "ctmc"])
def test_umb_files_of_storm_agree_with_their_source(stormpy, tmp_path, kind, numbers):
    if (kind, numbers) == ("ctmc", "Interval"):
        pytest.skip("rates have no intervals")
    weights = ("[0.6,0.8]", "[0.2,0.4]") if numbers == "Interval" else ("7", "2") if kind == "ctmc" else ("0.7", "0.3")
    text = PROGRAM % (kind, *weights)
    if numbers == "Interval":
        text = text.replace("n>-2 & n<3 & b", "false")
    options = stormpy.BuilderOptions()
    options.set_build_all_labels()
    options.set_build_all_reward_models()
    options.set_build_state_valuations()
    options.set_build_choice_labels()
    program = stormpy.parse_prism_program(str(written(tmp_path, {"m.prism": text})), prism_compatibility=True)
    stormpy.io.export_to_umb(
        stormpy.build_model[getattr(stormpy, numbers, float)](program, options=options), tmp_path / "m.umb"
    )
    exported, original = load(tmp_path / "m.umb"), load(tmp_path / "m.prism")
    assert (exported.kind, exported.num_states) == (original.kind, original.num_states)
    for query in 'R{"r"}max=? [F "top"]', "Pmin=? [n<2 U b & n=0]", "Pmax=? [F<=5 n=2]":
        assert check(exported, query).value == pytest.approx(check(original, query).value)
    if kind == "mdp":
        assert "go" in exported.explore().action_names


def test_a_umb_file_with_rationals_and_a_state_without_choices(tmp_path):
    stored = umbi.umb.ExplicitUmb(state_is_initial=[False, True, False], state_to_choices=[0, 0, 2, 2])
    stored.choice_to_branches, stored.branch_to_target = [0, 2, 3], [0, 2, 1]
    stored.branch_to_probability = [Fraction(1, 3), Fraction(2, 3), Fraction(1)]
    rational = umbi.binary.SizedType(umbi.datatypes.NumericPrimitiveType.RATIONAL, 128)
    sizes = {"num_players": 1, "num_states": 3, "num_initial_states": 1, "num_choices": 2, "num_branches": 3}
    stored.index.transition_system = umbi.umb.index.TransitionSystem(branch_probability_type=rational, **sizes)
    stored.index.format_version = 1
    umbi.umb.write(stored, tmp_path / "m.umb")
    assert value(load(tmp_path / "m.umb"), 'Pmax=? [F x=2 & "deadlock"]') == Fraction(2, 3)
    stored.branch_to_target[0] = 3
    umbi.umb.write(stored, tmp_path / "m.umb")
    with pytest.raises(Error, match="branch-to-target"):
        load(tmp_path / "m.umb")


def test_damaged_archives(tmp_path):
    for name, content in ("m.umb", b"dtmc"), ("m.pm.gz", b"dtmc"), ("m.pm.gz", gzip.compress(b"dtmc" * 99)[:-9]):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(Error, match=name):
            load(tmp_path / name)


def test_the_size_limit_holds_for_the_unpacked_size(tmp_path, monkeypatch):
    content = (DATA / "die.pm").read_bytes() + b" " * 10**6
    (tmp_path / "m.pm.gz").write_bytes(gzip.compress(content))
    with tarfile.open(tmp_path / "m.umb", "w:xz") as archive:
        member = tarfile.TarInfo("index.json")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    assert load(tmp_path / "m.pm.gz").num_states == 13
    monkeypatch.setattr(parametric.limits, "file_bytes", 10**5)
    for name in "m.pm.gz", "m.umb":
        with pytest.raises(LimitError, match="unpacked"):
            load(tmp_path / name)


@pytest.mark.parametrize(("name", "format"), [("a.dft", "Galileo"), ("a.PNPRO.gz", "GreatSPN"), ("a.modest", "Modest")])
def test_other_formats_are_refused_by_name(tmp_path, name, format):
    with pytest.raises(UnsupportedError, match=format):
        load(written(tmp_path, {name: 'toplevel "A";'}))


@pytest.mark.parametrize("mask", [[0, 0, 1], np.array([0, 0, 1]), np.array([0, 0, 1], np.uint8), [False, False, True]])
def test_zeros_and_ones_for_each_state_are_a_mask(mask):
    matrix = [[0, 0.25, 0.75], [0, 1, 0], [0, 0, 1]]
    model = from_matrix(matrix, labels={"goal": mask})
    assert value(model, 'P=? [F "goal"]') == Fraction(3, 4)
    assert value(from_matrix(matrix, initial=mask), "s") == 2
    assert value(model.restrict([1, 0, 1]), 'P=? [F "goal"]') == Fraction(3, 4)
    with pytest.raises(Error, match="mask"):
        Builder().state(0, 1, 2).label("goal", *mask)


def test_what_could_be_numbers_or_a_mask_is_refused():
    for count, given in (2, [0, 1]), (2, [1, 0]), (1, [0]), (4, [0, 0, 1]):
        with pytest.raises(Error, match="mask"):
            from_matrix(np.eye(count), labels={"goal": given})
    assert value(from_matrix(np.eye(2), labels={"goal": {0, 1}}), 'filter(count, "goal")') == 2
