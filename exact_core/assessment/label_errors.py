"""Finding likely wrong labels by confident learning (Northcutt, Jiang and Chuang, 2021).

That needs each image's probabilities from a model that was not trained on it, and a network may
have learned its training labels by heart. So they come from a model that is quick enough to be
cross-validated: ridge regression on pixels and on the responses of random filters.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import softmax

from exact_core.assessment.intervals import groups_of
from exact_core.assessment.simple_models import Values, averaging, coarse, coarse_shape, one_thread
from exact_core.data.dataset import Pixels
from exact_core.data.examples import Examples
from exact_core.genome.genes import Shape
from exact_core.kernel.rng import Stream
from exact_core.training.prediction import Probabilities, losses

Rows = NDArray[np.intp]

_FOLDS, _MOST_FITTED, _MOST_FOR_TUNING, _IMAGES_AT_ONCE = 5, 10_000, 2000, 128
_FILTERED_VALUES, _PLAIN_VALUES = 3072, 200
_FILTERS, _FILTER_SIDE, _PLACES_PER_SIDE, _REGIONS_PER_SIDE = 48, 5, 12, 3
_PENALTIES = 0.003, 0.03, 0.3, 3
_FACTORS = np.geomspace(0.1, 100, 25)
# Where a model knows little, any class is as confident as it ever gets.
_LEAST_ODDS, _DEVIATIONS = 2, 2


class Doubt(NamedTuple):
    """Example `row` may be of the class `suggested`. The probabilities are for it and the label."""

    row: int
    suggested: int
    for_suggested: float
    for_label: float


def doubtful_labels(probabilities: Probabilities, truths: Rows) -> list[Doubt]:
    """Returns the examples that are confidently of another class, by the largest margin first.

    Confident is at least the class's mean probability among the examples that have its label.
    """
    rows, classes = np.arange(len(truths)), probabilities.shape[1]
    own, counts = probabilities[rows, truths], np.bincount(truths, minlength=classes)
    gains = -losses(probabilities, truths) - np.log(counts[truths] / len(truths))
    if gains.mean() <= _DEVIATIONS * gains.std() / np.sqrt(len(gains)):
        return []  # It knows no more than the classes' frequencies.
    usual = np.where(counts, np.bincount(truths, own, classes) / counts.clip(1), np.inf)
    confident = np.where(probabilities >= usual, probabilities, 0)
    suggested, chance = confident.argmax(axis=1), confident.max(axis=1)
    # A class's only example is unknown to the model that judges it.
    found = np.flatnonzero((chance > _LEAST_ODDS * own) & (counts[truths] > 1))
    found = found[np.argsort((own - chance)[found], kind="stable")]
    return [Doubt(int(it), int(suggested[it]), float(chance[it]), float(own[it])) for it in found]


@one_thread()
def out_of_fold(examples: Examples, shape: Shape, classes: int) -> Probabilities:
    """Returns each example's probabilities from a quick model that has seen none of its group."""
    pixels = np.frombuffer(examples.pixels, np.uint8).reshape(-1, *shape)
    truths, stream = np.array(examples.labels, np.intp), Stream(0, "label errors")
    units = np.unique(groups_of(examples), return_inverse=True)[1]
    fold_of = np.array(stream.permutation(int(units.max()) + 1))[units] % _FOLDS
    order = np.array(stream.permutation(len(truths)), np.intp)
    fitted, others = order[:_MOST_FITTED], order[_MOST_FITTED:]

    features = _Features(shape)
    rows = features.of(pixels, fitted)
    mean, spread = rows.mean(axis=0), rows.std(axis=0)
    spread += spread.mean() / 10 or 1
    rows = (rows - mean) / spread
    tuning = slice(_MOST_FOR_TUNING)

    def scored(rows: Values, folds: Rows, weights: list[Values]) -> Values:
        scores = np.empty((len(rows), classes), np.float32)
        for fold, own in enumerate(weights):
            scores[folds == fold] = rows[folds == fold] @ own[:-1] + own[-1]
        return scores

    def tuned(weights: list[Values]) -> tuple[float, float, list[Values]]:
        scores = scored(rows[tuning], fold_of[fitted[tuning]], weights)
        tables = (softmax(float(factor) * scores, axis=1) for factor in _FACTORS)
        each = [float(losses(table, truths[fitted[tuning]]).mean()) for table in tables]
        return min(each), float(_FACTORS[np.argmin(each)]), weights

    fits = _ridge_fits(rows, truths[fitted], fold_of[fitted], classes)
    _, factor, weights = min(map(tuned, fits), key=lambda it: it[0])
    scores = np.empty((len(truths), classes), np.float32)
    scores[fitted] = scored(rows, fold_of[fitted], weights)
    for start in range(0, len(others), _MOST_FITTED):
        some = others[start : start + _MOST_FITTED]
        scores[some] = scored((features.of(pixels, some) - mean) / spread, fold_of[some], weights)
    return np.asarray(softmax(factor * scores, axis=1), np.float32)


def _ridge_fits(rows: Values, truths: Rows, fold_of: Rows, classes: int) -> list[list[Values]]:
    """Returns the weights by penalty and by the fold that is left out. The biases come last."""
    rows = np.pad(rows, ((0, 0), (0, 1)), constant_values=1)
    members = [fold_of == fold for fold in range(_FOLDS)]
    grams = [(own := rows[it]).T @ own for it in members]
    sums = [rows[it].T @ (truths[it, None] == np.arange(classes)) for it in members]
    ridge = np.diag(np.append(np.full(rows.shape[1] - 1, len(rows)), 1).astype(np.float32))
    rests = [(sum(grams) - gram, sum(sums) - own) for gram, own in zip(grams, sums, strict=True)]
    return [
        [np.linalg.solve(gram + penalty * ridge, targets) for gram, targets in rests]
        for penalty in _PENALTIES
    ]


class _Features:
    """An image's coarse pixels, and how strongly each random filter answers in each region."""

    def __init__(self, shape: Shape) -> None:
        self._filtered = small = coarse_shape(shape, _FILTERED_VALUES)
        self._plain = coarse_shape(shape, _PLAIN_VALUES)
        self._window = [min(side, _FILTER_SIDE) for side in small[1:]]
        places = [side - own + 1 for side, own in zip(small[1:], self._window, strict=True)]
        self._strides = [-(-count // _PLACES_PER_SIDE) for count in places]
        kept = (-(-count // stride) for count, stride in zip(places, self._strides, strict=True))
        down, across = (averaging(count, min(count, _REGIONS_PER_SIDE)) for count in kept)
        self._regions = np.kron(down, across)
        size = small.channels * self._window[0] * self._window[1]
        filters = np.array(Stream(0, "filters").normals(size * _FILTERS, 1)).reshape(size, -1)
        # Without a mean, a filter answers to a pattern and not to brightness.
        self._filters = (filters - filters.mean(axis=0)).astype(np.float32)

    def of(self, pixels: Pixels, rows: Rows) -> Values:
        pieces = np.split(rows, range(_IMAGES_AT_ONCE, len(rows), _IMAGES_AT_ONCE))
        return np.concatenate([self._of_few(pixels[piece]) for piece in pieces])

    def _of_few(self, pixels: Pixels) -> Values:
        count, (down, across) = len(pixels), self._strides
        windows = sliding_window_view(coarse(pixels, self._filtered), self._window, axis=(2, 3))
        patches = windows[:, :, ::down, ::across].transpose(0, 2, 3, 1, 4, 5)
        responses = patches.reshape(-1, len(self._filters)) @ self._filters
        responses = np.abs(responses, out=responses).reshape(count, -1, _FILTERS)
        strengths = np.sqrt(self._regions @ responses).reshape(count, -1)
        return np.hstack([strengths, coarse(pixels, self._plain).reshape(count, -1)])
