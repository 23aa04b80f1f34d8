"""From the probabilities and truths of several labels to scores with their intervals."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.intervals import Floats, groups_of, interval, proportion_interval
from exact_core.assessment.measures import auc_of, check_finite, group_count
from exact_core.assessment.scores import Interval, LabelScores, Rankings
from exact_core.data.examples import Examples


class _Estimate(NamedTuple):
    """A figure, with each example's influence on it and weight in it."""

    value: float
    influences: Floats
    weights: Floats


def assess_rankings(
    table: NDArray[np.float32],
    examples: Examples,
    names: Sequence[str],
    thresholds: Sequence[float],
    loss: float,
) -> Rankings:
    """A label that is known for no example is left out."""
    check_finite(table)
    truths = np.frombuffer(examples.targets, np.float64).reshape(table.shape)
    groups, given = groups_of(examples), table > np.array(thresholds)
    labels, estimates = [], []
    for at in np.flatnonzero(~np.isnan(truths).all(axis=0)).tolist():
        known, has_it = ~np.isnan(truths[:, at]), truths[:, at] == 1
        hits = given[:, at] == has_it
        estimates.append(_estimates(table[:, at], has_it, hits, known))
        figures = _figures(estimates[-1:], groups)
        for name, rows in {"recall": has_it, "precision": given[:, at] & known}.items():
            figures[name] = float(hits[rows].mean()) if rows.any() else None
            if rows.any():
                figures["intervals"][name] = proportion_interval(hits[rows], groups[rows])
        figures |= {"examples": int(known.sum()), "positives": int(has_it.sum())}
        labels.append(LabelScores(label=names[at], threshold=thresholds[at], **figures))
    return Rankings(
        examples=len(truths),
        groups=group_count(examples),
        exact_matches=float((np.abs(given - truths) != 1).all(axis=1).mean()),
        majority=fmean(0.5 + abs(it.positives / it.examples - 0.5) for it in labels),
        loss=loss,
        labels=labels,
        **_figures(estimates, groups),
    )


def _estimates(
    chances: NDArray[np.float32],
    has_it: NDArray[np.bool_],
    hits: NDArray[np.bool_],
    known: NDArray[np.bool_],
) -> dict[str, _Estimate]:
    accuracy, weights = float(hits[known].mean()), known / known.sum()
    found = {"accuracy": _Estimate(accuracy, weights * (hits - accuracy), weights)}
    sides = has_it[known].astype(np.intp)
    if auc := auc_of(np.stack([0 * chances[known], chances[known]], axis=1), sides):
        influences, weights = np.zeros((2, len(known)))
        influences[known], weights[known] = auc.influences, 0.5 / np.bincount(sides)[sides]
        found["auc"] = _Estimate(auc.value, influences, weights)
    return found


def _figures(labels: Sequence[dict[str, _Estimate]], groups: NDArray[Any]) -> dict[str, Any]:
    """Returns the means over these labels, with their `intervals`."""
    figures: dict[str, Any] = {"auc": None}
    intervals: dict[str, Interval] = {}
    for name in "auc", "accuracy":
        if each := [it[name] for it in labels if name in it]:
            values, influences, weights = (np.mean(it, axis=0) for it in zip(*each, strict=True))
            figures[name] = float(values)
            intervals[name] = interval(figures[name], influences, weights, groups)
    return figures | {"intervals": intervals}
