"""Interval models against the MDP of their corners, solved by brute force."""

import itertools
import math
import random
from fractions import Fraction

import pytest
from hypothesis import given, settings, strategies

import parametric
from tests.support.oracle import Oracle
from tests.support.random_models import Choice, RandomModel

SIZE = 5
GOAL = SIZE - 1
AIMS = {"min": min, "max": max}


def interval_rows(seed, choices, zeros):
    """For each of three states, its choices as (reward, [(low, high, target), ...]) in tenths."""
    generator = random.Random(seed)

    def row():
        middle = generator.choice([[10], [5, 5], [2, 8], [3, 3, 4]])
        lows = [generator.choice([0 if zeros else 1, share - 1, share]) for share in middle]
        highs = [generator.choice([share, min(share + 2, 10), 10]) for share in middle]
        return generator.choice([0, 1, 2]), list(
            zip(lows, highs, generator.sample(range(SIZE), len(middle)), strict=True)
        )

    return [[row() for _ in range(generator.randint(1, choices))] for _ in range(3)]


def interval_text(rows, kind, declarations=""):
    lines, rewards = [kind, declarations, "module m", f"s : [0..{GOAL}];", "[] s>2 -> true;"], ["rewards"]
    for state, choices in enumerate(rows):
        for action, (reward, edges) in zip("xy", choices, strict=False):
            updates = " + ".join(f"[({low})/10,({high})/10]:(s'={target})" for low, high, target in edges)
            lines.append(f"[{action}] s={state} -> {updates};")
            rewards.append(f"[{action}] s={state} : {reward};")
    return "\n".join([*lines, "endmodule", *rewards, "endrewards"])


def interval_model(rows, kind, declarations=""):
    return parametric.parse(interval_text(rows, kind, declarations))


def corners(reward, edges):
    found = set()
    for order in itertools.permutations(edges):
        free, corner = 10 - sum(low for low, _, _ in edges), []
        for low, high, target in order:
            extra = min(free, high - low)
            free -= extra
            corner += [(str(Fraction(low + extra, 10)), target)] * (low + extra > 0)
        found.add(tuple(sorted(corner)))
    return tuple(Choice("x", corner, str(reward), 0) for corner in found)


def oracle(moves):
    sinks = [(Choice("x", (("1", state),), "0", 0),) for state in range(3, SIZE)]
    return Oracle(RandomModel("mdp", (*moves, *sinks), ("0",) * SIZE, {}), {})


def game_value(rows, scheduler, nature, solve):
    policies = itertools.product(*rows)
    return scheduler(solve(oracle([corners(*row) for row in policy]), nature)[0] for policy in policies)


QUERIES = {
    f"P{{}}=? [F s={GOAL}]": lambda oracle, best: oracle.until(True, [GOAL], best),
    f"P{{}}=? [G s!={GOAL}]": lambda oracle, best: [1 - oracle.until(True, [GOAL], {min: max, max: min}[best])[0]],
    "R{}=? [F s>2]": lambda oracle, best: oracle.reach_reward([3, 4], best),
}
GAMES = {
    "seed": strategies.integers(0, 10**6),
    "kind": strategies.sampled_from(["dtmc", "mdp"]),
    "zeros": strategies.booleans(),
    "query": strategies.sampled_from(list(QUERIES)),
    "scheduler": strategies.sampled_from(list(AIMS)),
    "nature": strategies.sampled_from(list(AIMS)),
}


def assert_matches(model, text, expected):
    result = parametric.check(model, text)
    assert result.lower <= expected <= result.upper
    assert expected == math.inf or result.upper - result.lower <= 1e-6 * expected
    assert parametric.check(model, text, exact=True).value == expected


@settings(max_examples=150)
@given(**GAMES)
def test_unbounded_queries_match_the_game_of_corners(seed, kind, zeros, query, scheduler, nature):
    rows = interval_rows(seed, 1 + (kind == "mdp"), zeros)
    expected = game_value(rows, AIMS[scheduler], AIMS[nature], QUERIES[query])
    try:
        assert_matches(interval_model(rows, kind), query.format(scheduler * (kind == "mdp") + nature), expected)
    except parametric.UnsupportedError:
        opposed = kind == "mdp" and scheduler != nature
        assert zeros and (opposed or (query.startswith("R") and nature == "min"))


@given(seed=strategies.integers(0, 10**6), aim=strategies.sampled_from(list(AIMS)))
def test_step_bounds_match_the_mdp_of_corners(seed, aim):
    rows = interval_rows(seed, 2, zeros=True)
    model = interval_model(rows, "mdp")
    reference = oracle([sum((corners(*row) for row in choices), ()) for choices in rows])
    assert_matches(model, f"P{aim}{aim}=? [F<=4 s={GOAL}]", reference.until(True, [GOAL], AIMS[aim], steps=4)[0])
    assert_matches(model, f"R{aim}{aim}=? [C<=3]", reference.cumulative(3, AIMS[aim])[0])


TOGGLE = """dtmc module m s : [0..1];
[] s=0 -> [0.1,0.3]:(s'=1) + [0.5,0.95]:true;
[] s=1 -> [0.4,0.6]:(s'=0) + [0.4,0.6]:true;
endmodule"""


def test_long_run_shares_take_the_extreme_rates():
    model = parametric.parse(TOGGLE)
    assert parametric.check(model, "LRAmax=? [s=1]").value == pytest.approx(3 / 7)
    assert parametric.check(model, "LRAmin=? [s=1]").value == pytest.approx(1 / 7)


def test_bounds_are_tightened_to_what_a_distribution_reaches():
    model = parametric.parse(TOGGLE)
    assert parametric.check(model, "Pmin=? [X s=0]", exact=True).value == Fraction(7, 10)
    assert parametric.check(model, "P>=0.7 [X s=0]").value is True
    assert parametric.check(model, "P>0.7 [X s=0]").value is False


def test_a_qualitative_bound_sees_that_nature_can_drop_an_edge():
    model = parametric.parse(TOGGLE.replace("[0.1,0.3]", "[0,0.3]").replace("0.95", "1"))
    assert parametric.check(model, "P>0 [F s=1]").value is False
    assert parametric.check(model, "Pmax>=1 [F s=1]").value is True


def test_a_row_that_fits_no_distribution_names_its_line():
    with pytest.raises(parametric.Error, match="line 2"):
        parametric.check(parametric.parse(TOGGLE.replace("0.95", "0.6")), "Pmax=? [F s=1]")


def test_a_wide_row_needs_no_corners():
    width = 200
    branches = " + ".join(f"[0,2/{width}]:(s'={target})" for target in range(1, width + 1))
    model = parametric.parse(
        f"dtmc module m s : [0..{width}]; [] s=0 -> {branches}; endmodule rewards true : s; endrewards"
    )
    assert parametric.check(model, "Rmax=? [I=1]").value == pytest.approx(150.5)


@pytest.mark.parametrize("nature", AIMS)
@pytest.mark.parametrize("scheduler", AIMS)
def test_storm_agrees(stormpy, tmp_path, scheduler, nature):
    modes = stormpy.UncertaintyResolutionMode
    for seed in range(5):
        rows = interval_rows(seed, 2, zeros=False)
        model, path = interval_model(rows, "mdp"), tmp_path / "model.prism"
        path.write_text(interval_text(rows, "mdp"))
        program = stormpy.parse_prism_program(str(path))
        (query,) = stormpy.parse_properties(f"P{scheduler}=? [F s={GOAL}]", program)
        peer = stormpy.build_model[stormpy.Interval](program, [query])
        mode = modes.COOPERATIVE if scheduler == nature else modes.ROBUST
        expected = stormpy.model_checking(peer, query, uncertainty_resolution_mode=mode).get_value(
            peer.initial_states[0]
        )
        ours = parametric.check(model, f"P{scheduler}{nature}=? [F s={GOAL}]").value
        assert ours == pytest.approx(expected, abs=1e-4)
