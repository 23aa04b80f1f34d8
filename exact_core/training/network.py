"""From a genome and its weights to the kernel's network, and back."""

from __future__ import annotations

import math
from array import array
from collections import Counter

from exact_core.data.examples import ChannelScale
from exact_core.errors import GenomeError
from exact_core.genome.graph import Edge, Genome
from exact_core.genome.recipe import Hyperparameters
from exact_core.genome.weights import Norm, Weights
from exact_core.kernel.cnn import Network
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_TRAINING_BYTES
from exact_core.training.cost import memory_bytes

_FASTEST_BATCH = 64
_EVALUATION_BYTES = 256 << 20


def check_memory(genome: Genome, batch_size: int) -> None:
    if (needed := memory_bytes(genome, batch_size)) > MAX_TRAINING_BYTES:
        raise GenomeError(
            f"at batch size {batch_size} this network needs {needed >> 20:,} MiB; "
            f"the limit is {MAX_TRAINING_BYTES >> 20:,} MiB"
        )


def complete_weights(weights: Weights, genome: Genome, seed: int) -> Weights:
    """Weights for exactly the live parts; a missing filter is drawn by He's rule."""
    fan_in: Counter[int] = Counter()
    for edge in genome.edges:
        fan_in[edge.target] += genome.filter_size(edge)

    def drawn(edge: Edge) -> array[float]:
        if edge.pools:
            return array("f", [1])
        deviation = math.sqrt(2 / fan_in[edge.target])
        return Stream(seed, "filter", edge.id).normals(genome.filter_size(edge), deviation)

    filters = {edge.id: weights.filters.get(edge.id) or drawn(edge) for edge in genome.live_edges}
    norms = {node.id: weights.norms.get(node.id, Norm()) for node in genome.live_hidden}
    return Weights(filters, norms)


def build_network(
    genome: Genome,
    weights: Weights,
    hyperparameters: Hyperparameters,
    scales: tuple[ChannelScale, ...],
    batch_size: int | None = None,
) -> Network:
    """Without a batch size, the network is for evaluation."""
    if batch_size is None:
        fits = memory_bytes(genome, _FASTEST_BATCH) <= _EVALUATION_BYTES
        batch_size = _FASTEST_BATCH if fits else 1
    check_memory(genome, batch_size)
    dropout = hyperparameters.input_dropout, hyperparameters.hidden_dropout
    network = Network(genome, scales, batch_size, *dropout)
    set_weights(network, genome, weights)
    return network


def set_weights(network: Network, genome: Genome, weights: Weights) -> None:
    parameters, statistics = array("f"), array("f")
    for edge in genome.live_edges:
        if len(weights.filters[edge.id]) != genome.filter_size(edge):
            raise GenomeError(f"the filter of edge {edge.id} does not fit its nodes")
        parameters += weights.filters[edge.id]
    for node in genome.live_hidden:
        scale, shift, mean, variance = weights.norms[node.id]
        parameters.extend((scale, shift))
        statistics.extend((mean, variance))
    memoryview(network.parameters)[:] = parameters
    memoryview(network.statistics)[:] = statistics


def get_weights(network: Network, genome: Genome) -> Weights:
    weights, at = Weights(), 0
    for edge in genome.live_edges:
        weights.filters[edge.id] = network.parameters[at : at + genome.filter_size(edge)]
        at += genome.filter_size(edge)
    learned, running = network.parameters[at:], network.statistics
    for index, node in enumerate(genome.live_hidden):
        pair = slice(2 * index, 2 * index + 2)
        weights.norms[node.id] = Norm(*learned[pair], *running[pair])
    return weights
