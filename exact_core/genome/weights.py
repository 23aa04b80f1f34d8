"""What training learns about a genome."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from typing import Final

from exact_core.genome.genes import NormKind

Norm = tuple[float, ...]
"""A node's rows end to end, each with one value for each map.

Batch norm has four: the learned scales and shifts, then the running means and variances. A bias
has one.
"""

VARIANCE_EPSILON = 1e-5  # As in kernel/c/layers/norm.h.

_FRESH_ROWS: dict[NormKind, Norm] = {"batch": (1.0, 0.0, 0.0, 1.0), "bias": (0.0,), "none": ()}


class Weights:
    """Single-precision filters by edge id, as [target map][source map][y][x]; norms by node id.

    It is no dataclass, so that msgspec leaves it to the hooks of whoever stores it.
    """

    def __init__(
        self, filters: dict[int, array[float]] | None = None, norms: dict[int, Norm] | None = None
    ) -> None:
        self.filters: Final = {} if filters is None else filters
        self.norms: Final = {} if norms is None else norms

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Weights) and vars(self) == vars(other)

    def with_filters(self, more: Mapping[int, array[float]]) -> Weights:
        """Adds the filters that it lacks."""
        return Weights({**more, **self.filters}, self.norms)


def fresh_norm(kind: NormKind, maps: int) -> Norm:
    """Returns a norm that changes nothing."""
    return tuple(value for value in _FRESH_ROWS[kind] for _ in range(maps))
