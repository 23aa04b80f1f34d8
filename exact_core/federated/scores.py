"""How well an optimizer trains fresh models."""

from __future__ import annotations

import statistics
from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf, isfinite

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, astuple

from exact_core.federated.baselines import SGD, Adam, Annealed, Choice
from exact_core.federated.optimizee import Optimizee, TrainingProblem, Updater, mean
from exact_core.federated.rows import FOLDS, Rows
from exact_core.federated.whole_episodes import scheduled
from exact_core.kernel.descent import add_scaled
from exact_core.optimizer import Optimizer, Stepper
from exact_core.training.prediction import LEAST_PROBABILITY

MakeUpdater = Callable[[int], Updater]


class Scores(Struct, frozen=True):
    """An optimizer's scores, all None if it diverged.

    `mean_loss` is over the training batches, and the rest are on the test rows.

    Test rows of a single class have no `auc`.
    """

    mean_loss: float | None = None
    final_loss: float | None = None
    accuracy: float | None = None
    f1: float | None = None
    auc: float | None = None


class Summary(Scores, frozen=True, kw_only=True):
    """Means over silos and seeds. `spread` is the standard deviation over seeds."""

    spread: Scores
    curve: list[float]
    silos: dict[int, Scores]
    rates: dict[int, float]


@dataclass(frozen=True)
class Trial:
    """One model's training. A diverged one has no curve."""

    scores: Scores
    curve: Sequence[float] = ()


@dataclass(frozen=True)
class Record:
    """An optimizer's trials on one silo's model, in the order of their seeds."""

    trials: list[Trial]
    rate: float | None = None


def trained(
    problem: TrainingProblem, make_updater: MakeUpdater, seed: int, steps: int
) -> Optimizee:
    model = Optimizee(problem, seed)
    model.train(make_updater(problem.parameter_count), steps)
    return model


class _AnnealedLstm:
    def __init__(self, optimizer: Optimizer, steps: int, count: int) -> None:
        self._stepper = Stepper(optimizer, count)
        self._shares = (1 - step / steps for step in range(steps))

    def step(self, parameters: array[float], gradients: array[float]) -> None:
        add_scaled(parameters, self._stepper.update(parameters, gradients), next(self._shares))


def learned_updater(optimizer: Optimizer, problem: TrainingProblem, steps: int) -> MakeUpdater:
    """Return a maker of updaters whose steps fall to zero, as AdamW's do.

    The paper's LSTM with the paper's meta-loss is used as in the paper, without a schedule.
    """
    if optimizer.corrects_adamw:
        return lambda _: scheduled(optimizer, problem, steps)
    if problem.training.meta_loss == "training":
        return partial(Stepper, optimizer)
    return partial(_AnnealedLstm, optimizer, steps)


def annealed(
    start: Callable[[float, int], SGD | Adam], choice: Choice, problem: TrainingProblem, steps: int
) -> MakeUpdater:
    return lambda _: Annealed(start, *choice, steps, problem.widths)


class Validation:
    """Scores optimizers by cross-validation on a problem's rows. Each seed takes the next fold."""

    def __init__(self, problem: TrainingProblem, seeds: Sequence[int], steps: int) -> None:
        self._steps = steps
        self._parts = {
            seed: problem.split(seeds[turn - turn % FOLDS], steps, turn % FOLDS)
            for turn, seed in enumerate(seeds)
        }

    def loss(self, make_updater: MakeUpdater) -> float:
        losses = []
        for seed, (problem, held_out) in self._parts.items():
            model = trained(problem, make_updater, seed, self._steps)
            losses.append(inf if model.diverged else _smoothed_loss(model, held_out))
        return mean(losses)


def _smoothed_loss(model: Optimizee, rows: Rows) -> float:
    """Return the loss as if one more row were wrong.

    A few rows can all be right by luck, and would reward overconfidence.
    """
    if rows.targets:
        return loss if isfinite(loss := model.classify(rows)[0]) else inf
    table = np.reshape(model.probabilities(rows), (len(rows), -1)).astype(np.float64)
    surprise = -np.log(table.clip(LEAST_PROBABILITY))
    own = surprise[np.arange(len(rows)), rows.classes]
    loss = float((own.sum() + surprise.mean()) / (len(rows) + 1))
    return loss if isfinite(loss) else inf


def score_on_test(model: Optimizee, test: Rows) -> Trial:
    from exact_core.assessment.measures import auc_of  # Its libraries are slow to load.

    loss, predicted = model.classify(test)
    if model.diverged or not isfinite(loss):
        return Trial(Scores())
    accuracy = mean([guess == truth for guess, truth in zip(predicted, test.classes, strict=True)])
    table = np.reshape(model.probabilities(test), (len(test), -1))
    f1, auc = macro_f1(test.classes, predicted), auc_of(table, np.array(test.classes, np.intp))
    scores = Scores(mean(model.losses), loss, accuracy, f1, auc.value if auc else None)
    return Trial(scores, model.losses[:])


def macro_f1(actual: Sequence[int], predicted: Sequence[int]) -> float:
    """Return the mean F1 of the classes that occur or are predicted."""
    hits = Counter(truth for truth, guess in zip(actual, predicted, strict=True) if truth == guess)
    mentions = Counter(actual) + Counter(predicted)
    return mean([2 * hits[label] / count for label, count in mentions.items()])


def summarise(records: dict[int, Record]) -> Summary:
    trials = {silo: record.trials for silo, record in records.items()}
    by_seed = [
        _combined(mean, [trial.scores for trial in of_seed])
        for of_seed in zip(*trials.values(), strict=True)
    ]
    curves = [trial.curve for of_silo in trials.values() for trial in of_silo]
    return Summary(
        **asdict(_combined(mean, by_seed)),
        spread=_combined(_deviation, by_seed),
        curve=list(map(mean, zip(*curves, strict=True))) if all(curves) else [],
        silos={silo: _combined(mean, [trial.scores for trial in trials[silo]]) for silo in trials},
        rates={silo: record.rate for silo, record in records.items() if record.rate is not None},
    )


def _combined(combine: Callable[[Sequence[float]], float], scores: list[Scores]) -> Scores:
    """Combine the runs' scores, or return none if one diverged.

    A mean of only the runs that held would flatter an optimizer that diverges.
    """
    columns = zip(*map(astuple, scores), strict=True)
    known = ([value for value in column if value is not None] for column in columns)
    return (
        Scores() if Scores() in scores else Scores(*(combine(it) if it else None for it in known))
    )


def _deviation(values: Sequence[float]) -> float:
    return statistics.stdev(values) if len(values) > 1 else 0.0
