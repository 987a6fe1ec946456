"""Which parameter values are safe: proven verdicts on boxes, coverage maps and optima."""

from typing import TYPE_CHECKING

from parametric.support.lazy import lazy_names

# No module may share its name with a public function: importing it would hide the function.
_MODULES = {
    "Audit": "auditing",
    "Box": "boxes",
    "Finding": "search.finding",
    "Monotonicity": "search.monotone",
    "Optimum": "search.optimization",
    "Partition": "partitioning",
    "Pieces": "policies",
    "Stop": "results",
    "Verdict": "analysis",
    "Verification": "verification",
    "audit": "auditing",
    "find": "search.finding",
    "monotonicity": "search.monotone",
    "optimize": "search.optimization",
    "partition": "partitioning",
    "pieces": "policies",
    "verify": "verification",
}

if TYPE_CHECKING:
    from regions.analysis import Verdict as Verdict
    from regions.auditing import Audit as Audit
    from regions.auditing import audit as audit
    from regions.boxes import Box as Box
    from regions.partitioning import Partition as Partition
    from regions.partitioning import partition as partition
    from regions.policies import Pieces as Pieces
    from regions.policies import pieces as pieces
    from regions.results import Stop as Stop
    from regions.search.finding import Finding as Finding
    from regions.search.finding import find as find
    from regions.search.monotone import Monotonicity as Monotonicity
    from regions.search.monotone import monotonicity as monotonicity
    from regions.search.optimization import Optimum as Optimum
    from regions.search.optimization import optimize as optimize
    from regions.verification import Verification as Verification
    from regions.verification import verify as verify
else:
    __getattr__ = lazy_names(__name__, _MODULES)
    __all__ = sorted(_MODULES)

    def __dir__() -> list[str]:
        return __all__
