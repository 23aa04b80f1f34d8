"""A model in training: the thing that an optimizer is scored on."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Protocol

from exact_core.errors import SettingsError
from exact_core.federated.rows import Rows, Schema
from exact_core.federated.settings import MetaTraining
from exact_core.kernel.descent import add_scaled
from exact_core.kernel.elementary import log
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.perceptron import Perceptron
from exact_core.kernel.rng import Stream

# The LSTM's state for this many still fits in a checkpoint.
MAX_PARAMETERS = 700_000


class Updater(Protocol):
    """Any optimizer at work on one model."""

    def step(self, parameters: array[float], gradients: array[float]) -> None: ...


def parameter_count(widths: Sequence[int]) -> int:
    count = sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))
    if count > MAX_PARAMETERS:
        raise SettingsError(
            f"a {'-'.join(map(str, widths))} model has {count:,} parameters; "
            f"the limit is {MAX_PARAMETERS:,}"
        )
    return count


@dataclass(frozen=True)
class TrainingProblem:
    """A shape of model and the rows that it trains on."""

    schema: Schema
    hidden: tuple[int, ...]
    rows: Rows
    training: MetaTraining

    @property
    def widths(self) -> tuple[int, ...]:
        return self.schema.widths(self.hidden)

    @property
    def parameter_count(self) -> int:
        return parameter_count(self.widths)

    def split(self, seed: int, steps: int, fold: int = 0) -> tuple[TrainingProblem, Rows]:
        """Return the same problem with fewer rows, and the rows that are held out of it."""
        most = steps * self.training.batch_size
        rows, others = self.rows.split(Stream(seed, "held out"), most, fold)
        return replace(self, rows=rows), others

    @cached_property
    def prior_loss(self) -> float:
        """The loss of a model that knows only the classes' shares; infinite for a single class."""
        shares = [count / len(self.rows) for count in Counter(self.rows.classes).values()]
        return math.inf if len(shares) == 1 else -math.fsum(p * log(p) for p in shares)


def perceptron(
    schema: Schema, hidden: Sequence[int], activation: str, batch_size: int
) -> Perceptron:
    return Perceptron(
        schema.widths(hidden),
        schema.centres,
        schema.factors,
        rectified=activation == "relu",
        batch_size=batch_size,
        objective=schema.objective,
    )


class Optimizee:
    """A perceptron in training, whose seed fixes the first parameters and every batch.

    `losses` has the loss of each finished step's batch, before that step's update.
    """

    def __init__(self, problem: TrainingProblem, seed: int) -> None:
        self.problem = problem
        self.parameters = Stream(seed, "optimizee").normals(
            problem.parameter_count, problem.training.initial_deviation
        )
        self.gradients = array("f", [0]) * problem.parameter_count
        self.losses = array("f")
        self._seed = seed
        self._network = perceptron(
            problem.schema, problem.hidden, problem.training.activation, problem.training.batch_size
        )

    def measure(self) -> float:
        """Return the next step's loss, and put its gradient into `gradients`."""
        rows, draws = self.problem.rows, Stream(self._seed, "batch", len(self.losses))
        return self._network.gradient(
            self.parameters, rows.values, rows.classes, draws, self.gradients, rows.targets
        )

    def held_out_gradient(self, rows: Rows) -> array[float]:
        """Return the gradient of the loss on a batch of other rows."""
        slopes = array("f", [0]) * len(self.parameters)
        draws = Stream(self._seed, "held-out batch", len(self.losses))
        self._network.gradient(self.parameters, rows.values, rows.classes, draws, slopes)
        return slopes

    def loss_and_gradient(self, rows: Rows) -> tuple[float, array[float]]:
        """Return the mean loss on all these rows, and its gradient."""
        sums, slopes = (array("f", [0]) * len(self.parameters) for _ in range(2))
        self._network.clipped_sum(self.parameters, rows.values, rows.classes, math.inf, sums)
        add_scaled(slopes, sums, 1 / len(rows))
        return self.classify(rows)[0], slopes

    def step(self, updater: Updater) -> None:
        self.losses.append(self.measure())
        updater.step(self.parameters, self.gradients)

    def train(self, updater: Updater, steps: int) -> None:
        for _ in range(steps):
            self.step(updater)

    @property
    def diverged(self) -> bool:
        return not (all_finite(self.parameters) and all_finite(self.losses))

    def classify(self, rows: Rows) -> tuple[float, array[int]]:
        """Return the mean loss on `rows`, and the class that the model gives each."""
        return self._network.classify(self.parameters, rows.values, rows.classes, rows.targets)

    def probabilities(self, rows: Rows) -> array[float]:
        return self._network.probabilities(self.parameters, rows.values)


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def progress_of(losses: Sequence[float], bar: float = math.inf) -> float:
    """Return the share of the first loss, or of a lower `bar`, that is gone in the last fifth."""
    first, late = min(losses[0], bar), mean(losses[-max(len(losses) // 5, 1) :])
    return 1 - late / first if first > 0 else 0.0
