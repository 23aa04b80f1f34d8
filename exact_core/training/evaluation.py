"""Scores and predictions. An image's outputs never depend on the images beside it."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING

from exact_core.data.examples import Examples
from exact_core.formats.result import Score
from exact_core.training.network import Network, build_network

if TYPE_CHECKING:
    from exact_core.formats.model import Model

# Losses are summed a slice at a time, so this belongs to the arithmetic contract.
_SLICE = 64


def extend_score(score: Score, network: Network, examples: Examples) -> Score:
    """Adds the next slice of examples to the score of those before it."""
    start, stop = score.examples, min(score.examples + _SLICE, len(examples))
    error, correct = network.score(examples, start, stop)
    return score + Score(error, correct, stop - start)


def evaluate(network: Network, examples: Examples) -> Score:
    """Scores the examples, to the very bits that a job reports for these weights."""
    score = Score()
    while score.examples < len(examples):
        score = extend_score(score, network, examples)
    return score


def network_of(model: Model, threads: int = 1) -> Network:
    parts = model.genome, model.weights, model.hyperparameters, model.scales
    return build_network(
        *parts, mirrored=model.mirrored, threads=threads, objective=model.objective
    )


def probabilities(model: Model, pixels: bytes | memoryview) -> array[float]:
    """Returns flat probabilities, [image][class], for images laid out as in `Examples`."""
    return network_of(model).probabilities(pixels)
