"""Modules that load on first use: those of public names, so that `import parametric` stays instant, and of figures."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar

Shown = TypeVar("Shown")


def lazy_names(package: str, modules: Mapping[str, str]) -> Callable[[str], object]:
    """A module-level `__getattr__` that finds each name in the listed submodule."""

    def find(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find


def show(function: str, *arguments: Any, **options: Any) -> Shown:  # type: ignore[type-var]
    """Call the function with this dotted name."""
    module, _, name = function.rpartition(".")
    shown: Shown = getattr(import_module(module), name)(*arguments, **options)
    return shown
