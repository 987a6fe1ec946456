import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, strategies

from parametric.algebra.numbers import to_fmpq, to_fraction
from parametric.numeric.hulls import Hulls, Points
from parametric.numeric.solver import Solver
from parametric.support.methods import choosing
from tests.numeric.problems import make_problem, optimal_values, policy_values, random_problem, table

SEEDS = strategies.integers(0, 10**6)
POINTS = [(Fraction(3, 10),), (Fraction(9, 10),), (Fraction(1, 2),)]


def every_state(problem):
    return np.arange(problem.rows.num_states, dtype=np.int32)


def iterating_solver(problem):
    """A solver that may not eliminate, as on a dense component."""
    with choosing(forbid=["planned elimination"]):
        return Solver(problem)


def assert_tight(lower, upper, values, precision=1e-6):
    scale = max(map(abs, values))
    for low, high, value in zip(lower.tolist(), upper.tolist(), values, strict=True):
        assert low <= value <= high
        assert high - low <= precision * scale + 1e-13


@pytest.mark.parametrize("make_solver", [Solver, iterating_solver])
@pytest.mark.parametrize("average", [False, True])
@given(seed=SEEDS, choices=strategies.sampled_from([1, 2]), count=strategies.sampled_from([1, 3]))
def test_bounds_enclose_the_optimum(make_solver, average, seed, choices, count):
    problem = random_problem(seed, choices=choices, average=average)
    lower, upper = make_solver(problem).interval(Points(POINTS[:count]), every_state(problem), 1e-6)
    for case, point in enumerate(POINTS[:count]):
        assert_tight(lower[:, case], upper[:, case], optimal_values(problem, point))


@pytest.mark.parametrize("average", [False, True])
@given(seed=SEEDS)
def test_policy_attains_the_bounds(average, seed):
    problem, policies = random_problem(seed, choices=3, average=average), []
    lower, upper = Solver(problem).interval(Points(POINTS[:1]), every_state(problem), 1e-6, policies)
    assert_tight(lower[:, 0], upper[:, 0], policy_values(problem, POINTS[0], policies[0].tolist()))


class Segments:
    """Boxes of one parameter, for rows that are affine in it."""

    def __init__(self, ends):
        self.ends = [Points([(pair[side],) for pair in ends]) for side in range(2)]

    def __len__(self):
        return len(self.ends[0])

    def hulls(self, patterns):
        corners = [end.hulls(patterns) for end in self.ends]
        spans = [slice(*patterns.start[index : index + 2]) for index in range(len(patterns.start) - 1)]
        lower = np.concatenate([corner.lower[span] for span in spans for corner in corners])
        upper = np.concatenate([corner.upper[span] for span in spans for corner in corners])
        return Hulls(np.full(len(spans), 2, np.int32), lower, upper)


@pytest.mark.parametrize("make_solver", [Solver, iterating_solver])
@given(seed=SEEDS, maximize=strategies.booleans())
def test_game_bounds_equal_value_iteration_on_the_corners(make_solver, seed, maximize):
    generator, size = random.Random(seed), 8
    functions, p, one = table()
    moves = [[(generator.randrange(size), generator.randint(0, 2)) for _ in range(2)] for _ in range(size)]
    states = [
        [(reward, 0, [(p, state - 1), (one - p, other)]) for other, reward in moves[state]] if state else []
        for state in range(size)
    ]
    solver = make_solver(make_problem(functions, states, maximize=maximize))
    boxes = Segments([(Fraction(1, 2), Fraction(3, 4))] * 2)
    for nature in (min, max):
        values = [0.0] * size
        for _ in range(3000):
            for state in range(1, size):
                values[state] = (max if maximize else min)(
                    reward + nature(end * values[state - 1] + (1 - end) * values[other] for end in (0.5, 0.75))
                    for other, reward in moves[state]
                )
        bounds = solver.bound(boxes, np.arange(size, dtype=np.int32), upper=nature is max, precision=1e-7)
        assert bounds[:, 1] == pytest.approx(values, rel=1e-5, abs=1e-9)


def test_a_stiff_chain_is_bounded_in_floats():
    functions, p, one = table()
    depth, half = 300, Fraction(1, 2)
    states = [[] for _ in range(2 * depth + 1)]
    for state in range(1, 2 * depth):
        outwards = state - 1 if state < depth else state + 1
        states[state] = [(0, 0, [(half, outwards), (half, depth)])]
    states[depth] = [(0, 0, [(p, depth - 1), (one - p, depth + 1)])]
    problem = make_problem(functions, states, [1] + [0] * 2 * depth, probability=True)
    lower, upper = Solver(problem).interval(Points(POINTS[:1]), np.array([depth], np.int32), 1e-6)
    assert_tight(lower[:, 0], upper[:, 0], [Fraction(3, 10)], 1e-9)


def test_a_value_below_the_smallest_float_keeps_a_positive_upper_bound():
    functions, p, one = table()
    states = [[], []] + [[(0, 0, [(p, state - 1), (one - p, 0)])] for state in range(2, 1000)]
    problem = make_problem(functions, states, [0, 1] + [0] * 998, probability=True)
    lower, upper = Solver(problem).interval(Points(POINTS[:1]), np.array([999], np.int32), 1e-6)
    assert lower[0, 0] == 0 < upper[0, 0] < 1e-200


def test_a_minimiser_leaves_a_costly_loop():
    functions, p, one = table()
    states = [[], [(Fraction(1, 10**9), 0, [(1, 2)]), (5, 0, [(p, 0), (one - p, 2)])], [(0, 0, [(1, 1)])]]
    problem = make_problem(functions, states)
    lower, upper = Solver(problem).interval(Points(POINTS[:1]), every_state(problem), 1e-6)
    assert_tight(lower[:, 0], upper[:, 0], [0, Fraction(50, 3), Fraction(50, 3)])


def test_steps_start_from_the_final_values():
    functions, p, one = table()
    problem = make_problem(functions, [[], [(0, 0, [(p, 0), (one - p, 1)])]], [1, 0], steps=7)
    lower, upper = Solver(problem).interval(Points(POINTS[:1]), every_state(problem), 1e-6)
    assert_tight(lower[:, 0], upper[:, 0], [1, 1 - Fraction(7, 10) ** 7], 1e-13)


def test_enclosures_stay_tight_where_expanded_terms_cancel():
    _, p, one = table()
    function = (one - p) * (one - p) * (one - p) * (one - p) / (one + p * p)
    points = [(Fraction(step, 1000),) for step in range(0, 1001, 4)]
    for low, high, (point,) in zip(*Points(points).enclose(function), points, strict=True):
        value = to_fraction(function.evaluate([to_fmpq(point)]))
        assert float(low) <= value <= float(high) and high - low <= 1e-12 * value


EXTREME_REWARDS = [
    [0],
    [0, Fraction(1, 10**300), Fraction(1, 10**150)],
    [1, 10**150, 10**290],
    [-1, 1, -(10**15), 10**15],
]


@pytest.mark.parametrize("make_solver", [Solver, iterating_solver])
@given(seed=SEEDS, rewards=strategies.sampled_from(EXTREME_REWARDS), average=strategies.booleans())
def test_bounds_hold_at_extreme_scales(make_solver, seed, rewards, average):
    generator, size = random.Random(seed), 5
    functions, p, one = table()

    def choice(state):
        rare = Fraction(1, 10 ** generator.choice([1, 8, 15, 40, 200]))
        weights = generator.choice([[rare, 1 - rare], [1 - rare, rare], [p * rare, one - p, p * (1 - rare)]])
        targets = [(state - 1) % size] + [generator.randrange(size) for _ in weights[1:]]
        duration = average * generator.choice([1, Fraction(1, 10**9)])
        return generator.choice(rewards), duration, list(zip(weights, targets, strict=True))

    states = [[choice(state) for _ in range(generator.randint(1, 2))] for state in range(size)]
    if not average:
        states[:2] = [], []
    problem = make_problem(functions, states, [0, 1, 0, 0, 0], maximize=generator.random() < 0.5)
    point = (generator.choice([Fraction(1, 10**20), 1 - Fraction(1, 10**12), Fraction(1, 3)]),)
    lower, upper = make_solver(problem).interval(Points([point]), every_state(problem), 1e-6)
    for low, value, high in zip(
        lower[:, 0].tolist(), optimal_values(problem, point), upper[:, 0].tolist(), strict=True
    ):
        assert low <= value <= high
