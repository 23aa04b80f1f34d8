"""How a genome does on a task with several targets, or with numbers for targets."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from exact_boinc.reports.charts import Axis, Chart, Series, sampled
from exact_boinc.reports.scores import output_rows
from exact_boinc.reports.search.shown_images import ShownImage, heat_maps, shown_images
from exact_boinc.studies.search import results
from exact_boinc.studies.search.search import Search
from exact_core.assessment.ridge import ridge_answers
from exact_core.assessment.scores import Errors, Rankings, Summary
from exact_core.formats.model import Model
from exact_core.tasks import task_of
from exact_core.tasks.task import Answers, Floats
from exact_core.training.prediction import answers

_WORST_SHOWN, _MOST_CHARTS = 30, 12


class Miss(NamedTuple):
    truth: str
    guess: str
    image: ShownImage


@dataclass(frozen=True)
class Misses:
    """`linear` are the scores of ridge regression on the pixels."""

    split: str
    model: Model
    scores: Errors | Rankings
    linear: Summary
    charts: dict[str, Chart]
    worst: list[Miss]

    @property
    def rows(self) -> list[dict[str, str]]:
        return output_rows(self.scores)

    @cached_property
    def heat_maps(self) -> list[str]:
        return heat_maps(self.model, [it.image for it in self.worst])


# A dashboard asks again every few seconds, and the best genome seldom changes.
@lru_cache(maxsize=8)
def find_misses(search: Search, number: int) -> Misses:
    model, validation = results.model(search, number), search.strategy.scorer.selection_images
    examples = search.examples("test") if search.data.test_images else validation
    task, table = task_of(model), answers(model, examples)
    scores, truths = task.assess(table, examples), task.truths(examples)
    assert isinstance(scores, Errors | Rankings)
    worst = np.argsort(-task.losses(table, examples), kind="stable")[:_WORST_SHOWN].tolist()
    linear = ridge_answers(search.examples("training"), validation, examples, search.data.shape)
    charts = {}
    for at in np.flatnonzero(np.fmin.reduce(truths) < np.fmax.reduce(truths))[:_MOST_CHARTS]:
        known, label = ~np.isnan(truths[:, at]), task.labels[at]
        pair = table[known, at], truths[known, at]
        thresholds = task.objective.thresholds
        charts[label] = _curve(*pair, thresholds[at]) if thresholds else _against_truth(*pair)
    return Misses(
        split="test" if search.data.test_images else "validation",
        model=model,
        scores=scores,
        linear=search.task.assess(linear, examples),
        charts=charts,
        worst=[
            Miss(task.spelled(truths[row]), task.spelled(table[row]), image)
            for row, image in zip(worst, shown_images(search, examples, worst), strict=True)
        ],
    )


def _against_truth(given: Answers, truths: Floats) -> Chart:
    ends = [float(min(given.min(), truths.min())), float(max(given.max(), truths.max()))]
    series = [
        Series("dots", list(zip(truths.tolist(), given.tolist(), strict=True)), "c0", "Images"),
        Series("line", [(it, it) for it in ends], "quiet dashed", "No error"),
    ]
    return Chart(Axis.over(ends, "True"), Axis.over(ends, "Predicted"), series)


def _curve(given: Answers, truths: Floats, threshold: float) -> Chart:
    """Returns the receiver operating characteristic."""

    def rates(least: float) -> tuple[float, float]:
        return float((given[truths == 0] > least).mean()), float(
            (given[truths == 1] > least).mean()
        )

    points = [rates(it) for it in sampled([-1.0, *np.unique(given).tolist()])]
    series = [
        Series("dots", [rates(threshold)], "c1 large", "Threshold", [f"{threshold:.3g}"]),
        Series("line", points, "c0", "ROC"),
        Series("line", [(0, 0), (1, 1)], "quiet dashed", "Guessing"),
    ]
    x, y = (Axis.over([0, 1], it, percent=True) for it in ("False alarms", "Recall"))
    return Chart(x, y, series)
