"""A scheduled AdamW, whose rate and decay a learned LSTM corrects for each coordinate."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from exact_core.kernel.corrector import Corrector, state_size
from exact_core.kernel.descent import add_scaled
from exact_core.kernel.elementary import exp, log

MEAN_DECAY, SQUARE_DECAY, WEIGHT_DECAY = 0.9, 0.95, 0.1
# With less, weights that hardly get a gradient take full steps, and some federations learn badly.
EPSILON = 1e-2
# Floating-point operations for one parameter and one step.
STEP_OPERATIONS = 200

_STEPS_PER_LSTM = 5
_USUAL_ROWS, _USUAL_FAN_IN = 200, 30
# The LSTM's inputs stay near those that it can have learned from.
_LARGEST_LOG = 4.0
# By then Adam's bias correction is over.
_SETTLED = 1000
_OPEN_ENDED_SHARE = 0.3


class Tensor(NamedTuple):
    """A layer's weights or its biases, by their places among a model's parameters."""

    start: int
    stop: int
    fan_in: int
    is_bias: bool = False
    is_last: bool = False

    def of(self, values: array[float]) -> memoryview[float]:
        return memoryview(values)[self.start : self.stop]  # type: ignore[return-value]


def tensors_of(widths: Sequence[int]) -> Iterator[Tensor]:
    """Yield a perceptron's tensors."""
    start = 0
    for layer, (inputs, outputs) in enumerate(pairwise(widths), 2):
        for size, is_bias in (inputs * outputs, False), (outputs, True):
            yield Tensor(start, start := start + size, inputs, is_bias, layer == len(widths))


def _moment(
    tensor: Tensor, rows: int, step: int, progress: float, rate: float, decay: float
) -> tuple[float, ...]:
    """Return the fields of the kernel's `moment`."""
    shares = ((1 - it) / (1 - exp((step + 1) * log(it))) for it in (MEAN_DECAY, SQUARE_DECAY))
    sizes = rows / _USUAL_ROWS, tensor.fan_in / _USUAL_FAN_IN
    logs = (max(-_LARGEST_LOG, min(log(it), _LARGEST_LOG)) for it in sizes)
    context = 2 * progress - 1, *logs, tensor.is_bias, tensor.is_last, 1
    return *shares, rate, 0 if tensor.is_bias else decay, step % _STEPS_PER_LSTM == 0, *context


@lru_cache(256)
def moments(tensor: Tensor, rows: int, steps: int, rate: float) -> array[float]:
    """Return those of a whole run, in which the rate falls linearly to zero."""
    each = (
        _moment(tensor, rows, step, step / steps, rate * (1 - step / steps), WEIGHT_DECAY)
        for step in range(steps)
    )
    return array("f", chain.from_iterable(each))


class Scheduled:
    """The optimizer at work on a perceptron that learns from so many `rows` for so many `steps`."""

    def __init__(
        self, weights: array[float], rate: float, widths: Sequence[int], rows: int, steps: int
    ) -> None:
        self.corrector, self._steps, self._step = Corrector(weights), steps, 0
        self.moments = {it: moments(it, rows, steps, rate) for it in tensors_of(widths)}
        self._states = [array("f", [0]) * state_size(it.stop - it.start) for it in self.moments]

    def step(self, parameters: array[float], gradients: array[float]) -> None:
        for (tensor, run), state in zip(self.moments.items(), self._states, strict=True):
            size = len(run) // self._steps
            now = run[self._step * size : (self._step + 1) * size]
            self.corrector.step(now, state, tensor.of(parameters), tensor.of(gradients))
        self._step += 1


class OpenEnded:
    """The optimizer at work on a model of unknown shape, in a run of unknown length.

    It acts as in the middle of a run, with shorter steps and no decay. `state` ends with the step.
    """

    def __init__(self, weights: array[float], rate: float, state: memoryview[float]) -> None:
        self._corrector, self._rate, self.state = Corrector(weights), rate, state

    @staticmethod
    def state_size(count: int) -> int:
        return state_size(count) + 1

    def update(self, parameters: array[float], gradients: array[float]) -> array[float]:
        """Return what to add to the parameters."""
        step, count, moved = int(self.state[-1]), len(parameters), parameters[:]
        tensor, rate = Tensor(0, count, math.isqrt(count)), _OPEN_ENDED_SHARE * self._rate
        now = array("f", _moment(tensor, _USUAL_ROWS, step, 0.5, rate, 0))
        self._corrector.step(now, self.state[:-1], moved, gradients)
        self.state[-1] = step + 1 - _STEPS_PER_LSTM * (step > _SETTLED)
        add_scaled(moved, parameters, -1)
        return moved
