"""Long-run ratios of chains as the reward of one return to a state, divided by its duration.

Neither total needs a subtraction, so a ratio far below the largest reward, such as a rare outage, stays accurate.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from parametric.algebra.bounds import Bounds
from parametric.algebra.numbers import ROUNDOFF
from parametric.algebra.table import ZERO
from parametric.elimination.chain import cut_open, first_choices, induced_chain
from parametric.graph.components import strong_components
from parametric.numeric.hulls import Points
from parametric.numeric.solver import Solver
from parametric.reduction.problem import Problem
from parametric.support.arrays import Floats, Ints, owners

_SETTLING_STEPS = 200  # Any state gives the right ratio, so a rough idea of the visits will do.


def enclose_ratios(problem: Problem, point: Sequence[Fraction], precision: float) -> Bounds:
    """Bounds for each state of a chain with durations."""
    batch, size = Points([point]), problem.rows.num_states
    component = strong_components(problem.rows).component
    by_visits = np.argsort(_visits(problem, batch))
    # Returns to a state that is often visited are short, and so are quick to compute.
    references = np.zeros(component.max() + 1, np.int32)
    references[component[by_visits]] = by_visits
    rows = replace(
        problem.rows,
        choice_start=np.append(problem.rows.choice_start, np.int32(size)),
        target=cut_open(induced_chain(problem, first_choices(problem)), references).target,
    )

    def total(reward: Ints) -> Floats:
        returning = Problem(problem.functions, rows, reward, np.full(size + 1, ZERO, np.int32))
        return np.stack(Solver(returning, one_point=True).interval(batch, references, precision / 4))[:, :, 0]

    rewards, durations = total(problem.reward), total(problem.durations)
    with np.errstate(all="ignore"):
        ratios = (rewards[:, None] / durations).reshape(4, -1)
        error = 4 * ROUNDOFF * np.abs(ratios) + np.finfo(float).tiny
        is_known = (durations[0] > 0) & np.isfinite(ratios).all(axis=0)
        lower = np.where(is_known, (ratios - error).min(axis=0), -np.inf)
        upper = np.where(is_known, (ratios + error).max(axis=0), np.inf)
    return Bounds(lower, upper).take(component)


def _visits(problem: Problem, batch: Points) -> Floats:
    """A rough estimate of the share of steps in each state."""
    rows = problem.rows
    weights = batch.enclose_all(problem.functions, rows.weight).upper[:, 0]
    source, mass = owners(rows.edge_start), np.ones(rows.num_states)
    for _ in range(_SETTLING_STEPS):
        mass = (mass + np.bincount(rows.target, mass[source] * weights, rows.num_states)) / 2
    return mass
