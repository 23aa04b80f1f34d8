"""A model's answers for arrays of pixels."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from exact_core.data.dataset import Pixels
from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.training.evaluation import network_of

Probabilities = NDArray[np.float32]
LEAST_PROBABILITY = float(np.finfo(np.float32).smallest_subnormal)

_SMALLEST_PIECE, _LARGEST_PIECE = 128, 1024
_MOST_THREADS = 4


class Predictor:
    """Predicts with one model. It holds the kernel's network, so only one thread may use it."""

    def __init__(self, model: Model) -> None:
        self._network, self._class_weights = network_of(model), model.class_weights

    def probabilities(self, pixels: Pixels) -> Probabilities:
        """Returns [image][output]: probabilities, or the numbers of a regression."""
        flat = self._network.probabilities(pixels.tobytes())
        table = np.frombuffer(flat, np.float32).reshape(len(pixels), -1)
        return weighted(table, self._class_weights)


def answers(model: Model, examples: Examples) -> Probabilities:
    """Returns the examples' probabilities, computed on several cores: the kernel frees the GIL."""
    images = np.frombuffer(examples.pixels, np.uint8).reshape(-1, *model.genome.input_shape)
    cores = min(_MOST_THREADS, os.cpu_count() or 1)
    size = min(max(-(-len(images) // cores), _SMALLEST_PIECE), _LARGEST_PIECE)
    pieces = np.split(images, range(size, len(images), size))
    with ThreadPoolExecutor(cores) as threads:
        tables = threads.map(lambda piece: Predictor(model).probabilities(piece), pieces)
        return np.concatenate(list(tables))


def weighted(probabilities: Probabilities, class_weights: Sequence[float]) -> Probabilities:
    """Returns the probabilities with each class's odds times its weight, if there are any."""
    if not class_weights:
        return probabilities
    odds = probabilities * np.array(class_weights)
    return np.asarray(odds / odds.cumsum(axis=1)[:, -1:], np.float32)  # Summed in one order.


def guesses_from(probabilities: Probabilities, class_weights: Sequence[float]) -> NDArray[np.intp]:
    """Returns each row's likeliest class, at the rates at which training drew the classes."""
    return np.asarray((probabilities / np.array(class_weights or [1])).argmax(axis=1))


def losses(probabilities: Probabilities, truths: NDArray[np.intp]) -> NDArray[np.float64]:
    """Returns each image's cross entropy."""
    of_truth = probabilities[np.arange(len(truths)), truths].astype(np.float64)
    return np.asarray(-np.log(of_truth.clip(LEAST_PROBABILITY)))
