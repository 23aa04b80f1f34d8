"""From the results of a round to the optimizers of the next."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median, median_low

from exact_core.federated.optimizee import mean, progress_of
from exact_core.federated.round_files import RoundResult
from exact_core.federated.settings import Aggregate
from exact_core.kernel.descent import add_scaled
from exact_core.kernel.elementary import exp
from exact_core.optimizer import LARGEST_WEIGHT, Optimizer

# Correlation is blind to a curve's level, so a curve must also fall: by this share of its first
# loss, and by this share of the best silo's fall.
_LEAST_PROGRESS = 0.02
_LEAST_SHARE_OF_BEST = 0.25

# A private silo's row count cannot be checked, so none counts for more than this many medians.
_LARGEST_SIZE = 4
# Smaller silos do not count towards that median.
_FEWEST_ROWS = 20

Shares = dict[int, float]
Curves = Mapping[int, Sequence[float]]


@dataclass(frozen=True)
class Aggregation:
    """All keys are silo numbers.

    optimizers: what each silo starts the next round with.
    shares: for each silo, how much of each other silo's result is in its optimizer.
    overall: FedAvg of the results that count; the federation's one optimizer.
    screened: the silos whose results do not count, and why.
    """

    optimizers: dict[int, Optimizer]
    shares: dict[int, Shares]
    overall: Optimizer
    screened: dict[int, str]


def aggregate(
    method: Aggregate, results: Mapping[int, RoundResult], silos: Iterable[int]
) -> Aggregation:
    """Needs at least one result. A silo that is screened out or sent none gets the FedAvg.

    If no silo learns, there is none to spoil: all that did not diverge are averaged, so that
    short rounds still add up.
    """
    screened = screen(results)
    curves = {silo: result.curve for silo, result in sorted(results.items()) if result.curve}
    learning = {silo: curve for silo, curve in curves.items() if silo not in screened}
    members = list(learning or curves or sorted(results))
    by_size = shares_by_size({silo: results[silo].rows for silo in members})
    own = {silo: _damped(it, by_size) for silo, it in _OWN_SHARES[method](learning).items()}
    overall = _mix(by_size, results)
    if method == "median":
        by_size = dict.fromkeys(members, 1 / len(members))
        weights = middle([results[silo].optimizer.weights for silo in members])
        overall = replace(overall, weights=weights)
    shares = {silo: own.get(silo, by_size) for silo in sorted(silos)}
    return Aggregation(
        optimizers={
            silo: _mix(shares[silo], results) if silo in own else overall for silo in shares
        },
        shares=shares,
        overall=overall,
        screened={silo: why for silo, why in screened.items() if silo not in members},
    )


def screen(results: Mapping[int, RoundResult]) -> dict[int, str]:
    """The silos that diverged or do not learn, and which of these it is."""
    progress = {silo: progress_of(result.curve) for silo, result in results.items() if result.curve}
    least = max(_LEAST_PROGRESS, _LEAST_SHARE_OF_BEST * max(progress.values(), default=0))
    return {
        silo: "not learning" if silo in progress else "diverged"
        for silo in sorted(results)
        if progress.get(silo, -math.inf) < least
    }


def _unit_deviations(curve: Sequence[float]) -> list[float]:
    """Pearson's correlation is the dot product of these. The curve must not be constant."""
    centre = mean(curve)
    deviations = [loss - centre for loss in curve]
    length = math.sqrt(_dot(deviations, deviations))
    return [deviation / length for deviation in deviations]


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return math.fsum(a * b for a, b in zip(first, second, strict=True))


def _ranks(curve: Sequence[float]) -> list[float]:
    """Ties share the mean of their ranks."""
    ordered = sorted(curve)
    return [(bisect_left(ordered, loss) + bisect_right(ordered, loss)) / 2 for loss in curve]


def _normalised(weights: Mapping[int, float]) -> Shares:
    total = math.fsum(weights.values())
    return {silo: weight / total for silo, weight in weights.items()}


def shares_by_size(rows: Mapping[int, int]) -> Shares:
    sizes = [count for count in rows.values() if count >= _FEWEST_ROWS] or list(rows.values())
    largest = _LARGEST_SIZE * median_low(sizes)
    return _normalised({silo: min(count, largest) for silo, count in rows.items()})


def middle(vectors: Sequence[array[float]]) -> array[float]:
    """The median of each coordinate, which fewer than half of the silos cannot drag away."""
    return array("f", map(median, zip(*vectors, strict=True)))


def _damped(likeness: Shares, by_size: Shares) -> Shares:
    """A curve says nothing of the rows behind it, so a far smaller silo counts for less."""
    least = max(by_size.values()) / _LARGEST_SIZE
    if min(by_size.values()) >= least:
        return likeness
    return _normalised({silo: it * min(by_size[silo] / least, 1) for silo, it in likeness.items()})


def _by_likeness(curves: Curves) -> dict[int, Shares]:
    """For each silo, the softmax of its correlations with all silos, itself included."""
    units = {silo: _unit_deviations(curve) for silo, curve in curves.items()}
    return {
        silo: _normalised({other: exp(_dot(own, units[other])) for other in units})
        for silo, own in units.items()
    }


# Each rule's shares for the silos that get a mixture of their own. The others get the FedAvg.
_OWN_SHARES: dict[Aggregate, Callable[[Curves], dict[int, Shares]]] = {
    "fedavg": lambda curves: {},
    "median": lambda curves: {},
    "pearson": _by_likeness,
    "spearman": lambda curves: _by_likeness({silo: _ranks(curves[silo]) for silo in curves}),
}


def _mix(shares: Shares, results: Mapping[int, RoundResult]) -> Optimizer:
    """Sums in the order of the silos' numbers, whatever order their results came in."""
    template = results[min(shares)].optimizer
    weights = array("f", [0]) * len(template.weights)
    for silo in sorted(shares):
        add_scaled(weights, results[silo].optimizer.weights, shares[silo])
    # Rounding could carry a mean of sound weights just past the limit.
    bounded = (max(-LARGEST_WEIGHT, min(weight, LARGEST_WEIGHT)) for weight in weights)
    return replace(template, weights=array("f", bounded))
