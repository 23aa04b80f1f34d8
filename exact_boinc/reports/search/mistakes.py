"""Where a genome goes wrong: on the test images or, without any, on the validation images."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from exact_boinc.reports.charts import Axis, Chart, Series
from exact_boinc.reports.search.shown_images import ShownImage, heat_maps, shown_images
from exact_boinc.studies.search import results
from exact_boinc.studies.search.search import Search
from exact_core.assessment.measures import assess
from exact_core.assessment.scores import Assessment, ClassScores
from exact_core.formats.model import Model
from exact_core.training.prediction import answers, guesses_from, losses

_WORST_SHOWN = 30


class Mistake(NamedTuple):
    """`confidence` is the probability given to the wrong class."""

    truth: str
    guess: str
    confidence: float
    image: ShownImage


@dataclass(frozen=True)
class Mistakes:
    split: str
    model: Model
    scores: Assessment
    worst: list[Mistake]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.model.labels

    @cached_property
    def heat_maps(self) -> list[str]:
        return heat_maps(self.model, [it.image for it in self.worst])

    @cached_property
    def confusion(self) -> Counter[tuple[int, int]]:
        """Counts the images by true and predicted class."""
        matrix = np.array(self.scores.confusion)
        return Counter({(t, g): int(matrix[t, g]) for t, g in np.argwhere(matrix).tolist()})

    @property
    def recalls(self) -> list[ClassScores]:
        """Lists the classes that have images, the lowest recall first."""
        present = (it for it in self.scores.classes if it.examples)
        return sorted(present, key=lambda it: it.recall or 0)

    @property
    def mix_ups(self) -> list[tuple[str, str, int]]:
        """Lists true label, predicted label and count, the most frequent first."""
        return [
            (self.labels[truth], self.labels[guess], count)
            for (truth, guess), count in self.confusion.most_common()
            if truth != guess
        ]

    @property
    def reliability(self) -> Chart:
        bins = self.scores.calibration.bins
        ranges = [(it.confidence, end) for it in bins for end in it.interval]
        notes = [f"{it.accuracy:.0%} of {it.examples:,} are right" for it in bins]
        series = [
            Series("dots", [(it.confidence, it.accuracy) for it in bins], "c0", "Answers", notes),
            Series("links", ranges, "c0"),
            Series("line", [(0, 0), (1, 1)], "quiet dashed", "Calibrated"),
        ]
        x, y = (Axis.over([0, 1], name, percent=True) for name in ("Confidence", "Share right"))
        return Chart(x, y, series)

    def shade(self, truth: int, guess: int) -> float:
        """Returns the root of the cell's share of its row, so that rare mistakes still show."""
        images = self.scores.classes[truth].examples
        return math.sqrt(self.confusion[truth, guess] / max(images, 1))


# A dashboard asks again every few seconds, and the best genome seldom changes.
@lru_cache(maxsize=8)
def find_mistakes(search: Search, number: int) -> Mistakes:
    """Scores a genome, and finds the images whose true class got the least probability."""
    model = results.model(search, number)
    has_test = search.data.test_images > 0
    examples = search.examples("test") if has_test else search.strategy.scorer.selection_images
    table, truths = answers(model, examples), np.array(examples.labels, np.intp)
    guesses = guesses_from(table, model.class_weights)
    confidences = table[np.arange(len(table)), guesses]
    wrong = np.flatnonzero(guesses != truths)
    worst = wrong[np.lexsort((-confidences[wrong], -losses(table, truths)[wrong]))][:_WORST_SHOWN]
    return Mistakes(
        split="test" if has_test else "validation",
        model=model,
        scores=assess(table, examples, model.labels, guesses),
        worst=[
            Mistake(
                truth=model.labels[truths[place]],
                guess=model.labels[guesses[place]],
                confidence=float(confidences[place]),
                image=image,
            )
            for place, image in zip(
                worst, shown_images(search, examples, worst.tolist()), strict=True
            )
        ],
    )
