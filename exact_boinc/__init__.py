"""The public Python interface, described in docs/python.md. Every other package is internal."""

import importlib
from typing import TYPE_CHECKING

from exact_core.errors import ExactError

if TYPE_CHECKING:
    from exact_boinc._model import Model, load_model
    from exact_boinc._search import search

__all__ = ["ExactError", "Model", "load_model", "search"]

# Loaded on first use, so that nobody waits for libraries that only another name needs.
_MODULES = {"Model": "_model", "load_model": "_model", "search": "_search"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
