"""Multi-label classification: each label is given to an example or not, whatever the others."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.calibration import has_temperature, rescaled
from exact_core.assessment.scores import Difference, Measure, Rankings
from exact_core.data.examples import Examples
from exact_core.data.notes import first_few
from exact_core.formats.model import Model
from exact_core.genome.graph import Genome
from exact_core.tasks.task import Answers, Floats, Rows, Task, mean_of_known

# On grids, so that the last digits of a machine's logarithms decide nothing.
_FACTORS = 0.25, 0.375, 0.5, 0.625, 0.75, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0
_SHIFTS = [step / 4 for step in range(-6, 7)]
# Of a prior on the shift and on the factor's logarithm, since a label may be seen only twice.
_DEVIATION = 0.5
_SUREST = 2.0**-24


def _log_odds(table: Answers) -> Floats:
    chances = table.astype(np.float64).clip(_SUREST**2, 1 - _SUREST)
    return np.asarray(np.log(chances / (1 - chances)))


def _chances(logits: Floats) -> Answers:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)), np.float32)


def _cross_entropies(logits: Floats, truths: Floats) -> Floats:
    return np.asarray(np.logaddexp(0, logits) - truths * logits)


class Platt(NamedTuple):
    """Platt's scaling: a factor and a shift for each label's logit."""

    factors: Sequence[float]
    shifts: Sequence[float]

    def of_answers(self, table: Answers, /) -> Answers:
        return _chances(_log_odds(table) * self.factors + self.shifts)

    def of_model(self, model: Model) -> Model:
        if not has_temperature(model.genome):
            return model
        return replace(model, weights=rescaled(model, self.factors, self.shifts))


class MultiLabel(Task):
    noun = "label", "labels"
    merit_name, loss_name = "exact matches", "binary cross entropy"
    summary_type = Rankings

    @property
    def chance(self) -> tuple[str, float]:
        return "auc", 0.5

    def losses(self, table: Answers, examples: Examples) -> Floats:
        return mean_of_known(_cross_entropies(_log_odds(table), self.truths(examples)), axis=1)

    def merits(self, table: Answers, examples: Examples) -> Floats:
        is_wrong = np.abs((table > 0.5) - self.truths(examples)) == 1
        return np.asarray(~is_wrong.any(axis=1), np.float64)

    def logits(self, table: Answers) -> Floats:
        return _log_odds(table)

    def from_logits(self, logits: Floats) -> Answers:
        return _chances(logits)

    def calibration(
        self, table: Answers, examples: Examples, genome: Genome, evened: Sequence[int] = ()
    ) -> Platt:
        logits, truths = _log_odds(table), self.truths(examples)
        choices, share = list(product(_FACTORS, _SHIFTS)), examples.independent / len(examples)
        losses = [
            share * np.nansum(_cross_entropies(factor * logits + shift, truths), axis=0)
            + (np.log(factor) ** 2 + shift**2) / (2 * _DEVIATION**2)
            for factor, shift in choices
        ]
        return Platt(*np.array(choices)[np.argmin(losses, axis=0)].T.tolist())

    def assess(self, table: Answers, examples: Examples, folds: Rows | None = None) -> Rankings:
        from exact_core.assessment.rankings import assess_rankings  # It is slow to load.

        loss = float(self.losses(table, examples).mean())
        return assess_rankings(table, examples, self.labels, self.objective.thresholds, loss)

    def differences(
        self, ours: Answers, other: Answers, examples: Examples
    ) -> dict[Measure, Difference]:
        from exact_core.assessment.differences import of_label, over_targets

        return over_targets(self.measure, of_label, ours, other, examples)

    def predictions(self, table: Answers) -> NDArray[np.bool_]:
        return np.asarray(table > np.array(self.objective.thresholds))

    @property
    def columns(self) -> list[str]:
        return ["labels", *(f"p_{label}" for label in self.labels)]

    def cells(self, answer: Answers) -> list[str | float]:
        return [";".join(self._given(answer)), *(f"{it:.6f}" for it in answer)]

    def fields(self, answer: Answers) -> dict[str, Any]:
        by_label = dict(zip(self.labels, answer.tolist(), strict=True))
        return {"labels": self._given(answer), "probabilities": by_label}

    def spelled(self, values: NDArray[Any]) -> str:
        return first_few(self._given(values)) or "no label"

    def evidence_lost(self, plain: Answers, changed: Answers) -> Floats:
        """It is the fall in the log odds of the labels given, or else of the likeliest."""
        given = self.predictions(plain) | (plain == plain.max())
        return np.asarray((_log_odds(plain) - _log_odds(changed))[:, given].clip(0).sum(axis=1))

    def _given(self, answer: Answers) -> list[str]:
        return list(compress(self.labels, self.predictions(answer)))
