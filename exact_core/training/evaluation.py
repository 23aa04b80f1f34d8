"""Scores and predictions. An image's outputs never depend on the images beside it."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING

from exact_core.data.examples import ChannelScale, Examples
from exact_core.formats.result import Score
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters
from exact_core.genome.weights import Weights
from exact_core.kernel.cnn import Network
from exact_core.training.network import build_network

if TYPE_CHECKING:
    from exact_core.formats.model import Model

# Losses are summed a slice at a time, so this belongs to the arithmetic contract.
_SLICE = 64


def extend_score(score: Score, network: Network, examples: Examples) -> Score:
    """Adds the next slice of examples to the score of those before it."""
    start, stop = score.examples, min(score.examples + _SLICE, len(examples))
    error, correct = network.score(examples.pixels, examples.labels, start, stop)
    return score + Score(error, correct, stop - start)


def evaluate(
    genome: Genome,
    weights: Weights,
    hyperparameters: Hyperparameters,
    scales: tuple[ChannelScale, ...],
    examples: Examples,
) -> Score:
    """The very bits that a job reports for these weights and examples."""
    network = build_network(genome, weights, hyperparameters, scales)
    score = Score()
    while score.examples < len(examples):
        score = extend_score(score, network, examples)
    return score


def probabilities(model: Model, pixels: bytes | memoryview) -> array[float]:
    """Flat, [image][class], for images laid out as in `Examples`."""
    network = build_network(model.genome, model.weights, model.hyperparameters, model.scales)
    return network.probabilities(pixels)
