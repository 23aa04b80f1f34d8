"""The features from which a network's last layer computes its answers."""

from dataclasses import replace

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from exact_core.data.dataset import Pixels
from exact_core.errors import GenomeError
from exact_core.formats.model import Model
from exact_core.genome.genes import Edge, Node
from exact_core.genome.graph import Genome
from exact_core.genome.objective import Objective
from exact_core.genome.weights import Weights
from exact_core.training.prediction import Predictor

# A regression on this scale answers with its logits as they are.
_UNSCALED = 0.0, 8.0


def embeddings(model: Model, pixels: Pixels) -> NDArray[np.float32]:
    """Returns [image][feature]. An ensemble has its members' features side by side."""
    genome = model.genome
    if not genome.has_layers:
        raise GenomeError("only a network of layers has embeddings")
    last = (edge for edge in genome.live_edges if genome.node[edge.target].kind == "output")
    return np.hstack([Predictor(_cut_at(model, edge)).probabilities(pixels) for edge in last])


def _cut_at(model: Model, last: Edge) -> Model:
    """Returns a model whose outputs are the means of the maps that this edge reads."""
    genome, weights = model.genome, model.weights
    maps = genome.node[last.source].maps
    output: Node = structs.replace(genome.node[last.target], maps=maps)
    nodes = [node for node in genome.nodes if node.id != output.id]
    edges = [edge for edge in genome.edges if edge.target != output.id]
    mean = Edge(last.id, last.source, output.id, operation="global_mean")
    return replace(
        model,
        genome=Genome.of([*nodes, output], [*edges, mean]),
        weights=Weights(weights.filters, weights.norms | {output.id: (0.0,) * maps}),
        objective=Objective("regression", (_UNSCALED,) * maps),
        class_weights=(),
    )
