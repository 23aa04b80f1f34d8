"""How well an optimizer trains fresh models."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite

from msgspec import Struct
from msgspec.structs import asdict, astuple

from exact_core.federated.optimizee import Optimizee, TrainingProblem, Updater, mean
from exact_core.federated.rows import Rows

MakeUpdater = Callable[[int], Updater]


class Scores(Struct, frozen=True):
    """`mean_loss` is over the training batches, the rest on the test rows. None if diverged."""

    mean_loss: float | None = None
    final_loss: float | None = None
    accuracy: float | None = None
    f1: float | None = None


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


def score_on_test(model: Optimizee, test: Rows) -> Trial:
    loss, predicted = model.classify(test)
    if model.diverged or not isfinite(loss):
        return Trial(Scores())
    accuracy = mean([guess == truth for guess, truth in zip(predicted, test.classes, strict=True)])
    scores = Scores(mean(model.losses), loss, accuracy, macro_f1(test.classes, predicted))
    return Trial(scores, model.losses[:])


def macro_f1(actual: Sequence[int], predicted: Sequence[int]) -> float:
    """The mean F1 of the classes that occur or are predicted."""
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
    """A mean of only the runs that held would flatter an optimizer that diverges."""
    columns = zip(*map(astuple, scores), strict=True)
    return Scores() if Scores() in scores else Scores(*map(combine, columns))


def _deviation(values: Sequence[float]) -> float:
    return statistics.stdev(values) if len(values) > 1 else 0.0
