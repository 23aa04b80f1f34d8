"""Moves weights between a genome's dictionaries and the kernel's flat arrays."""

from array import array

from exact_core.data.examples import ChannelScale
from exact_core.errors import GenomeError
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Norm, Weights
from exact_core.kernel.cnn import Network
from exact_core.limits import MAX_TRAINING_BYTES
from exact_core.training.cost import memory_bytes
from exact_core.training.recipe import Hyperparameters

_FASTEST_BATCH = 64
_EVALUATION_BYTES = 256 << 20


def check_memory(genome: Genome, batch_size: int) -> None:
    if (needed := memory_bytes(genome, batch_size)) > MAX_TRAINING_BYTES:
        raise GenomeError(
            f"at batch size {batch_size} this network needs {needed >> 20:,} MiB; "
            f"the limit is {MAX_TRAINING_BYTES >> 20:,} MiB"
        )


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
