"""Building one of our models from the tensors of a PyTorch network for ImageNet's images."""

import math
from array import array
from collections.abc import Mapping
from itertools import count

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from exact_core.data.examples import ChannelScale
from exact_core.data.notes import first_few
from exact_core.data.preprocessing import Preprocessing
from exact_core.formats.model import Model
from exact_core.genome.genes import Activation, Edge, Node, NormKind, Operation
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import LAYERS
from exact_core.genome.weights import VARIANCE_EPSILON, Weights

Tensors = Mapping[str, NDArray[np.float32]]

_SIDE = 224
_IMAGENET_SCALES = (0.485, 0.229), (0.456, 0.224), (0.406, 0.225)
_NORM_ROWS = "weight", "bias", "running_mean", "running_var"


class Builder:
    """Nodes and edges are numbered as they come."""

    def __init__(self, tensors: Tensors, *, freezes_norms: bool) -> None:
        self._freezes_norms = freezes_norms
        self._tensors, self._edge_ids = dict(tensors), count()
        self.nodes = [Node(0, "input", 0.0, _SIDE, _SIDE, len(_IMAGENET_SCALES))]
        self.edges: list[Edge] = []
        self.weights = Weights()

    def convolution(
        self, source: Node, name: str, norm: str, activation: Activation, stride: int = 1
    ) -> Node:
        filters = self._take(f"{name}.weight")
        is_depthwise = filters.shape[1] == 1 < source.maps == len(filters)
        if filters.shape[1:] != (1 if is_depthwise else source.maps, *filters.shape[-1:] * 2):
            raise ValueError(f"{name} has the shape {filters.shape}")
        operation: Operation = "depthwise" if is_depthwise else "convolution"
        edge = self._join(source, operation, filters.shape[-1], stride)
        node = self._add(edge, len(filters), "batch", activation)
        rows = np.stack([self._take(f"{norm}.{row}") for row in _NORM_ROWS])
        if rows.shape[1:] != (len(filters),) or rows[-1].min() < 0 or not filters.any():
            raise ValueError(f"{norm} does not fit {name}")
        filters, rows = _at_muons_length(filters, rows)
        self.weights.filters[edge.id] = array("f", filters.tobytes())
        self.weights.norms[node.id] = tuple(rows.ravel().tolist())
        return node

    def plain(
        self,
        operation: Operation,
        sources: list[Node],
        activation: Activation,
        side: int = 1,
        stride: int = 1,
    ) -> Node:
        edges = [self._join(source, operation, side, stride) for source in sources]
        return self._add(edges[0], sources[0].maps, "none", activation)

    def finish(self, features: Node, name: str) -> Model:
        filters, biases = (self._take(f"{name}.{part}") for part in ("weight", "bias"))
        edge = self._join(features, "convolution")
        self.weights.filters[edge.id] = array("f", filters.tobytes())
        self.weights.norms[edge.target] = tuple(biases.tolist())
        nodes = [replace(node, depth=node.id / edge.target) for node in self.nodes]
        genome = Genome.of(
            [*nodes, Node(edge.target, "output", 1.0, 1, 1, len(biases))], self.edges
        )
        genome.check()
        if filters.shape != (len(biases), features.maps):
            raise ValueError(f"{name} has the shape {filters.shape}")
        if unused := [it for it in self._tensors if not it.endswith(".num_batches_tracked")]:
            raise ValueError(f"it also has {first_few(unused)}")
        return Model(
            genome=genome,
            labels=tuple(f"pretrained class {number}" for number in range(genome.classes)),
            preprocessing=Preprocessing(),
            scales=tuple(ChannelScale(*scale) for scale in _IMAGENET_SCALES),
            hyperparameters=LAYERS,
            weights=self.weights,
        )

    def has(self, name: str) -> bool:
        return f"{name}.weight" in self._tensors

    def _take(self, name: str) -> NDArray[np.float32]:
        if not np.isfinite(values := self._tensors.pop(name).astype(np.float32)).all():
            raise ValueError(f"{name} is not finite")
        return values

    def _join(self, source: Node, operation: Operation, side: int = 1, stride: int = 1) -> Edge:
        """Adds an edge to the node that comes next."""
        window = operation, side, stride, side // 2
        edge = Edge(next(self._edge_ids), source.id, len(self.nodes), True, False, *window)
        self.edges.append(edge)
        return edge

    def _add(self, edge: Edge, maps: int, norm: NormKind, activation: Activation) -> Node:
        size = edge.output_size(self.nodes[edge.source])
        is_frozen = self._freezes_norms and norm == "batch"
        self.nodes.append(Node(edge.target, "hidden", 0, *size, maps, norm, activation, is_frozen))
        return self.nodes[-1]


def _at_muons_length(
    filters: NDArray[np.float32], norm: NDArray[np.float32]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Training rescales filters to this length, so the batch norm is made to expect it at once."""
    squares = np.square(filters, dtype=np.float64).ravel()
    factor = math.sqrt(len(filters) / math.fsum(squares.tolist()))
    scale, shift, mean, variance = norm.astype(np.float64)
    scaled = factor * factor * variance
    scale *= np.sqrt((scaled + VARIANCE_EPSILON) / (variance + VARIANCE_EPSILON)) / factor
    rows = np.stack([scale, shift, factor * mean, scaled])
    return (filters.astype(np.float64) * factor).astype(np.float32), rows.astype(np.float32)
