"""The chain that a policy leaves of a problem, and the functions that say where the policy is optimal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from parametric.algebra.rational import RationalFunction
from parametric.elimination.chain_values import chain_values
from parametric.elimination.exact import PolicyValues, advantages, evaluate_policy
from parametric.elimination.functions import Functions
from parametric.graph.graph import keep_choices
from parametric.reduction.problem import Inner, Problem, Ratio
from parametric.support.arrays import Ints, mask_of


def under_policy(problem: Problem, policy: Sequence[Ints]) -> Problem:
    """The problem with only the chosen choices. `policy` is as `solve_exactly` gives it."""
    chosen, inner = mask_of(policy[0][policy[0] >= 0], problem.rows.num_choices), problem.inner
    return replace(
        problem,
        rows=keep_choices(problem.rows, chosen),
        reward=problem.reward[chosen],
        horizon=Ratio(problem.durations[chosen]) if isinstance(problem.horizon, Ratio) else problem.horizon,
        inner=None if inner is None else Inner(under_policy(inner.problem, policy[1:]), inner.state),
    )


def optimality_conditions(
    problem: Problem, policy: Sequence[Ints], functions: Functions
) -> Iterator[tuple[RationalFunction, str]]:
    """Relations to zero under which the policy is optimal: no value has a pole, and no single change does better.

    The problem must have no step bound, and the policy must be one that `solve_exactly` found.
    """
    if problem.inner is not None:
        yield from optimality_conditions(problem.inner.problem, policy[1:], functions)
    if (np.diff(problem.rows.choice_start) <= 1).all():
        return
    if isinstance(problem.horizon, Ratio):
        found = evaluate_policy(problem, policy[0], functions, {})
        yield from ((RationalFunction(gain.denominator), "!=") for gain in found.values)
    else:  # This also solves the inner problems.
        values = chain_values(under_policy(problem, policy), range(problem.rows.num_states), functions)
        found = PolicyValues(values, values)
    yield from ((RationalFunction(bias.denominator), "!=") for bias in found.biases)
    for _, _, advantage in advantages(problem, policy[0], functions, found):
        yield -advantage if problem.maximize else advantage, ">="
