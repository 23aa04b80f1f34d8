"""Regression: each example has one number, or several."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.scores import Difference, Errors, Measure
from exact_core.data.examples import Examples
from exact_core.data.notes import first_few
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.genome.graph import Genome
from exact_core.tasks.task import Answers, Floats, Rows, Task, mean_of_known

COVERAGE = 0.9


class Margins(NamedTuple):
    """Split conformal intervals: each output's held-out error that nine in ten stay within."""

    margins: tuple[float, ...]

    def of_answers(self, table: Answers, /) -> Answers:
        return table

    def of_model(self, model: Model) -> Model:
        return replace(model, margins=self.margins)


class Regression(Task):
    """Any change of an image may change a count, a position or a brightness."""

    noun = "output", "outputs"
    merit_name, loss_name = "R²", "squared error"
    summary_type = Errors
    measure = "r2"
    gives_probabilities = False
    calibration_effect = f"set its {COVERAGE:.0%} conformal intervals"
    interval_method = "95% intervals by Student's t on each error's logarithm, over whole groups"
    loss_of_a_mistake = 0.0
    usual_head = "mean"
    tolerates_changes = False

    def merit(self, score: Score) -> float:
        return 1 - score.loss

    @property
    def chance(self) -> tuple[str, float]:
        return "r2", 0

    def losses(self, table: Answers, examples: Examples) -> Floats:
        return mean_of_known(((table - self.truths(examples)) / self._deviations) ** 2, axis=1)

    def merits(self, table: Answers, examples: Examples) -> Floats:
        return 1 - self.losses(table, examples)

    def logits(self, table: Answers) -> Floats:
        return np.asarray(table / self._deviations)

    def from_logits(self, logits: Floats) -> Answers:
        return np.asarray(logits * self._deviations, np.float32)

    def calibration(
        self, table: Answers, examples: Examples, genome: Genome, evened: Sequence[int] = ()
    ) -> Margins:
        def margin(errors: Floats, deviation: float) -> float:
            known = np.sort(errors[~np.isnan(errors)])
            rank = min(math.ceil(COVERAGE * (len(known) + 1)), len(known))
            return float(known[rank - 1]) if rank else 2 * deviation

        errors = np.abs(table - self.truths(examples)).T
        return Margins(tuple(array("f", map(margin, errors, self._deviations))))

    def assess(self, table: Answers, examples: Examples, folds: Rows | None = None) -> Errors:
        from exact_core.assessment.errors import assess_errors  # Its libraries are slow to load.

        loss, guesses = self.losses(table, examples).mean(), self.guesses(1)[0]
        return assess_errors(table, examples, self.labels, self.margins, guesses, float(loss))

    def differences(
        self, ours: Answers, other: Answers, examples: Examples
    ) -> dict[Measure, Difference]:
        from exact_core.assessment.differences import of_number, over_targets

        return over_targets(self.measure, of_number, ours, other, examples)

    def predictions(self, table: Answers) -> Answers:
        return table[:, 0] if len(self.labels) == 1 else table

    @property
    def columns(self) -> list[str]:
        ends = ("", "_low", "_high") if self.margins else ("",)
        return [f"{label}{end}" for label in self.labels for end in ends]

    def cells(self, answer: Answers) -> list[str | float]:
        rows = [answer, *np.array(self._intervals(answer), np.float32).reshape(-1, 2).T]
        return [float(str(it)) for values in zip(*filter(len, rows), strict=True) for it in values]

    def fields(self, answer: Answers) -> dict[str, Any]:
        return {
            "values": dict(zip(self.labels, answer.tolist(), strict=True)),
            "intervals": dict(zip(self.labels, self._intervals(answer), strict=False)),
        }

    def spelled(self, values: NDArray[Any]) -> str:
        return first_few(["?" if math.isnan(it) else f"{it:.4g}" for it in values])

    def _intervals(self, answer: Answers) -> list[tuple[float, float]]:
        pairs = zip(answer.tolist(), self.margins, strict=False)
        return [(value - margin, value + margin) for value, margin in pairs]

    @property
    def _deviations(self) -> Floats:
        return np.array(self.objective.scales)[:, 1]
