"""What training learns about a genome."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple


class Norm(NamedTuple):
    """A hidden node's batch norm: its learned scale and shift, and its running statistics."""

    scale: float = 1.0
    shift: float = 0.0
    mean: float = 0.0
    variance: float = 1.0


@dataclass(frozen=True)
class Weights:
    """Row-major single-precision filters by edge id, and batch norms by node id."""

    filters: dict[int, array[float]] = field(default_factory=dict)
    norms: dict[int, Norm] = field(default_factory=dict)
