"""The hand-made optimizers, with PyTorch's definitions, and the search for their best rates."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from exact_core import corrected_adamw
from exact_core.kernel.descent import adam_step, add_scaled


class SGD:
    def __init__(self, rate: float, count: int) -> None:
        self.rate = rate

    def step(self, parameters: array[float], gradients: array[float]) -> None:
        add_scaled(parameters, gradients, -self.rate)


class Adam:
    """Adam. `faded` holds each decay to the power of the step count, for the bias correction."""

    decays, epsilon = (0.9, 0.999), 1e-8

    def __init__(self, rate: float, count: int) -> None:
        self.rate = rate
        self.means = array("f", [0]) * count
        self.squares = array("f", [0]) * count
        self.faded = (1.0, 1.0)

    def step(self, parameters: array[float], gradients: array[float]) -> None:
        self.faded = (self.faded[0] * self.decays[0], self.faded[1] * self.decays[1])
        correction = math.sqrt(1 - self.faded[1])
        adam_step(
            parameters,
            gradients,
            self.means,
            self.squares,
            rate=self.rate * correction / (1 - self.faded[0]),
            mean_decay=self.decays[0],
            square_decay=self.decays[1],
            epsilon=self.epsilon * correction,
        )


class RMSprop(Adam):
    """RMSprop, written as Adam without momentum or bias correction."""

    decays = (0.0, 0.99)

    def __init__(self, rate: float, count: int) -> None:
        super().__init__(rate, count)
        self.faded = (0.0, 0.0)


class Baseline(NamedTuple):
    start: Callable[[float, int], SGD | Adam]
    default_rate: float


class Annealed:
    """A hand-made optimizer whose rate falls linearly to zero, with decoupled weight decay."""

    def __init__(
        self,
        start: Callable[[float, int], SGD | Adam],
        rate: float,
        decay: float,
        steps: int,
        widths: Sequence[int],
    ) -> None:
        tensors = list(corrected_adamw.tensors_of(widths))
        self._rule, self._decay = start(rate, tensors[-1].stop), decay
        self._decayed = [it for it in tensors if decay and not it.is_bias]
        self._rates = (rate * (1 - step / steps) for step in range(steps))

    def step(self, parameters: array[float], gradients: array[float]) -> None:
        self._rule.rate = next(self._rates)
        for weights in (it.of(parameters) for it in self._decayed):
            add_scaled(weights, weights, -self._rule.rate * self._decay)
        self._rule.step(parameters, gradients)


class ShortAdam(Adam):
    """The Adam that the learned optimizer corrects, whose memory suits a short run."""

    decays = corrected_adamw.MEAN_DECAY, corrected_adamw.SQUARE_DECAY
    epsilon = corrected_adamw.EPSILON


BASELINES = {
    "adam": Baseline(Adam, 0.001),
    "rmsprop": Baseline(RMSprop, 0.01),
    "sgd": Baseline(SGD, 0.001),
}

Choice = tuple[float, float]
"""A rate and a weight decay."""

_RATES = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
PLAIN_GRID = tuple(product(_RATES, [0.0]))
ADAMW_GRID = tuple(product(_RATES[2:7], (0.0, 0.03, 0.1, 0.3, 1.0)))
_FINE_FACTORS = (0.5, 0.7, 1.4, 2.0)
FINE_TRIES = 2 * len(_FINE_FACTORS)


def best_choice(grid: Sequence[Choice], loss_at: Callable[[float, float], float]) -> Choice:
    """Return the grid's choice with the lowest loss, refined in its rate and then its decay."""
    loss = cache(lambda choice: loss_at(*choice))
    rate, decay = min(grid, key=loss)
    rate, decay = min(((round(rate * it, 9), decay) for it in (1, *_FINE_FACTORS)), key=loss)
    return min(((rate, round(decay * it, 9)) for it in (1, *_FINE_FACTORS)), key=loss)
