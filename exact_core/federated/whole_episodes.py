"""Meta-training of the corrected AdamW: each episode is backpropagated whole, from its end."""

from __future__ import annotations

from array import array

from exact_core.corrected_adamw import Scheduled
from exact_core.federated.baselines import Adam
from exact_core.federated.learner import Learner, sampled_strata
from exact_core.federated.optimizee import Optimizee, TrainingProblem
from exact_core.federated.rows import Rows
from exact_core.kernel.corrector import Tape
from exact_core.kernel.descent import add_scaled
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.rng import Stream
from exact_core.optimizer import Optimizer

# The meta-loss is log(loss + this), so that an easy episode's luck does not outweigh the others.
_FLOOR = 0.1


class _QuickAdam(Adam):
    """A round has few episodes, so its memory is short."""

    decays = (0.8, 0.95)


def scheduled(optimizer: Optimizer, problem: TrainingProblem, steps: int) -> Scheduled:
    """Return it at work on a problem. A run beyond the horizon takes as much shorter steps."""
    rate = optimizer.scale * min(problem.training.horizon / steps, 1)
    return Scheduled(optimizer.weights, rate, problem.widths, len(problem.rows), steps)


def episode_gradient(
    model: Optimizee, optimizer: Optimizer, held_out: Rows, draws: Stream
) -> array[float]:
    """Train a fresh model to the horizon, and return the meta-gradient of its held-out loss."""
    problem, gradient = model.problem, array("f", [0]) * len(optimizer.weights)
    steps, budget = problem.training.horizon, problem.training.sampled_coordinates
    updater = scheduled(optimizer, problem, steps)
    sample = sampled_strata(problem.widths, budget, draws)
    tapes = {it: Tape(array("I", taken), model.parameters, steps) for it, taken in sample.items()}
    for _ in range(steps):
        model.step(updater)
        for tape in tapes.values():
            tape.observe(model.gradients)
    loss, slopes = model.loss_and_gradient(held_out)
    for tensor, tape in tapes.items():
        part = array("f", [0]) * len(gradient)
        tape.add_meta_gradient(updater.corrector, updater.moments[tensor], slopes, part)
        importance = (tensor.stop - tensor.start) / len(sample[tensor])
        add_scaled(gradient, part, importance / (loss + _FLOOR))
    return gradient


class WholeEpisodes(Learner):
    adam_type = _QuickAdam

    def advance(self) -> None:
        problem, held_out, seed = self._episode()
        model, draws = Optimizee(problem, seed), Stream(seed, "coordinates")
        gradient = episode_gradient(model, self.optimizer, held_out or problem.rows, draws)
        if all_finite(gradient):
            self._update(gradient)
        self.episode += 1
