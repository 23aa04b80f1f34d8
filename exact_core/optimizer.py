"""A learned optimizer, and its use on a model."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from msgspec import Meta

from exact_core import corrected_adamw
from exact_core.corrected_adamw import OpenEnded
from exact_core.kernel import corrector, lstm
from exact_core.kernel.buffers import aligned_zeros
from exact_core.kernel.rng import Stream

Inputs = Literal["adamw", "adam", "log-sign"]
Scale = Annotated[float, Meta(gt=0, le=100)]

# Training stays far below this, and no sum inside the LSTM can overflow under it.
LARGEST_WEIGHT = 1000.0


def weight_count(inputs: Inputs) -> int:
    return corrector.WEIGHT_COUNT if inputs == "adamw" else lstm.WEIGHT_COUNT


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """A learned optimizer: a coordinate-wise LSTM (Andrychowicz et al., 2016).

    Under `adamw` inputs it corrects an AdamW whose rate is `scale`. Under the others, an update is
    `scale` times its output.
    """

    inputs: Inputs
    scale: float
    weights: array[float]

    @classmethod
    def untrained(cls, inputs: Inputs, scale: float, seed: int) -> Optimizer:
        """Return an optimizer whose head is zero, so that it corrects or moves nothing.

        A random head moves all parameters one way, and training stalls.
        """
        kernel, deviation = (corrector, 0.25) if inputs == "adamw" else (lstm, 0.13)
        weights = Stream(seed, "optimizer").normals(kernel.WEIGHT_COUNT, deviation)
        weights[-kernel.HEAD_WEIGHT_COUNT :] = array("f", [0]) * kernel.HEAD_WEIGHT_COUNT
        return cls(inputs=inputs, scale=scale, weights=weights)

    def rewired_to_descend(self) -> Optimizer:
        """Return a copy that takes small steps against the gradient, whatever its other weights."""
        weights = self.weights[:]
        lstm.wire_descent(weights)
        return replace(self, weights=weights)

    @property
    def is_sound(self) -> bool:
        return all(abs(weight) <= LARGEST_WEIGHT for weight in self.weights)

    @property
    def corrects_adamw(self) -> bool:
        return self.inputs == "adamw"

    @property
    def step_operations(self) -> int:
        """For one parameter and one step. The paper's LSTM has its products, and 200 gates."""
        if self.corrects_adamw:
            return corrected_adamw.STEP_OPERATIONS
        return 2 * lstm.WEIGHT_COUNT + 200 * 16

    def state_size(self, count: int) -> int:
        """Return how many floats it remembers of so many parameters."""
        return OpenEnded.state_size(count) if self.corrects_adamw else lstm.state_size(count)

    def at_work(self, count: int, state: memoryview[float] | None = None) -> Stepper | OpenEnded:
        """Return it at work on any model of `count` parameters, from a given or a blank state."""
        state = aligned_zeros(self.state_size(count)) if state is None else state
        if self.corrects_adamw:
            return OpenEnded(self.weights, self.scale, state)
        return Stepper(self, count, state)


class Stepper:
    """The paper's LSTM at work on one model of `count` parameters."""

    def __init__(
        self, optimizer: Optimizer, count: int, state: memoryview[float] | None = None
    ) -> None:
        self.optimizer = optimizer
        self.coordinates = lstm.Coordinates(
            count, normalised=optimizer.inputs == "adam", scale=optimizer.scale, state=state
        )
        self.state = self.coordinates.state

    def step(self, parameters: array[float], gradients: array[float]) -> None:
        """Move the parameters in place. A gradient that is not finite leaves NaN."""
        self.coordinates.step(self.optimizer.weights, parameters, gradients)

    def update(self, parameters: array[float], gradients: array[float]) -> array[float]:
        """Return what to add to the parameters."""
        self.step(update := array("f", [0]) * len(parameters), gradients)
        return update
