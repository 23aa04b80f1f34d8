"""Calibration by temperature scaling and prior correction. Neither changes a model's guesses.

The temperature is folded into the last filters. Class weights undo the even drawing of classes in
training (Saerens, Latinne and Decaestecker, 2002).
"""

from array import array
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.kernel.elementary import exp, log
from exact_core.training.prediction import LEAST_PROBABILITY, Probabilities, weighted
from exact_core.training.sampling import IMAGES_FOR_FULL_SHARE

# On grids, so that the last digits of a machine's logarithms decide nothing.
_FACTORS = [(16 + step) / 16 * 2.0**octave for octave in range(-3, 3) for step in range(16)]
# In theory the power is 1, but a network that learns its rare images by heart needs less.
_POWERS, _POWER_DEVIATION = [step / 8 for step in range(13)], 0.5


class Correction(NamedTuple):
    """A factor on all logits, and then a weight on each class's probability, or none."""

    factor: float
    class_weights: tuple[float, ...] = ()

    def of_answers(self, probabilities: Probabilities, /) -> Probabilities:
        odds = np.exp(self.factor * _logits(probabilities))
        sharpened = np.asarray(odds / odds.sum(axis=1, keepdims=True), np.float32)
        return weighted(sharpened, self.class_weights)

    def of_model(self, model: Model) -> Model:
        weights = model.weights if self.factor == 1 else rescaled(model, [self.factor], [0])
        return replace(model, weights=weights, class_weights=self.class_weights)


def has_temperature(genome: Genome) -> bool:
    """Tells whether there are filters to fold it into. A pool into the classes has none."""
    last = (edge for edge in genome.live_edges if genome.node[edge.target].kind == "output")
    return genome.has_layers and all(map(genome.filter_size, last))


def correction(
    probabilities: Probabilities,
    examples: Examples,
    evened: Sequence[int] = (),
    fits_factor: bool = True,
) -> Correction:
    """Returns the correction with the lowest loss on held-out examples.

    As in Platt's scaling, one more example is taken to be wrong, or a few right answers would
    make the model certain.
    """
    logits, truths = _logits(probabilities), np.array(examples.labels)
    rows, classes = np.arange(len(truths)), logits.shape[1]
    counts = np.bincount(np.array(evened, np.intp), minlength=classes).clip(IMAGES_FOR_FULL_SHARE)
    shifts = np.array([log(count / counts.max()) for count in counts])
    # The held-out classes count by their frequencies in training, which are known far better.
    shares = (counts / np.bincount(truths, minlength=classes).clip(1))[truths]
    shares = shares / shares.sum() if evened else np.full(len(truths), 1 / len(truths))
    rivals = np.where(np.arange(classes) == truths[:, None], -np.inf, logits).argmax(axis=1)
    doubt = 1 / (examples.independent + 2)

    def expected(values: NDArray[np.float64]) -> float:
        return float(((1 - doubt) * values[rows, truths] + doubt * values[rows, rivals]) @ shares)

    of_logits, of_shifts = expected(logits), expected(np.broadcast_to(shifts, logits.shape))
    factors, powers = _FACTORS if fits_factor else [1.0], np.array(_POWERS if evened else [1.0])
    weights = np.exp(np.outer(shifts, powers))
    penalties = doubt * ((powers - 1) / _POWER_DEVIATION) ** 2 / 2 - powers * of_shifts
    losses = [shares @ np.log(np.exp(it * logits) @ weights) - it * of_logits for it in factors]
    factor, power = list(product(factors, powers))[np.argmin(losses + penalties)]
    class_weights = array("f", (exp(power * shift) for shift in shifts))
    return Correction(factor, tuple(class_weights) if min(class_weights) < 1 else ())


def rescaled(model: Model, factors: Sequence[float], shifts: Sequence[float]) -> Weights:
    """Returns the weights with which each output's logit has this factor and then this shift."""
    genome, [output] = model.genome, model.genome.outputs

    def scaled(values: Sequence[float], terms: Sequence[float] = (0,)) -> "array[float]":
        rows = np.array(values, np.float64).reshape(output.maps, -1).T
        return array("f", (rows * factors + (terms if any(terms) else -0.0)).T.ravel())

    last = [edge.id for edge in genome.live_edges if edge.target == output.id]
    filters, norms = model.weights.filters, model.weights.norms
    return Weights(
        filters | {edge: scaled(filters[edge]) for edge in last},
        norms | {output.id: tuple(scaled(norms[output.id], shifts))},
    )


def _logits(probabilities: Probabilities) -> NDArray[np.float64]:
    """Returns logits whose largest is 0 for each image."""
    logits = np.log(probabilities.astype(np.float64).clip(LEAST_PROBABILITY))
    return np.asarray(logits - logits.max(axis=1, keepdims=True))
