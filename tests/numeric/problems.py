"""Random problems, and their values by enumerating policies in exact arithmetic."""

import itertools
import random
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat

from parametric.algebra.numbers import to_fmpq, to_fraction
from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import FunctionTable
from parametric.reduction.problem import Absorption, Problem, Ratio, Steps, Time
from parametric.statespace.sparse import Rows
from parametric.support.arrays import starts_of


def table():
    functions = FunctionTable(["p"])
    return functions, RationalFunction(functions.ring.gen(0)), functions[1]


def make_problem(functions, states, final=None, **options):
    """`states` lists each state's choices as (reward, duration, [(weight, target), ...])."""

    def indices(values):
        return np.array(
            [functions.intern(v) if isinstance(v, RationalFunction) else functions.constant(v) for v in values],
            np.int32,
        )

    choices = [choice for state in states for choice in state]
    edges = [edge for choice in choices for edge in choice[2]]
    rows = Rows(
        starts_of(np.array([len(state) for state in states])),
        starts_of(np.array([len(choice[2]) for choice in choices])),
        np.array([target for _, target in edges], np.int32),
        indices(weight for weight, _ in edges),
    )
    duration = indices(choice[1] for choice in choices) if choices and choices[0][1] else None
    rewards = indices(choice[0] for choice in choices)
    return Problem(
        functions, rows, rewards, indices(final or [0] * len(states)), **with_horizon(duration=duration, **options)
    )


def random_problem(seed, size=6, choices=2, average=False):
    """Each choice has an edge to the state before, so every policy is absorbed in state 0, or recurs."""
    generator = random.Random(seed)
    functions, p, one = table()
    rewards = generator.choice([[0], [0, 1, 3], [0, -1, 2, Fraction(-1, 3)]])

    def choice(state):
        weights = generator.choice([[1], [p, one - p], [Fraction(1, 10), Fraction(9, 10)], [p * p, p - p * p, one - p]])
        targets = [(state - 1) % size] + [generator.randrange(size) for _ in weights[1:]]
        return generator.choice(rewards), average * generator.randint(1, 3), list(zip(weights, targets, strict=True))

    states = [[choice(state) for _ in range(generator.randint(1, choices))] for state in range(size)]
    if not average:
        states[:2] = [], []
    return make_problem(functions, states, [0, 1] + [0] * (size - 2), maximize=generator.random() < 0.5)


def policy_values(problem, point, policy):
    rows, size = problem.rows, problem.rows.num_states

    def value(index):
        return problem.functions[index].evaluate([to_fmpq(number) for number in point])

    matrix, right = fmpq_mat(size, size), fmpq_mat(size, 1)
    for state, choice in enumerate(policy):
        matrix[state, state] = 1
        right[state, 0] = value(problem.final[state] if choice < 0 else problem.reward[choice])
        for edge in range(*rows.edge_start[choice : choice + 2]) if choice >= 0 else ():
            matrix[state, int(rows.target[edge])] -= value(rows.weight[edge])
    if not isinstance(problem.horizon, Ratio):
        return [to_fraction(entry) for entry in matrix.solve(right).entries()]
    for state, choice in enumerate(policy):
        matrix[state, 0] = fmpq(value(problem.durations[choice]))
    return [to_fraction(matrix.solve(right)[0, 0])] * size


def optimal_values(problem, point):
    options = [range(*pair) or [-1] for pair in itertools.pairwise(problem.rows.choice_start.tolist())]
    values = [policy_values(problem, point, policy) for policy in itertools.product(*options)]
    return [(max if problem.maximize else min)(column) for column in zip(*values, strict=True)]


def with_horizon(steps=None, time=None, duration=None, **options):
    given = [kind(value) for kind, value in ((Steps, steps), (Time, time), (Ratio, duration)) if value is not None]
    return options | {"horizon": given[0] if given else Absorption()}
