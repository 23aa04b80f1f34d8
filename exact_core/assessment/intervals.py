"""95% intervals for scores, when examples come in groups that may err together.

The score's variance is estimated from whole groups, and turned into the number of independent
examples that would give it. The interval is Clopper and Pearson's for that number (Korn and
Graubard, 1998). A bootstrap would give "100% to 100%" for 21 right answers.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from exact_core.assessment.scores import Interval
from exact_core.data.examples import Examples

Floats = NDArray[np.float64]

_TAIL = 0.025
_WIDEST = 1000


def groups_of(examples: Examples) -> NDArray[np.intp]:
    """Returns each example's group. Without groups, each is one of its own."""
    return np.array(examples.groups or range(len(examples)))


def proportion_interval(hits: NDArray[np.bool_], groups: NDArray[Any]) -> Interval:
    """Returns a share's interval, which without repeated groups is Clopper and Pearson's."""
    share, weights = float(hits.mean()), np.full(len(hits), 1 / len(hits))
    count = _effective_count(share, *_summed_by(groups, weights * (hits - share), weights))
    return _clopper_pearson(share, min(count, len(hits)))


def interval(score: float, influences: Floats, weights: Floats, groups: NDArray[Any]) -> Interval:
    """Returns a score's interval, from each example's influence and weight. Weights sum to 1."""
    group_influences, group_weights = _summed_by(groups, influences, weights)
    count = _effective_count(score, group_influences, group_weights)
    return _clopper_pearson(score, count * _student_discount(group_weights))


def positive_interval(value: float, influences: Floats, groups: NDArray[Any]) -> Interval:
    """Returns the interval of a mean error, by Student's t on its logarithm, since it is skewed."""
    [sums] = _summed_by(groups, influences)
    if not value or (count := len(sums)) < 2:
        return 0.0, float(_WIDEST * value)
    spread = np.sqrt(sums @ sums * count / (count - 1)) * -stdtrit(count - 1, _TAIL) / value
    factor = float(np.exp(min(spread, np.log(_WIDEST))))
    return value / factor, value * factor


def _summed_by(groups: NDArray[Any], *columns: Floats) -> list[NDArray[Any]]:
    numbers = np.unique(groups, return_inverse=True)[1]
    return [np.bincount(numbers, column) for column in columns]


def _student_discount(group_weights: Floats) -> float:
    """Allows for an unsure variance, most of which a rare class's few groups may carry."""
    variances = np.square(group_weights)
    freedom = variances.sum() ** 2 / np.square(variances).sum()  # Satterthwaite's degrees.
    return float((ndtri(_TAIL) / stdtrit(freedom, _TAIL)) ** 2)


def _effective_count(score: float, group_influences: Floats, group_weights: Floats) -> float:
    """Returns the sample size, as if half a group more were right, and half a group wrong.

    Among few groups none may happen to fail as a whole, and that must not count as independence.
    """
    variance = np.square(group_influences).sum()
    group = np.square(group_weights).sum()
    centre = (score + group / 2) / (1 + group)
    variance += group**2 * (centre**2 + (1 - centre) ** 2) / 2
    return float(centre * (1 - centre) * (1 + group) ** 2 / variance)


def _clopper_pearson(share: float, count: float) -> Interval:
    right, wrong = share * count, (1 - share) * count
    return (
        float(betaincinv(right, wrong + 1, _TAIL)) if right > 0 else 0.0,
        float(betaincinv(right + 1, wrong, 1 - _TAIL)) if wrong > 0 else 1.0,
    )
