"""What the NumPy and PyTorch optimizers share."""

import math
from array import array
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exact_core.errors import ExactError, FormatError
from exact_core.formats.optimizer import read_optimizer

Floats = NDArray[np.float32]

# Its square is still a single-precision number.
_LARGEST_GRADIENT = 1e19


class Rule:
    """An optimizer file. The caller keeps each state, so that it can be saved with the model."""

    def __init__(self, path: str | PathLike[str]) -> None:
        try:
            self._optimizer = read_optimizer(Path(path).read_bytes())
        except FormatError as error:
            raise FormatError(f"{path}: {error}") from None

    def blank_state(self, count: int) -> Floats:
        return np.zeros(self._optimizer.state_size(count), np.float32)

    def update(self, state: Floats, parameters: ArrayLike, gradient: Floats) -> Floats:
        """Returns what to add to the parameters, and moves `state` on in place."""
        if not gradient.size:
            return gradient
        stepper = self._optimizer.at_work(gradient.size, state.data.cast("B").cast("f"))
        flat = (array("f", np.asarray(it, np.float32).tobytes()) for it in (parameters, gradient))
        return np.frombuffer(stepper.update(*flat), np.float32).reshape(gradient.shape)


def checked_gradient(gradient: ArrayLike) -> Floats:
    """Refuses a gradient that is not finite, which would stay in the LSTM's state for ever."""
    values = np.asarray(gradient)
    if np.iscomplexobj(values) or not float(np.abs(values).max(initial=0)) <= _LARGEST_GRADIENT:
        raise ExactError(
            f"a gradient is NaN, complex or above {_LARGEST_GRADIENT:g}, so no step was taken"
        )
    return values.astype(np.float32, copy=False)


def checked_rate(rate: float) -> float:
    if not 0 <= rate < math.inf:
        raise ExactError(f"lr must be zero or more, not {rate}")
    return rate
