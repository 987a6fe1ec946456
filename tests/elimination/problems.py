"""Seeded random problems, and their values by dense matrices and trying every policy."""

import itertools
import random
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat

from parametric.algebra.rational import RationalFunction
from parametric.algebra.table import FunctionTable
from parametric.elimination.chain_values import chain_values
from parametric.elimination.functions import Functions
from parametric.reduction.problem import Problem, Ratio, Steps
from parametric.statespace.sparse import Rows
from parametric.support.arrays import starts_of
from tests.numeric.problems import with_horizon

POINT = (Fraction(2, 7), Fraction(3, 5))
EXACT_POINT = (fmpq(2, 7), fmpq(3, 5))


def make_problem(table, states, final, **options):
    """`states` lists each state's choices, as (reward, [(target, weight), ...])."""

    def indices(values):
        return np.array([table.intern(table[0] + value) for value in values], np.int32)

    choices = [choice for state in states for choice in state]
    edges = [edge for _, choice in choices for edge in choice]
    rows = Rows(
        starts_of(np.array([len(state) for state in states])),
        starts_of(np.array([len(choice) for _, choice in choices], int)),
        np.array([target for target, _ in edges], np.int32),
        indices(weight for _, weight in edges),
    )
    if "duration" in options:
        options["duration"] = indices(options["duration"])
    return Problem(table, rows, indices(reward for reward, _ in choices), indices(final), **with_horizon(**options))


def symbols(table):
    return [RationalFunction.parameter(name, table.ring) for name in table.parameters]


def random_weights(rng, table, polynomial=False):
    p, q = rng.choice(symbols(table)), rng.choice(symbols(table))
    third = Fraction(1, 3)
    shapes = [[1], [p, 1 - p], [third, 2 * third], [p * q, p * (1 - q), 1 - p], [q / 5, (1 - q) / 2, (5 + 3 * q) / 10]]
    return rng.choice(shapes if polynomial else [*shapes, [p / (p + q), q / (p + q)]])


def random_problem(seed, size=7, most_choices=1, kind="total", table=None):
    """In a total problem, each state's last choice leads onward, and every step is bad for the optimiser."""
    rng = random.Random(seed)
    table = table or FunctionTable(["p", "q"])
    maximize, states = rng.random() < 0.5, []
    for state in range(size):
        choices = []
        for _ in range(rng.randint(1, most_choices)):
            reward = rng.choice([1, 2, Fraction(1, 2), *symbols(table)]) * (-1 if maximize else 1)
            weights = random_weights(rng, table, kind == "acyclic")
            lowest, end = (state + 1 if kind == "acyclic" else 0), (size if kind == "ratio" else size + 2)
            choices.append((reward, [(rng.randrange(lowest, end), weight) for weight in weights]))
        choices[-1][1][0] = ((state + 1) % size if kind == "ratio" else state + 1, choices[-1][1][0][1])
        states.append(choices)
    if kind == "ratio":
        durations = [rng.choice([1, 3, 1 + symbols(table)[0]]) for state in states for _ in state]
        return make_problem(table, states, [0] * size, maximize=maximize, duration=durations)
    final = [rng.choice([0, 1, symbols(table)[-1]]) for _ in range(size + 2)]
    return make_problem(table, [*states, [], []], final, maximize=maximize, steps=4 if kind == "steps" else None)


def brute_force(problem, point=EXACT_POINT):
    def value(index):
        return problem.functions[index].evaluate(point)

    rows, size = problem.rows, problem.rows.num_states
    final = [value(index) for index in problem.final]
    if problem.inner:
        inner = brute_force(problem.inner.problem, point)
        final = [inner[link] if link >= 0 else own for link, own in zip(problem.inner.state, final, strict=True)]
    outcomes = []
    for policy in itertools.product(*(range(*pair) or [None] for pair in itertools.pairwise(rows.choice_start))):
        matrix = fmpq_mat(size, size)
        for state, choice in enumerate(policy):
            for edge in range(*rows.edge_start[choice : choice + 2]) if choice is not None else ():
                matrix[state, int(rows.target[edge])] += value(rows.weight[edge])
        rewards = [final[s] if choice is None else value(problem.reward[choice]) for s, choice in enumerate(policy)]
        outcomes.append((policy, matrix, fmpq_mat(size, 1, rewards)))

    def best(vectors):
        return [(max if problem.maximize else min)(column) for column in zip(*vectors, strict=True)]

    identity = fmpq_mat(size, size, [int(i == j) for i in range(size) for j in range(size)])
    if isinstance(problem.horizon, Steps):
        for _ in range(problem.steps):
            final = best([(rewards + matrix * fmpq_mat(size, 1, final)).entries() for _, matrix, rewards in outcomes])
        return final
    if not isinstance(problem.horizon, Ratio):
        return best([(identity - m).solve(rewards).entries() for _, m, rewards in outcomes if (identity - m).det()])
    ratios = []
    for policy, matrix, rewards in outcomes:  # A policy with one recurrent class is optimal: g*d + (I - P)h = r.
        system = identity - matrix
        for state, choice in enumerate(policy):
            system[state, 0] = value(problem.durations[choice])
        if system.det():
            ratios.append([system.solve(rewards)[0, 0]] * size)
    return best(ratios)


def solution_function(problem, state):
    """What the product finds for one state of a problem without choices."""
    return chain_values(problem, [state], Functions(problem.functions))[0]
