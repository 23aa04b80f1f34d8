"""Meta-training of the paper's LSTM: truncated backpropagation, one window at a time."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from exact_core.federated.baselines import Adam
from exact_core.federated.learner import Learner, RoundPosition, sampled_strata
from exact_core.federated.optimizee import Optimizee, TrainingProblem, progress_of
from exact_core.federated.rows import Rows
from exact_core.formats.document import Reader, Writer
from exact_core.formats.optimizer import restore_optimizer_state, write_optimizer_state
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.lstm import WEIGHT_COUNT, Window
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer, Stepper

# An episode has stalled unless it beats its first loss, and guessing, by this share. On skewed
# labels an optimizer can settle for teaching a model the classes' shares and nothing else.
_LEAST_PROGRESS = 0.02


def sample_coordinates(
    widths: Sequence[int], budget: int, draws: Stream
) -> tuple[array[int], array[float]]:
    """Return a stratified sample, with weights that keep the estimate unbiased."""
    chosen, importance = array("I"), array("f")
    for tensor, taken in sampled_strata(widths, budget, draws).items():
        chosen.extend(taken)
        importance += array("f", [(tensor.stop - tensor.start) / len(taken)]) * len(taken)
    return chosen, importance


def window_gradient(
    model: Optimizee, stepper: Stepper, steps: int, draws: Stream, held_out: Rows | None = None
) -> array[float]:
    """Train the model for `steps`, and return the meta-gradient of the losses after them.

    Those are its training losses, or else its losses on the `held_out` rows.
    """
    problem = model.problem
    sample = sample_coordinates(problem.widths, problem.training.sampled_coordinates, draws)
    window = Window(stepper.coordinates, *sample, steps)
    slopes = None
    for _ in range(steps):
        model.step(stepper)
        window.observe(model.gradients, slopes)
        slopes = model.held_out_gradient(held_out) if held_out else None
    model.measure()
    window.observe(model.gradients, slopes)
    return window.meta_gradient(stepper.optimizer.weights)


class Truncated(Learner):
    """After `patience` episodes in a row that stall or diverge, it starts again.

    It does so from the weights it was given, rewired to descend, and at half the rate. Fresh random
    weights would not do: their average with the other silos' weights is useless. Nor would a zero
    head: a deep or narrow model begins on a plateau, where an optimizer that hardly moves learns
    too slowly.
    """

    def __init__(
        self,
        start: Optimizer,
        problems: Sequence[TrainingProblem],
        seed: int,
        position: RoundPosition,
    ) -> None:
        super().__init__(start, problems, seed, position)
        self._start = start
        self._begin_episode()

    @property
    def progress(self) -> float:
        within = 0 if self.done else len(self.model.losses) / self.training.horizon
        return (self.episode + within) / self.training.episodes

    def advance(self) -> None:
        step = len(self.model.losses)
        steps = min(self.training.unroll, self.training.horizon - step)
        draws = Stream(self._episode_seed, "coordinates", step)
        gradient = window_gradient(self.model, self.stepper, steps, draws, self._held_out)
        if self.model.diverged or not all_finite(gradient):
            self._end_episode(stalled=True)
            return
        self._update(gradient)
        self.stepper.optimizer = self.optimizer
        if step + steps == self.training.horizon:
            progress = progress_of(self.model.losses, self.model.problem.prior_loss)
            self._end_episode(stalled=progress < _LEAST_PROGRESS)

    def write(self, writer: Writer) -> None:
        super().write(writer)
        if not self.done:
            write_optimizee(writer, self.model, self.stepper)

    def restore(self, reader: Reader) -> None:
        super().restore(reader)
        if not self.done:
            self._begin_episode()
            restore_optimizee(reader, self.model, self.stepper)
            if len(self.model.losses) == self.training.horizon:
                raise reader.error("the episode is already over")

    def _begin_episode(self) -> None:
        problem, self._held_out, self._episode_seed = self._episode()
        self.model = Optimizee(problem, self._episode_seed)
        self.stepper = Stepper(self.optimizer, problem.parameter_count)

    def _end_episode(self, *, stalled: bool) -> None:
        self.episode += 1
        self.stalls = self.stalls + 1 if stalled else 0
        if self.stalls == self.training.patience:
            self.optimizer = self._start.rewired_to_descend()
            self.meta_adam = Adam(0, WEIGHT_COUNT)
            self.stalls, self.restarts = 0, self.restarts + 1
        if not self.done:
            self._begin_episode()


def write_optimizee(writer: Writer, model: Optimizee, stepper: Stepper) -> None:
    writer.record("step", len(model.losses))
    # Before the first step, the seed says it all.
    if model.losses:
        writer.floats("losses", model.losses)
        writer.floats("parameters", model.parameters)
        write_optimizer_state(writer, stepper.state)


def restore_optimizee(reader: Reader, model: Optimizee, stepper: Stepper) -> None:
    if steps := reader.value("step", Annotated[int, Meta(ge=0, le=model.problem.training.horizon)]):
        model.losses = reader.floats("losses", steps)
        model.parameters = reader.floats("parameters", len(model.parameters))
        restore_optimizer_state(reader, stepper.state)
