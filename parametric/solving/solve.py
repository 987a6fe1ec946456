"""`solve`: a property as a function of the parameters."""

from typing import Literal

from parametric.checking.policy import Policy
from parametric.errors import Error
from parametric.language.properties import Property
from parametric.solving.piecewise_function import PiecewiseFunction
from parametric.solving.policies import with_open_policy
from parametric.solving.solution import Solution
from parametric.statespace.model import Model
from parametric.statespace.points import require_one_piece
from parametric.support.calls import public


@public
def solve(
    model: Model,
    property: str | Property,
    form: Literal["function", "circuit"] = "function",
    policy: Policy | Literal["parameters"] | None = None,
) -> Solution:
    """The value of a property as a function of the parameters. A bound, as in `P<=0.5 [...]`, is left aside.

    `form="circuit"` keeps the function as a list of operations, for those that are too large to expand.
    On an MDP the solution is piecewise, unless `policy` fixes the choices, or is "parameters" to make the
    probability of each choice a new parameter.
    """
    if not isinstance(model, Model):
        raise Error(f"solve needs a model from parametric.load or parametric.parse, not {model!r:.60}")
    if policy is not None:
        model = _chain(model, policy)
    piecewise = PiecewiseFunction(model, model.resolve(property), form)
    for space in piecewise.spaces:
        require_one_piece(space)
    return Solution(piecewise).prepare_form()


def _chain(model: Model, policy: object) -> Model:
    if not model.kind.has_choices:
        raise Error(f"a policy needs an MDP, and this model is a {model.kind.upper()}")
    if isinstance(policy, Policy):
        if policy.model is not model and policy.model.to_document() != model.to_document():
            raise Error("the policy belongs to another model")
        return policy.apply()
    if isinstance(policy, str) and policy == "parameters":
        return with_open_policy(model)
    raise Error(f'the policy must come from check(...).policy or from a piece, or be "parameters", not {policy!r:.60}')
