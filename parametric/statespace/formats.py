"""What the name of a model file says: its format, and the files that belong to it."""

import os
from itertools import count, takewhile
from pathlib import Path

from parametric.errors import Error, UnsupportedError
from parametric.support.files import FilePath, is_packed

_COMPANIONS = (".sta", ".lab", ".srew", ".trew")
_FOREIGN = {
    ".dft": "Galileo fault trees",
    ".pnml": "PNML Petri nets",
    ".pnpro": "GreatSPN Petri nets (PNPRO)",
    ".modest": "Modest models",
    ".pepa": "PEPA models",
    ".pomdp": "POMDPs in Cassandra's format",
    ".xta": "UPPAAL models",
    ".xml": "XML models, such as those of UPPAAL or SBML,",
    ".sbml": "SBML models",
    ".bif": "Bayesian networks (BIF)",
    ".imca": "IMCA Markov automata",
    ".drdd": "Storm's decision diagrams (DRDD)",
    ".pgcl": "pGCL programs",
    ".rddl": "RDDL planning problems",
    ".ppddl": "PPDDL planning problems",
    ".pddl": "PDDL planning problems",
    ".pml": "Promela models",
    ".smv": "SMV models",
}


def suffix_of(path: FilePath) -> str:
    """In lower case, and without `.gz`."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def require_known(path: FilePath) -> None:
    """Refuse by name what would otherwise fail as a PRISM program."""
    suffix = suffix_of(path)
    if suffix in _FOREIGN:
        advice = "convert it to PRISM, JANI, DRN or UMB"
        raise UnsupportedError(f"cannot read {path}: {_FOREIGN[suffix]} are not supported; {advice}")
    if suffix in _COMPANIONS:
        raise Error(f"{path} is only a part of a model; load the .tra file beside it")


def companion(transitions: FilePath, ending: str) -> Path | None:
    """The file beside NAME.tra that is called NAME + `ending`, gzipped or not."""
    path = Path(transitions)
    stem = Path(path.stem).stem if is_packed(path) else path.stem
    names = [stem + spelling + packing for spelling in (ending, ending.upper()) for packing in ("", ".gz")]
    found = (path.with_name(name) for name in sorted(names, key=lambda name: is_packed(name) != is_packed(path)))
    return next(filter(os.path.exists, found), None)


def reward_files(transitions: FilePath) -> list[tuple[Path | None, Path | None]]:
    """The .srew and .trew of each reward structure. PRISM numbers them if there are several."""

    def pair(tag: str) -> tuple[Path | None, Path | None]:
        if tag and companion(transitions, f"{tag}.tra"):
            return None, None  # These belong to another model.
        return companion(transitions, f"{tag}.srew"), companion(transitions, f"{tag}.trew")

    return [*filter(any, [pair("")]), *takewhile(any, map(pair, map(str, count(1))))]


def files_of(model: FilePath) -> list[FilePath]:
    """All that loading this model reads."""
    if suffix_of(model) != ".tra":
        return [model]
    rewards = [path for pair in reward_files(model) for path in pair]
    return [model, *filter(None, [companion(model, ".sta"), companion(model, ".lab"), *rewards])]
