"""What training and selection aim at."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

from exact_core.data.examples import Examples
from exact_core.errors import SettingsError
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.genome.objective import CLASSES, Objective
from exact_core.kernel.elementary import log
from exact_core.training.evaluation import evaluate, network_of
from exact_core.training.prediction import LEAST_PROBABILITY, Probabilities, answers

Metric = Literal["accuracy", "balanced", "auc"]

_UNBALANCED_RATIO = 2
# An AUC moves in steps, and is soon 1 on few images. This share of the loss then decides.
_LOSS_BESIDE_AUC = 0.1


def metric_for(labels: Sequence[int]) -> Metric:
    """Chooses balanced accuracy where plain accuracy could look good with a class ignored."""
    counts = Counter(labels).values()
    return "balanced" if max(counts) >= _UNBALANCED_RATIO * min(counts) else "accuracy"


def check_metric(metric: str | None, objective: Objective) -> None:
    if objective != CLASSES and metric not in (None, "auto", "accuracy"):
        raise SettingsError(f"the metric {metric} is for classes; {objective.task} has its own")


def imbalance_note(labels: Sequence[int]) -> str:
    counts = Counter(labels).values()
    return (
        f"the classes have from {min(counts):,} to {max(counts):,} training images, so training "
        "aims at balanced accuracy; --metric accuracy favours the common ones instead"
    )


def selection_score(model: Model, examples: Examples, metric: Metric) -> Score:
    """Scores by the metric: the cross entropy over images or over classes, or mainly 1 - AUC.

    It has the same bits on every machine, since `exact verify` compares them.
    """
    if metric == "accuracy":
        return evaluate(network_of(model), examples)
    table, truths = answers(model, examples), np.array(examples.labels)
    if not np.isfinite(table).all():
        return Score(math.inf, 0, len(truths))
    of_truth = table[range(len(truths)), truths].clip(LEAST_PROBABILITY).tolist()
    counts = Counter(examples.labels)
    shares = (-log(it) / counts[label] for it, label in zip(of_truth, examples.labels, strict=True))
    loss = math.fsum(shares) / len(counts)
    if metric == "auc" and len(counts) > 1:
        misranked = (_misranked(table[:, label], truths == label) for label in counts)
        loss = math.fsum(misranked) / len(counts) + _LOSS_BESIDE_AUC * loss
    return Score(loss * len(truths), int((table.argmax(axis=1) == truths).sum()), len(truths))


def _misranked(scores: Probabilities, is_own: np.ndarray) -> float:
    """Returns the share of pairs in which the class's example is not ahead, with ties as half."""
    own, others = np.sort(scores[is_own]), scores[~is_own]
    halves = own.searchsorted(others, "left").sum() + own.searchsorted(others, "right").sum()
    return int(halves) / (2 * len(own) * len(others))
