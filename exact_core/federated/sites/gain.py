"""The paired difference of two models' scores, with an error that holds for few patients."""

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.intervals import Floats
from exact_core.assessment.measures import auc_of
from exact_core.federated.rows import Rows
from exact_core.federated.sites.scores import MOST_DEGREES, Difference, Measure
from exact_core.training.prediction import Probabilities

# A few patients may all happen to agree, so each class counts one more who differs by this much.
_UNSEEN = {"auc": 0.5, "balanced_accuracy": 1.0}


def differences(ours: Probabilities, other: Probabilities, rows: Rows) -> dict[Measure, Difference]:
    """Return how much better the first model is. Rows of a single class cannot tell."""
    truths = np.array(rows.classes, np.intp)
    first, second = auc_of(ours, truths), auc_of(other, truths)
    if not (first and second):
        return {}
    patients, counts = np.array(rows.groups or range(len(rows))), np.bincount(truths)
    classes = int(np.count_nonzero(counts))
    gains = (ours.argmax(axis=1) == truths).astype(float) - (other.argmax(axis=1) == truths)
    by_class = np.bincount(truths, gains) / counts.clip(1)
    influences = (gains - by_class[truths]) / (classes * counts[truths])
    # A class counts in an AUC both as its own and among the others.
    auc = first.influences - second.influences, 2 * _UNSEEN["auc"] / classes
    balanced = influences, _UNSEEN["balanced_accuracy"] / classes
    return {
        "auc": _difference(first.value - second.value, *auc, truths, patients),
        "balanced_accuracy": _difference(by_class.sum() / classes, *balanced, truths, patients),
    }


def _difference(
    value: float,
    influences: Floats,
    unseen: float,
    truths: NDArray[np.intp],
    patients: NDArray[np.intp],
) -> Difference:
    inflated, floor, unsure = influences.copy(), 0.0, 0.0
    for own in (truths == label for label in np.unique(truths)):
        count = len(np.unique(patients[own]))
        inflated[own] *= np.sqrt(count / max(count - 1, 1))
        floor += (unseen / (count + 1)) ** 2
        unsure += np.square(np.bincount(patients[own], inflated[own])).sum() ** 2 / max(
            count - 1, 1
        )
    variance = floor + np.square(np.bincount(patients, inflated)).sum()
    degrees = variance**2 / max(unsure, variance**2 / MOST_DEGREES)  # Satterthwaite's.
    return Difference(float(value), float(min(np.sqrt(variance), 1)), float(max(degrees, 1)))
