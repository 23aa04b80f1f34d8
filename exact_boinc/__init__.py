"""The library under every front end.

The names here, `optimizer` and `torch` are its public interface (docs/python.md). Its folders, and
every other package, are internal.
"""

import importlib
from typing import TYPE_CHECKING

from exact_core.errors import ExactError

if TYPE_CHECKING:
    from exact_boinc._model import Model, load_model
    from exact_boinc._search import search
    from exact_boinc._study import Study, list_studies, open_study
    from exact_boinc._table_model import TableModel

__all__ = [
    "ExactError",
    "Model",
    "Study",
    "TableModel",
    "list_studies",
    "load_model",
    "open_study",
    "search",
]

# Loaded on first use, so that nobody waits for libraries that only another name needs.
_MODULES = {
    **dict.fromkeys(["Model", "load_model"], "_model"),
    **dict.fromkeys(["Study", "list_studies", "open_study"], "_study"),
    "TableModel": "_table_model",
    "search": "_search",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
