"""The privacy accountant: from epsilon to cost and back, by the analytic Gaussian mechanism.

See Balle and Wang, "Improving the Gaussian Mechanism for Differential Privacy" (2018).
"""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from scipy.special import log_ndtr, ndtr

from exact_core.federated.privacy.noise import Noise
from exact_core.federated.privacy.terms import Limit

_SHARE_FOR_THE_COUNT = 0.02
# Few digits, so that every machine finds the same ones.
_UP, _DOWN = Context(4, ROUND_CEILING), Context(4, ROUND_FLOOR)


def limit_for(epsilon: float, delta: float) -> Limit:
    deviation = _least(lambda sigma: _is_private(sigma, epsilon, delta))
    return Limit(epsilon, delta, float(_DOWN.create_decimal_from_float(deviation**-2)))


def noise_for(limit: Limit, clip: float, steps: int) -> Noise:
    """Return the least noise that keeps so many steps, and the row count, within the limit."""

    def deviation(answers: int, share: float) -> float:
        exact = math.sqrt(answers / (share * limit.budget))
        return float(_UP.next_plus(_UP.create_decimal_from_float(exact)))

    return Noise(
        clip, deviation(steps, 1 - _SHARE_FOR_THE_COUNT), deviation(1, _SHARE_FOR_THE_COUNT)
    )


def epsilon_of(cost: float, delta: float) -> float:
    if not cost or _is_private(cost**-0.5, 0, delta):
        return 0.0
    return _least(lambda epsilon: _is_private(cost**-0.5, epsilon, delta))


def _is_private(sigma: float, epsilon: float, delta: float) -> bool:
    """Tells whether this deviation, at sensitivity 1, gives (epsilon, delta) privacy."""
    half, shift = 0.5 / sigma, epsilon * sigma
    return bool(ndtr(half - shift) - math.exp(epsilon + log_ndtr(-half - shift)) <= delta)


def _least(suffices: Callable[[float], bool]) -> float:
    """Finds the least positive number that suffices, by bisection from the safe side."""
    low, high = 0.0, 1.0
    while not suffices(high):
        low, high = high, 2 * high
    while low < (middle := (low + high) / 2) < high:
        low, high = (low, middle) if suffices(middle) else (middle, high)
    return high
