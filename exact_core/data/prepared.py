"""A data set, split and ready for a search."""

from dataclasses import dataclass

from exact_core.data.examples import Examples, Pack
from exact_core.data.preprocessing import Preprocessing


@dataclass(frozen=True)
class PreparedData:
    """`test` is unseen: it never goes to a worker and influences nothing."""

    pack: Pack
    test: Examples
    labels: tuple[str, ...]
    preprocessing: Preprocessing
