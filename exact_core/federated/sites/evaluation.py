"""Scoring a site's models on its held-out rows, and choosing the one that it keeps."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from exact_core.assessment.scores import Assessment
from exact_core.errors import DataError
from exact_core.federated.rows import Rows, SiloData
from exact_core.federated.silo_file import check_agreement
from exact_core.federated.sites.model import PerceptronModel, SiteModel
from exact_core.federated.sites.outcome import Outcome
from exact_core.federated.sites.scores import Gain, Kept, ModelScores, SiteScores
from exact_core.formats.document import digest_of
from exact_core.kernel.rng import Stream
from exact_core.tasks import task_for
from exact_core.training.prediction import Probabilities, answers, losses

_RESAMPLES, _BINS = 400, 10
# No more of n rows than this over n can be of a kind that none of them happened to be.
_RULE_OF_THREE = 3


def evaluate_site(
    outcome: Outcome, data: SiloData, outside: Rows | None = None
) -> tuple[SiteScores, SiteModel]:
    """Return the site's scores on its held-out rows or on `outside` ones, and its best model."""
    check_agreement(outcome.agreement, data)
    if outside:
        _check_unseen(outside, data.rows)
        data = replace(data, test=outside)
    if not data.test and outcome.settings.share == "optimizer" and len(data.rows) > 1:
        # The optimizer has met these rows, but the model that it trains has not.
        rows, test = data.rows.split(Stream(0, "held-out rows"), len(data.rows))
        data = replace(data, rows=rows, test=test)
    if not data.test:
        raise DataError("the silo file has too few rows to hold any out")
    models = {kind: outcome.model(kind, data) for kind in outcome.kinds(data)}
    tables = {kind: probabilities(model, data.test) for kind, model in models.items()}
    scores = {kind: scores_of(table, data) for kind, table in tables.items()}
    task, held_out = task_for(data.schema.objective, data.schema.labels), data.test.examples

    def leads(kind: Kept, other: Kept, errors: float) -> bool:
        found = task.differences(tables[kind], tables[other], held_out).values()
        return sum(it.value - errors * it.standard_error for it in found) > 0

    # A site's own rows flatter what was fitted to them, the more so if they lack a class.
    federated = next(iter(models))
    federated = "tuned" if "tuned" in models and leads("tuned", federated, 1) else federated
    lacks_a_class = not held_out.targets and len(set(held_out.labels)) < len(task.labels)
    kept: Kept = "alone" if leads("alone", federated, lacks_a_class) else federated
    gains = task.differences(tables[federated], tables["alone"], held_out)
    site = SiteScores(
        silo=outcome.silo,
        payload=digest_of(outcome.payload),
        held_out_rows=len(data.test),
        federated=scores[federated],
        alone=scores["alone"],
        gain=Gain(auc.value, auc.standard_error) if (auc := gains.get("auc")) else None,
        gains=gains,
        shared=scores.get("shared"),
        tuned=scores.get("tuned"),
        kept=kept,
    )
    return site, models[kept]


def _check_unseen(outside: Rows, own: Rows) -> None:
    """Refuse test rows that were trained on. Rows of few distinct values repeat by chance."""

    def distinct(rows: Rows) -> set[bytes]:
        values = np.reshape(rows.values, (len(rows), -1)).astype(np.float32)
        return {row.tobytes() for row in values / (255 if rows.values.typecode == "B" else 1)}

    known = distinct(own) if own else set()
    twins = len(known & distinct(outside)) if len(known) > 0.95 * len(own) else 0
    if 10 * twins > len(outside):
        raise DataError(f"{twins:,} of the {len(outside):,} test rows are a site's training rows")


def probabilities(model: SiteModel, rows: Rows) -> Probabilities:
    if isinstance(model, PerceptronModel):
        return model.probabilities(rows.values)
    return answers(model, rows.examples)


def scores_of(table: Probabilities, data: SiloData) -> ModelScores:
    test = data.test
    found = task_for(data.schema.objective, data.schema.labels).assess(table, test.examples)
    if not isinstance(found, Assessment):
        figures = {name: it for name, it in found.figures.items() if name != "rmse"}
        intervals = {name: found.intervals[name] for name in figures}
        return ModelScores(**figures, loss=found.score().loss, intervals=intervals)
    loss, calibration = _resampled(table, test)
    unseen = _RULE_OF_THREE / len(test.patients)
    # Resampling adds to the calibration error, so it gives that interval only its width.
    error, margin = found.calibration.error, max(2 * float(calibration.std()), min(unseen, 0.5))
    low, high = np.quantile(loss, (0.025, 0.975)).tolist()
    high = max(high, found.loss + unseen * math.log(len(data.schema.labels)))
    return ModelScores(
        auc=found.auc,
        accuracy=found.accuracy,
        balanced_accuracy=found.balanced_accuracy,
        loss=found.loss,
        calibration_error=error,
        intervals={
            **found.intervals,
            "loss": (min(low, found.loss), high),
            "calibration_error": (max(error - margin, 0), min(error + margin, 1)),
        },
    )


def _resampled(table: Probabilities, rows: Rows) -> NDArray[np.float64]:
    """Return the losses and the calibration errors of bootstrap samples of the patients."""
    truths, draws = np.array(rows.classes, np.intp), np.random.default_rng(0)
    each_loss, confidences = losses(table, truths), table.max(axis=1)
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    gaps = confidences - (table.argmax(axis=1) == truths)
    distinct, patients = np.unique(rows.groups or range(len(rows)), return_inverse=True)
    found, count = [], len(distinct)
    for _ in range(_RESAMPLES):
        weights = np.bincount(draws.integers(count, size=count), minlength=count)[patients]
        sums = weights @ each_loss, abs(np.bincount(bins, weights * gaps)).sum()
        found.append(np.divide(sums, weights.sum()))
    return np.transpose(found)
