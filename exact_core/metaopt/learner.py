"""Meta-training: episodes of truncated backpropagation, one window at a time."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, replace

from exact_core.kernel.descent import add_scaled
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.lstm import WEIGHT_COUNT, Window
from exact_core.kernel.rng import Stream
from exact_core.metaopt.baselines import Adam
from exact_core.metaopt.optimizee import Optimizee, Task, progress_of
from exact_core.metaopt.optimizer import Optimizer, Stepper
from exact_core.metaopt.sampling import sample_coordinates

# An episode has stalled unless it beats its first loss, and guessing, by this share. On skewed
# labels an optimizer can settle for teaching a model the classes' shares and nothing else.
_LEAST_PROGRESS = 0.02


@dataclass(frozen=True)
class Stage:
    """Where a round lies in its federation; both count from one."""

    round: int = 1
    rounds: int = 1

    def rate_factor(self, share_of_round: float) -> float:
        """Constant, then falling linearly to zero over the federation's second half."""
        return min(1.0, 2 * (1 - (self.round - 1 + share_of_round) / self.rounds))


def window_gradient(model: Optimizee, stepper: Stepper, steps: int, draws: Stream) -> array[float]:
    """Trains the model for `steps`, and returns the meta-gradient of the losses after them."""
    task = model.task
    sample = sample_coordinates(task.widths, task.training.sampled_coordinates, draws)
    window = Window(stepper.coordinates, *sample, steps)
    for _ in range(steps):
        model.step(stepper)
        window.observe(model.gradients)
    model.measure()
    window.observe(model.gradients)
    return window.meta_gradient(stepper.optimizer.weights)


def _clipped(gradient: array[float]) -> array[float]:
    """Shortened to a length of at most one."""
    length = math.sqrt(math.fsum([value * value for value in gradient]))
    clipped = array("f", [0]) * len(gradient)
    add_scaled(clipped, gradient, 1 / max(length, 1))
    return clipped


class Learner:
    """One round of meta-training, whose episodes take the tasks in turn.

    After `patience` episodes in a row that stall or diverge, it starts again from the weights it
    was given, rewired to descend, and at half the rate. Fresh random weights would not do: their
    average with the other silos' weights is useless. Nor would a zero head: a deep or narrow model
    begins on a plateau, where an optimizer that hardly moves learns too slowly.
    """

    def __init__(self, start: Optimizer, tasks: Sequence[Task], seed: int, stage: Stage) -> None:
        self.training = tasks[0].training
        self.optimizer = start
        self.meta_adam = Adam(0, WEIGHT_COUNT)
        self.episode = self.stalls = self.restarts = 0
        self._start, self._tasks, self._seed, self._stage = start, tasks, seed, stage
        self.begin_episode()

    @property
    def done(self) -> bool:
        return self.episode == self.training.episodes

    def begin_episode(self) -> None:
        task = self._tasks[self.episode % len(self._tasks)]
        self._episode_seed = Stream(self._seed, "episode", self.episode).bits()
        self.model = Optimizee(task, self._episode_seed)
        self.stepper = Stepper(self.optimizer, task.parameter_count)

    def advance(self) -> None:
        """One window, and the update that follows from it."""
        step = len(self.model.losses)
        steps = min(self.training.unroll, self.training.horizon - step)
        draws = Stream(self._episode_seed, "coordinates", step)
        gradient = window_gradient(self.model, self.stepper, steps, draws)
        if self.model.diverged or not all_finite(gradient):
            self._end_episode(stalled=True)
            return
        self._update(gradient)
        if step + steps == self.training.horizon:
            progress = progress_of(self.model.losses, self.model.task.guessing_loss)
            self._end_episode(stalled=progress < _LEAST_PROGRESS)

    def run(self) -> Optimizer:
        while not self.done:
            self.advance()
        return self.optimizer

    def _update(self, gradient: array[float]) -> None:
        factor = self._stage.rate_factor(self.episode / self.training.episodes)
        self.meta_adam.rate = math.ldexp(self.training.meta_rate * factor, -self.restarts)
        updated = replace(self.optimizer, weights=self.optimizer.weights[:])
        self.meta_adam.step(updated.weights, _clipped(gradient))
        if updated.is_sound:
            self.optimizer = self.stepper.optimizer = updated

    def _end_episode(self, *, stalled: bool) -> None:
        self.episode += 1
        self.stalls = self.stalls + 1 if stalled else 0
        if self.stalls == self.training.patience:
            self.optimizer = self._start.rewired_to_descend()
            self.meta_adam = Adam(0, WEIGHT_COUNT)
            self.stalls, self.restarts = 0, self.restarts + 1
        if not self.done:
            self.begin_episode()
