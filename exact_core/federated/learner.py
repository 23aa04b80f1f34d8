"""A round of meta-training, as far as it is the same for both forms of optimizer."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta

from exact_core.corrected_adamw import Tensor, tensors_of
from exact_core.federated.baselines import Adam
from exact_core.federated.optimizee import TrainingProblem
from exact_core.federated.rows import Rows
from exact_core.formats.document import Reader, Writer
from exact_core.formats.optimizer import read_optimizer_records, write_optimizer_records
from exact_core.kernel.descent import add_scaled
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer

_Faded = Annotated[float, Meta(ge=0, le=1)]


@dataclass(frozen=True)
class RoundPosition:
    """Where a round lies in its federation; both count from one."""

    round: int = 1
    rounds: int = 1

    def rate_factor(self, share_of_round: float) -> float:
        """Return the rate's multiplier, which falls from one to zero over the second half."""
        return min(1.0, 2 * (1 - (self.round - 1 + share_of_round) / self.rounds))


class Learner(ABC):
    """One round of meta-training, whose episodes take the problems in turn.

    Its checkpoint may hold a model's weights, so it stays at its site.
    """

    adam_type = Adam

    def __init__(
        self,
        start: Optimizer,
        problems: Sequence[TrainingProblem],
        seed: int,
        position: RoundPosition,
    ) -> None:
        self.training, self.optimizer = problems[0].training, start
        self.meta_adam = self.adam_type(0, len(start.weights))
        self.episode = self.stalls = self.restarts = 0
        self._problems, self._seed, self._position = problems, seed, position

    @property
    def done(self) -> bool:
        return self.episode == self.training.episodes

    @property
    def progress(self) -> float:
        return self.episode / self.training.episodes

    @abstractmethod
    def advance(self) -> None:
        """Find one meta-gradient, and update the optimizer."""

    def run(self) -> Optimizer:
        while not self.done:
            self.advance()
        return self.optimizer

    def write(self, writer: Writer) -> None:
        writer.record("episode", self.episode)
        writer.record("stalls", self.stalls)
        writer.record("restarts", self.restarts)
        write_optimizer_records(writer, self.optimizer)
        writer.record("meta_faded", *self.meta_adam.faded)
        writer.floats("meta_means", self.meta_adam.means)
        writer.floats("meta_squares", self.meta_adam.squares)

    def restore(self, reader: Reader) -> None:
        training, count = self.training, len(self.optimizer.weights)
        self.episode = reader.value("episode", Annotated[int, Meta(ge=0, le=training.episodes)])
        self.stalls = reader.value("stalls", Annotated[int, Meta(ge=0, lt=training.patience)])
        self.restarts = reader.value("restarts", Annotated[int, Meta(ge=0, le=self.episode)])
        self.optimizer = read_optimizer_records(reader)
        self.meta_adam.faded = reader.record("meta_faded", tuple[_Faded, _Faded])
        self.meta_adam.means = reader.floats("meta_means", count)
        self.meta_adam.squares = reader.floats("meta_squares", count)

    def _episode(self) -> tuple[TrainingProblem, Rows | None, int]:
        """Return this episode's problem, the rows that it holds out, and its seed."""
        problem = self._problems[self.episode % len(self._problems)]
        seed = Stream(self._seed, "episode", self.episode).bits()
        if self.training.meta_loss == "training":
            return problem, None, seed
        # Other rows in each episode, or the optimizer could learn these too.
        return *problem.split(seed, self.training.horizon), seed

    def _update(self, gradient: array[float]) -> None:
        factor = self._position.rate_factor(self.episode / self.training.episodes)
        self.meta_adam.rate = math.ldexp(self.training.meta_rate * factor, -self.restarts)
        updated = replace(self.optimizer, weights=self.optimizer.weights[:])
        self.meta_adam.step(updated.weights, _clipped(gradient))
        if updated.is_sound:
            self.optimizer = updated


def _clipped(gradient: array[float]) -> array[float]:
    """Return the gradient, clipped to a norm of one."""
    length = math.sqrt(math.fsum([value * value for value in gradient]))
    clipped = array("f", [0]) * len(gradient)
    add_scaled(clipped, gradient, 1 / max(length, 1))
    return clipped


def sampled_strata(
    widths: Sequence[int], budget: int, draws: Stream
) -> dict[Tensor, Sequence[int]]:
    """Return a sample of each tensor's coordinates. A budget of zero takes them all.

    The few output weights and biases carry much of the meta-gradient, and a uniform sample would
    miss them. So tensors get equal shares, at least one each; a small one is taken whole and leaves
    the rest of its share to the others.
    """
    tensors = sorted(tensors_of(widths), key=lambda it: it.stop - it.start)
    left, sample = budget or max(it.stop for it in tensors), dict[Tensor, Sequence[int]]()
    for done, tensor in enumerate(tensors):
        share, stratum = max(left // (len(tensors) - done), 1), range(tensor.start, tensor.stop)
        sample[tensor] = stratum if len(stratum) <= share else draws.sample(stratum, share)
        left -= len(sample[tensor])
    return sample
