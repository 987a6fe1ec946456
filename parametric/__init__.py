"""Parametric Markov models: load one, then solve it as a rational function or check it at a point."""

from typing import TYPE_CHECKING

from parametric.counterexample import counterexample as counterexample
from parametric.errors import Error as Error
from parametric.errors import LimitError as LimitError
from parametric.errors import UnsupportedError as UnsupportedError
from parametric.support.lazy import lazy_names
from parametric.support.settings import limits as limits

_MODULES = {
    "AbstractResult": "abstraction.abstraction",
    "Abstraction": "abstraction.abstraction",
    "Builder": "statespace.explicit.builder",
    "Counterexample": "counterexample.result",
    "Model": "statespace.model",
    "Policy": "checking.policy",
    "PropertyHolds": "counterexample.reachability_bound",
    "RationalFunction": "algebra.rational",
    "Result": "checking.result",
    "Solution": "solving.solution",
    "abstract": "abstraction.abstraction",
    "bisimulation": "reduction.bisimulation.quotient",
    "check": "checking.check",
    "from_matrix": "statespace.explicit.matrices",
    "load": "statespace.loading",
    "parse": "statespace.loading",
    "solve": "solving.solve",
}

if TYPE_CHECKING:
    from parametric.abstraction.abstraction import Abstraction as Abstraction
    from parametric.abstraction.abstraction import AbstractResult as AbstractResult
    from parametric.abstraction.abstraction import abstract as abstract
    from parametric.algebra.rational import RationalFunction as RationalFunction
    from parametric.checking.check import check as check
    from parametric.checking.policy import Policy as Policy
    from parametric.checking.result import Result as Result
    from parametric.counterexample.reachability_bound import PropertyHolds as PropertyHolds
    from parametric.counterexample.result import Counterexample as Counterexample
    from parametric.reduction.bisimulation.quotient import bisimulation as bisimulation
    from parametric.solving.solution import Solution as Solution
    from parametric.solving.solve import solve as solve
    from parametric.statespace.explicit.builder import Builder as Builder
    from parametric.statespace.explicit.matrices import from_matrix as from_matrix
    from parametric.statespace.loading import load as load
    from parametric.statespace.loading import parse as parse
    from parametric.statespace.model import Model as Model
else:
    __getattr__ = lazy_names(__name__, {**_MODULES, "load_ipython_extension": "commands.magic"})
    __all__ = sorted([*_MODULES, "Error", "LimitError", "UnsupportedError", "counterexample", "limits"])

    def __dir__() -> list[str]:
        return __all__
