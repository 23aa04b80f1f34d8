"""Classification: each example is of one class."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.calibration import Correction, correction, has_temperature
from exact_core.assessment.scores import Assessment, Difference, Headline, Measure
from exact_core.data.examples import Examples
from exact_core.genome.graph import Genome
from exact_core.tasks.task import Answers, Floats, HitTest, Rows, Task
from exact_core.training.prediction import LEAST_PROBABILITY, guesses_from, losses


class Classes(Task):
    noun = "class", "classes"
    merit_name, loss_name = "accuracy", "cross entropy"
    summary_type = Headline

    def truths(self, examples: Examples) -> Rows:
        return np.array(examples.labels, np.intp)

    @property
    def chance(self) -> tuple[str, float]:
        return "balanced_accuracy", 1 / len(self.labels)

    def losses(self, table: Answers, examples: Examples) -> Floats:
        return losses(table, self.truths(examples))

    def merits(self, table: Answers, examples: Examples) -> Floats:
        return np.asarray(self.predictions(table) == self.truths(examples), np.float64)

    def logits(self, table: Answers) -> Floats:
        return np.asarray(np.log(table.clip(LEAST_PROBABILITY), dtype=np.float64))

    def from_logits(self, logits: Floats) -> Answers:
        return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=1)[:, None]), np.float32)

    def calibration(
        self, table: Answers, examples: Examples, genome: Genome, evened: Sequence[int] = ()
    ) -> Correction:
        return correction(table, examples, evened, has_temperature(genome))

    def assess(self, table: Answers, examples: Examples, folds: Rows | None = None) -> Assessment:
        from exact_core.assessment.measures import assess  # Its libraries are slow to load.

        return assess(table, examples, self.labels, self.predictions(table), folds)

    def differences(
        self, ours: Answers, other: Answers, examples: Examples
    ) -> dict[Measure, Difference]:
        from exact_core.assessment.differences import of_classes
        from exact_core.assessment.intervals import groups_of

        return of_classes(ours, other, self.truths(examples), groups_of(examples))

    def predictions(self, table: Answers) -> Rows:
        return guesses_from(table, self.class_weights)

    def named_predictions(self, table: Answers, names: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(names[self.predictions(table)])

    @property
    def columns(self) -> list[str]:
        return ["label", "probability"]

    def cells(self, answer: Answers) -> list[str | float]:
        [guess] = self.predictions(answer[None])
        return [self.labels[guess], f"{answer[guess]:.6f}"]

    def fields(self, answer: Answers) -> dict[str, Any]:
        by_label = dict(zip(self.labels, answer.tolist(), strict=True))
        return {"label": self.cells(answer)[0], "probabilities": by_label}

    def spelled(self, values: NDArray[Any]) -> str:
        return self.labels[self.predictions(values[None])[0] if values.ndim else int(values)]

    def evidence_lost(self, plain: Answers, changed: Answers) -> Floats:
        """It is the fall in the log odds of the class that was given."""
        [guess], logits = self.predictions(plain[None]), self.logits(np.vstack([plain, changed]))
        odds = logits[:, guess] - np.logaddexp.reduce(np.delete(logits, guess, axis=1), axis=1)
        return np.asarray(odds[0] - odds[1:]).clip(0)

    def hit_test(self, plain: Answers, examples: Examples) -> tuple[HitTest, float | None]:
        """A network that minds rare classes may lead only when each class weighs the same."""
        labels, counts = self.truths(examples), Counter(examples.labels)

        def right(table: Answers) -> NDArray[np.bool_]:
            return np.asarray(table.argmax(axis=1) == labels)

        evened = [len(labels) / len(counts) / counts[it] for it in examples.labels]
        for weights in [1.0] * len(labels), evened:
            guessed = max(np.bincount(labels, weights))
            lead = math.fsum(np.extract(right(plain), weights)) - float(guessed)
            if lead >= math.sqrt(math.fsum(weight * weight for weight in weights)):
                return right, lead
        return right, None
