"""All that depends on what a network's outputs stand for."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.scores import Difference, Measure, Summary
from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.genome.chain import Head
from exact_core.genome.graph import Genome
from exact_core.genome.objective import Objective
from exact_core.training.prediction import answers

Answers = NDArray[np.float32]
"""What a network gives, as [example][output]."""
Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
HitTest = Callable[[Answers], NDArray[np.bool_]]


class Calibration(Protocol):
    def of_answers(self, table: Answers, /) -> Answers: ...
    def of_model(self, model: Model) -> Model: ...


@dataclass(frozen=True)
class Task(ABC):
    """A task with its outputs' `labels`. The last two fields are a calibrated model's.

    noun: what one output is called, and several.
    merit_name: of the figure that `merit` gives, which is 1 at best.
    measure: the one of its `differences` that is quoted alone.
    calibration_effect, interval_method: as the methods paragraph of a report words them.
    loss_of_a_mistake: on one example. A regression's errors are of every size, so it has none.
    usual_head: of the network that is trained unless another proves better.
    tolerates_changes: a shift, other lighting or a hidden part is taken to leave a target alone.
    """

    noun: ClassVar[tuple[str, str]]
    merit_name: ClassVar[str]
    loss_name: ClassVar[str]
    summary_type: ClassVar[type[Summary]]
    measure: ClassVar[Measure] = "auc"
    gives_probabilities: ClassVar[bool] = True
    calibration_effect: ClassVar[str] = "calibrated its probabilities"
    interval_method: ClassVar[str] = (
        "Clopper-Pearson 95% intervals at the effective sample size (Korn and Graubard, 1998)"
    )
    loss_of_a_mistake: ClassVar[float] = 1.5
    usual_head: ClassVar[Head] = "max"
    tolerates_changes: ClassVar[bool] = True

    labels: tuple[str, ...]
    objective: Objective
    class_weights: tuple[float, ...] = ()
    margins: tuple[float, ...] = ()

    def merit(self, score: Score) -> float:
        return score.accuracy

    @property
    @abstractmethod
    def chance(self) -> tuple[str, float]:
        """One of its summary's figures, and what guessing gets for that."""

    @abstractmethod
    def losses(self, table: Answers, examples: Examples) -> Floats:
        """Returns each example's loss, as the kernel has it."""

    @abstractmethod
    def merits(self, table: Answers, examples: Examples) -> Floats:
        """Returns each example's part in the merit, which is their mean."""

    @abstractmethod
    def logits(self, table: Answers) -> Floats:
        """Returns the answers on the scale on which networks are averaged, and evidence adds up."""

    @abstractmethod
    def from_logits(self, logits: Floats) -> Answers: ...

    @abstractmethod
    def calibration(
        self, table: Answers, examples: Examples, genome: Genome, evened: Sequence[int] = ()
    ) -> Calibration:
        """Fits one to held-out examples. `evened` are training labels that were drawn evenly."""

    @abstractmethod
    def assess(self, table: Answers, examples: Examples, folds: Rows | None = None) -> Summary:
        """Scores answers, with intervals. `folds` tell which of several models gave each."""

    @abstractmethod
    def differences(
        self, ours: Answers, other: Answers, examples: Examples
    ) -> dict[Measure, Difference]:
        """Returns how much better the first answers are. Targets that never vary cannot tell."""

    @abstractmethod
    def predictions(self, table: Answers) -> NDArray[Any]:
        """Returns the answers as decisions, by example."""

    @property
    @abstractmethod
    def columns(self) -> list[str]:
        """Those of a prediction in CSV."""

    @abstractmethod
    def cells(self, answer: Answers) -> list[str | float]:
        """Returns one example's prediction in the `columns`."""

    @abstractmethod
    def fields(self, answer: Answers) -> dict[str, Any]:
        """Returns one example's prediction for JSON."""

    @abstractmethod
    def spelled(self, values: NDArray[Any]) -> str:
        """Says in a few words what one example's answer, or its targets, stand for."""

    def truths(self, examples: Examples) -> NDArray[Any]:
        return np.frombuffer(examples.targets, np.float64).reshape(-1, len(self.labels))

    def named_predictions(self, table: Answers, names: NDArray[Any]) -> NDArray[Any]:
        """Returns the predictions, with an output's name wherever they would give its place."""
        return self.predictions(table)

    def assess_model(self, model: Model, examples: Examples) -> Summary:
        return self.assess(answers(model, examples), examples)

    def evidence_lost(self, plain: Answers, changed: Answers) -> Floats:
        """Returns how much of the reason for one plain answer each changed image lacks."""
        return np.asarray(np.abs(self.logits(changed) - self.logits(plain[None])).sum(axis=1))

    def guesses(self, count: int) -> Answers:
        """Returns the answers of one who knows only the training targets' means."""
        return np.tile(np.array(self.objective.scales, np.float32)[:, 0], (count, 1))

    def hit_test(self, plain: Answers, examples: Examples) -> tuple[HitTest, float | None]:
        """Returns what tells good answers from bad, and the plain ones' lead in hits over guessing.

        There is no lead if luck could explain it.
        """
        own, guessed = (self.losses(it, examples) for it in (plain, self.guesses(len(plain))))
        gains, usual = guessed - own, np.median(own)
        has_lead = gains.mean() > gains.std() / math.sqrt(len(gains))
        lead = len(gains) / 2 * float(gains.mean() / guessed.mean()) if has_lead else None
        return lambda table: self.losses(table, examples) <= usual, lead


def mean_of_known(values: Floats, axis: int) -> Floats:
    """Averages all but the gaps. With none known it gives 0."""
    is_known = ~np.isnan(values)
    return np.asarray(np.where(is_known, values, 0).sum(axis) / is_known.sum(axis).clip(1))
