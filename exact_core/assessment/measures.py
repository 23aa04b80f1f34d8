"""From a model's probabilities and the true classes to scores with their intervals."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.intervals import Floats, groups_of, interval, proportion_interval
from exact_core.assessment.scores import Assessment, Calibration, CalibrationBin, ClassScores
from exact_core.data.examples import Examples
from exact_core.errors import DataError
from exact_core.formats.model import Model
from exact_core.training.prediction import Probabilities, answers, guesses_from, losses

_CALIBRATION_BINS = 10


def assess_model(model: Model, examples: Examples) -> Assessment:
    table = answers(model, examples)
    return assess(table, examples, model.labels, guesses_from(table, model.class_weights))


def assess(
    probabilities: Probabilities,
    examples: Examples,
    labels: Sequence[str],
    guesses: NDArray[np.intp] | None = None,
    folds: NDArray[np.intp] | None = None,
) -> Assessment:
    """Scores the answers, whose `guesses` are by default the likeliest classes.

    Balanced accuracy and AUC are means over the classes with examples. `folds` tell which of
    several models gave each answer.
    """
    check_finite(probabilities)
    truths = np.array(examples.labels, np.intp)
    guesses = probabilities.argmax(axis=1) if guesses is None else guesses
    groups = groups_of(examples)
    hits, counts = guesses == truths, np.bincount(truths)
    present = np.flatnonzero(counts)
    weights = 1 / (len(present) * counts[truths])
    recalls = np.bincount(truths, hits) / counts.clip(1)
    balanced = float(recalls[present].mean())
    intervals = {
        "accuracy": proportion_interval(hits, groups),
        "balanced_accuracy": interval(
            balanced, weights * (hits - recalls[truths]), weights, groups
        ),
    }
    within_folds = None if folds is None else _mean_auc(probabilities, truths, folds)
    if auc := within_folds or auc_of(probabilities, truths):
        intervals["auc"] = interval(*auc, weights, groups)
    return Assessment(
        examples=len(truths),
        groups=group_count(examples),
        accuracy=float(hits.mean()),
        balanced_accuracy=balanced,
        auc=auc.value if auc else None,
        intervals=intervals,
        majority=float(counts.max() / len(truths)),
        loss=float(losses(probabilities, truths).mean()),
        classes=_by_class(truths, guesses, groups, labels),
        confusion=_confusion(truths, guesses, len(labels)),
        calibration=_calibration(probabilities[np.arange(len(truths)), guesses], hits, groups),
    )


def check_finite(table: NDArray[np.float32]) -> None:
    if not np.isfinite(table).all():
        raise DataError("the model's answers for these examples are not finite numbers")


def group_count(examples: Examples) -> int | None:
    are_grouped = examples.has_own_groups or examples.independent < len(examples)
    return examples.independent if are_grouped else None


class Auc(NamedTuple):
    """With each example's influence, by DeLong's placements among those of the other side."""

    value: float
    influences: Floats


def auc_of(probabilities: Probabilities, truths: NDArray[np.intp]) -> Auc | None:
    if len(present := np.unique(truths)) < 2:
        return None
    # Near 1 a probability has few digits, so of two classes both are needed to rank by.
    is_binary = probabilities.shape[1] == 2
    aucs, influences = [], np.zeros(len(truths))
    for label in present:
        scores, is_own = probabilities[:, label].astype(np.float64), truths == label
        ranks = _midranks(scores - probabilities[:, 1 - label] if is_binary else scores)
        own, others = is_own.sum(), (~is_own).sum()
        beaten = (ranks[is_own] - _midranks(ranks[is_own])) / others
        beating = 1 - (ranks[~is_own] - _midranks(ranks[~is_own])) / own
        aucs.append(auc := beaten.mean())
        influences[is_own] += (beaten - auc) / own
        influences[~is_own] += (beating - auc) / others
    return Auc(float(np.mean(aucs)), influences / len(present))


def _mean_auc(
    probabilities: Probabilities, truths: NDArray[np.intp], folds: NDArray[np.intp]
) -> Auc | None:
    """Averages the folds' AUCs, if each has all classes. Two models' answers do not rank alike."""
    value, influences = 0.0, np.zeros(len(truths))
    for rows in (folds == fold for fold in np.unique(folds)):
        auc = auc_of(probabilities[rows], truths[rows])
        if not auc or np.setdiff1d(truths, truths[rows]).size:
            return None
        value += auc.value * int(rows.sum())
        influences[rows] = auc.influences * rows.mean()
    return Auc(value / len(truths), influences)


def _midranks(values: Floats) -> Floats:
    """Ranks the values from 1, and gives ties their mean rank. scipy.stats is slow to load."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[places])


def _confusion(truths: NDArray[np.intp], guesses: NDArray[np.intp], size: int) -> list[list[int]]:
    """Counts the examples of each true class (row) and guessed class (column)."""
    return [np.bincount(guesses[truths == row], minlength=size).tolist() for row in range(size)]


def _by_class(
    truths: NDArray[np.intp], guesses: NDArray[np.intp], groups: NDArray[Any], labels: Sequence[str]
) -> list[ClassScores]:
    hits, found = truths == guesses, []
    for number, label in enumerate(labels):
        among = {"recall": truths == number, "precision": guesses == number}
        intervals = {
            name: proportion_interval(hits[rows], groups[rows])
            for name, rows in among.items()
            if rows.any()
        }
        recall, precision = (
            float(hits[rows].mean()) if rows.any() else None for rows in among.values()
        )
        found.append(ClassScores(label, int(among["recall"].sum()), recall, precision, intervals))
    return found


def _calibration(
    confidences: NDArray[Any], hits: NDArray[np.bool_], groups: NDArray[Any]
) -> Calibration:
    places = np.minimum(confidences * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    bins = [
        CalibrationBin(
            confidence=float(confidences[rows].mean()),
            accuracy=float(hits[rows].mean()),
            interval=proportion_interval(hits[rows], groups[rows]),
            examples=int(rows.sum()),
        )
        for rows in (places == place for place in np.unique(places))
    ]
    gaps = sum(it.examples * abs(it.confidence - it.accuracy) for it in bins)
    return Calibration(gaps / len(hits), bins)
