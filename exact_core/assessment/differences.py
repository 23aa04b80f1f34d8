"""The paired difference of two models' scores, with an error that holds for few patients."""

from collections.abc import Callable
from statistics import fmean

import numpy as np
from msgspec.structs import astuple

from exact_core.assessment.intervals import Floats, groups_of
from exact_core.assessment.measures import auc_of
from exact_core.assessment.scores import MOST_DEGREES, Difference, Measure
from exact_core.data.examples import Examples
from exact_core.data.splits import Indices
from exact_core.training.prediction import Probabilities

OfTarget = Callable[[Probabilities, Probabilities, Floats, Indices], Difference]

# A few patients may all happen to agree, so each class counts one more who differs by this much.
_UNSEEN = {"auc": 0.5, "balanced_accuracy": 1.0, "r2": 1.0}


def over_targets(
    measure: Measure,
    of_target: OfTarget,
    ours: Probabilities,
    other: Probabilities,
    examples: Examples,
) -> dict[Measure, Difference]:
    """Return the mean difference over the targets that vary among these examples."""
    patients = groups_of(examples)
    found = []
    for at, truths in enumerate(np.reshape(examples.targets, ours.shape).T):
        if len(np.unique(truths[known := ~np.isnan(truths)])) > 1:
            found.append(
                of_target(ours[known, at], other[known, at], truths[known], patients[known])
            )
    if not found:
        return {}
    # The mean of the errors holds even if all targets err together.
    values, errors, degrees = zip(*map(astuple, found), strict=True)
    return {measure: Difference(fmean(values), fmean(errors), min(degrees))}


def of_label(
    ours: Probabilities, other: Probabilities, truths: Floats, patients: Indices
) -> Difference:
    first, second = (np.stack([-it, it], axis=1) for it in (ours, other))
    return of_classes(first, second, truths.astype(np.intp), patients)["auc"]


def of_number(
    ours: Probabilities, other: Probabilities, truths: Floats, patients: Indices
) -> Difference:
    gains = ((other - truths) ** 2 - (ours - truths) ** 2) / truths.var()
    influences, value = (gains - gains.mean()) / len(gains), np.clip(gains.mean(), -1, 1)
    return _difference(value, influences, _UNSEEN["r2"], 0 * patients, patients)


def of_classes(
    ours: Probabilities, other: Probabilities, truths: Indices, patients: Indices
) -> dict[Measure, Difference]:
    first, second = auc_of(ours, truths), auc_of(other, truths)
    if not (first and second):
        return {}
    counts = np.bincount(truths)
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
    truths: Indices,
    patients: Indices,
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
