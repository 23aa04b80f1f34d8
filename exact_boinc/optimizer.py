"""A learned optimizer for NumPy arrays."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from exact_boinc._rule import Rule, checked_gradient, checked_rate
from exact_core.errors import ExactError

__all__ = ["LearnedOptimizer"]


class LearnedOptimizer:
    """Moves a list of float arrays in place, by the `.optimizer` file at `path`.

    `lr` multiplies every update, and may be changed between steps.
    """

    def __init__(
        self,
        parameters: Sequence[NDArray[np.floating[Any]]],
        path: str | PathLike[str],
        *,
        lr: float = 1.0,
    ) -> None:
        self._parameters = list(parameters)
        if isinstance(parameters, np.ndarray) or not all(map(_is_movable, self._parameters)):
            raise ExactError("the parameters must be a list of writable NumPy arrays of floats")
        self.lr = checked_rate(lr)
        self._rule = Rule(path)
        self._states = [self._rule.blank_state(values.size) for values in self._parameters]

    def step(self, gradients: Sequence[ArrayLike]) -> None:
        """Takes the mean loss's gradient for each array. If one is refused, nothing moves."""
        checked = list(map(checked_gradient, gradients))
        given = [gradient.shape for gradient in checked]
        if given != (shapes := [values.shape for values in self._parameters]):
            raise ExactError(f"the gradients have shapes {given}, but the parameters {shapes}")
        for values, state, gradient in zip(self._parameters, self._states, checked, strict=True):
            values += self.lr * self._rule.update(state, values, gradient)


def _is_movable(values: object) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind == "f" and values.flags.writeable
