"""Comparing unlike networks on the same validation images."""

import math
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.tasks import task_of
from exact_core.training.prediction import answers

# Losses are rounded, so that the last digits of a machine's logarithms decide nothing.
_DIGITS = 6
_LEAST_DEVIATIONS = 1.0


class Losses(NamedTuple):
    """Each image's loss and its weight, which add up to 1, and what the merit lacks of 1.

    unseen: what one more image, of the kind that weighs most, could change the mean by.
    """

    each: NDArray[np.float64]
    weights: NDArray[np.float64]
    error_rate: float
    unseen: float = 0.0

    @classmethod
    def of(cls, model: Model, images: Examples, *, balanced: bool) -> Self:
        """Fits the temperature first, as an export does. Mixup would otherwise never win."""
        table, labels = answers(model, images), np.array(images.labels)
        weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
        weights /= weights.sum()
        if not np.isfinite(table).all():
            return cls(np.full(len(labels), math.inf), weights, 1.0)
        task = task_of(model)
        table = task.calibration(table, images, model.genome).of_answers(table)
        wrong = float(weights @ (1 - task.merits(table, images)))
        unseen = task.loss_of_a_mistake * float(weights.max())
        return cls(task.losses(table, images), weights, round(wrong, _DIGITS), unseen)

    @property
    def mean(self) -> float:
        return round(float(self.weights @ self.each), _DIGITS)

    def scaled(self, factor: float) -> Self:
        return self._replace(each=factor * self.each)

    def beat(self, other: Self, images: Examples, tries: int) -> bool:
        """Says whether these are lower by more than the luckiest of so many `tries` would be.

        The test is paired, and a group's images count as one. Few images that both get right
        differ only in their margins, which would look like a sure gain without the unseen one.
        """
        gains = other.each - self.each
        gain = float(self.weights @ gains)
        deviations = self.weights * (gains - gain)
        if images.groups:
            deviations = np.asarray(np.bincount(np.array(images.groups), deviations), np.float64)
        luck = max(NormalDist().inv_cdf(tries / (tries + 1)), _LEAST_DEVIATIONS)
        return round(gain - luck * math.hypot(self.unseen, *deviations), _DIGITS) > 0
