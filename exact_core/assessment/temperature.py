"""Calibration by temperature: one factor on all logits, which changes no prediction.

It is folded into the last filters, so every way of running the model has it, ONNX too.
"""

from array import array
from dataclasses import replace

import numpy as np

from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.prediction import LEAST_PROBABILITY, Probabilities, answers

# On a grid, so that the last digits of a machine's logarithms decide nothing.
_FACTORS = [(16 + step) / 16 * 2.0**octave for octave in range(-3, 3) for step in range(16)]
_MOST_IMAGES = 2000


def sharpness_on(model: Model, held_out: Examples) -> float:
    some = held_out.picked(Stream(0, "temperature").permutation(len(held_out))[:_MOST_IMAGES])
    return sharpness(answers(model, some), some)


def sharpness(probabilities: Probabilities, examples: Examples) -> float:
    """The factor with the lowest loss.

    As in Platt's scaling, one more example is taken to be wrong, or a few right answers would
    make the model certain.
    """
    logits = _logits(probabilities)
    doubt = 1 / (examples.independent + 2)
    rows, truths = np.arange(len(logits)), np.array(examples.labels)
    of_truth = logits[rows, truths]
    of_rival = np.where(np.arange(logits.shape[1]) == truths[:, None], -np.inf, logits).max(axis=1)
    expected = np.mean((1 - doubt) * of_truth + doubt * of_rival)

    def loss(factor: float) -> float:
        return float(np.log(np.exp(factor * logits).sum(axis=1)).mean() - factor * expected)

    return min(_FACTORS, key=loss)


def sharpened_answers(probabilities: Probabilities, factor: float) -> Probabilities:
    odds = np.exp(factor * _logits(probabilities))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True), np.float32)


def sharpened(model: Model, factor: float) -> Model:
    """A network of layers. One whose classes come straight from a pool has no filters for it."""
    genome, [output] = model.genome, model.genome.outputs
    last = [edge for edge in genome.live_edges if edge.target == output.id]
    if not all(map(genome.filter_size, last)):
        return model
    filters, biases = model.weights.filters, model.weights.norms[output.id]
    scaled = {edge.id: array("f", (factor * it for it in filters[edge.id])) for edge in last}
    biases = tuple(array("f", (factor * it for it in biases)))
    return replace(
        model, weights=Weights(filters | scaled, model.weights.norms | {output.id: biases})
    )


def _logits(probabilities: Probabilities) -> np.ndarray:
    """The largest of each image is 0."""
    logits = np.log(probabilities.astype(np.float64).clip(LEAST_PROBABILITY))
    return np.asarray(logits - logits.max(axis=1, keepdims=True))
