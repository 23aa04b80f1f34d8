"""What training learns about a genome."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from exact_core.genome.graph import Edge, Genome
from exact_core.kernel.rng import Stream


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

    def completed(self, genome: Genome, seed: int) -> Weights:
        """Weights for exactly the live parts; a missing filter is drawn by He's rule."""
        fan_in: Counter[int] = Counter()
        for edge in genome.edges:
            fan_in[edge.target] += genome.filter_size(edge)

        def drawn(edge: Edge) -> array[float]:
            if edge.pools:
                return array("f", [1])
            deviation = math.sqrt(2 / fan_in[edge.target])
            return Stream(seed, "filter", edge.id).normals(genome.filter_size(edge), deviation)

        filters = {edge.id: self.filters.get(edge.id) or drawn(edge) for edge in genome.live_edges}
        norms = {node.id: self.norms.get(node.id, Norm()) for node in genome.live_hidden}
        return Weights(filters, norms)
