"""From a regression's answers and targets to its errors with their intervals."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.intervals import Floats, groups_of, positive_interval
from exact_core.assessment.measures import check_finite, group_count
from exact_core.assessment.scores import Errors, Interval, OutputErrors
from exact_core.data.examples import Examples


class _Estimate(NamedTuple):
    """A positive figure, with each example's influence on it."""

    value: float
    influences: Floats


def assess_errors(
    table: NDArray[np.float32],
    examples: Examples,
    names: Sequence[str],
    margins: Sequence[float],
    guesses: NDArray[np.float32],
    loss: float,
) -> Errors:
    """An output whose targets are all gaps is left out. `guesses` are the baseline's answers."""
    check_finite(table)
    truths = np.frombuffer(examples.targets, np.float64).reshape(table.shape)
    groups = groups_of(examples)
    outputs, estimates, baselines = [], [], []
    for at in np.flatnonzero(~np.isnan(truths).all(axis=0)).tolist():
        known, errors = ~np.isnan(truths[:, at]), np.abs(table[:, at] - truths[:, at])
        estimates.append(_estimates(errors, truths[:, at], known))
        baselines.append(np.abs(guesses[at] - truths[known, at]).mean())
        coverage = float((errors[known] <= margins[at]).mean()) if margins else None
        figures = _figures(estimates[-1:], groups)
        outputs.append(
            OutputErrors(name=names[at], examples=int(known.sum()), coverage=coverage, **figures)
        )
    return Errors(
        examples=len(truths),
        groups=group_count(examples),
        baseline_mae=fmean(baselines),
        loss=loss,
        outputs=outputs,
        **_figures(estimates, groups),
    )


def _estimates(errors: Floats, truths: Floats, known: NDArray[np.bool_]) -> dict[str, _Estimate]:
    """Returns one output's figures. In place of R² stands the share that it leaves unexplained."""

    def mean(values: Floats) -> _Estimate:
        centre = float(values[known].mean())
        return _Estimate(centre, np.where(known, values - centre, 0) / known.sum())

    squares, variance = mean(errors**2), mean((truths - truths[known].mean()) ** 2)
    rmse = math.sqrt(squares.value)
    found = {"mae": mean(errors), "rmse": _Estimate(rmse, squares.influences / (2 * rmse or 1))}
    if np.ptp(truths[known]):
        share = squares.value / variance.value
        influences = (squares.influences - share * variance.influences) / variance.value
        found["r2"] = _Estimate(share, influences)
    return found


def _figures(outputs: Sequence[dict[str, _Estimate]], groups: NDArray[Any]) -> dict[str, Any]:
    """Returns the means over these outputs, with their `intervals`."""
    figures: dict[str, Any] = {"r2": None}
    intervals: dict[str, Interval] = {}
    for name in "mae", "rmse", "r2":
        if each := [it[name] for it in outputs if name in it]:
            value = fmean(it.value for it in each)
            influences = np.mean([it.influences for it in each], axis=0)
            low, high = positive_interval(value, influences, groups)
            figures[name] = 1 - value if name == "r2" else value
            intervals[name] = (1 - high, 1 - low) if name == "r2" else (low, high)
    return figures | {"intervals": intervals}
