"""Where a genome goes wrong: on the test images or, without any, on the validation images."""

import base64
import io
import math
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from exact_boinc.studies.search import findings
from exact_boinc.studies.search.scoring import selection_images
from exact_boinc.studies.search.search import Search
from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.training.evaluation import probabilities

_WORST_SHOWN = 30
_THUMBNAIL = 128
_PIECE_IMAGES = 1024
_MOST_THREADS = 4


class Recall(NamedTuple):
    label: str
    correct: int
    images: int

    @property
    def rate(self) -> float:
        return self.correct / self.images


class Mistake(NamedTuple):
    """`confidence` is the probability given to the wrong class; `picture` is a data URL."""

    truth: str
    guess: str
    confidence: float
    picture: str


@dataclass(frozen=True)
class Mistakes:
    """`confusion` counts images by true and predicted class. `recalls` has the lowest first."""

    split: str
    labels: tuple[str, ...]
    score: Score
    confusion: Counter[tuple[int, int]]
    class_images: Counter[int]
    worst: list[Mistake]

    @property
    def recalls(self) -> list[Recall]:
        recalls = (
            Recall(self.labels[truth], self.confusion[truth, truth], images)
            for truth, images in sorted(self.class_images.items())
        )
        return sorted(recalls, key=lambda recall: recall.rate)

    @property
    def mix_ups(self) -> list[tuple[str, str, int]]:
        """True label, predicted label and count, the most frequent first."""
        return [
            (self.labels[truth], self.labels[guess], count)
            for (truth, guess), count in self.confusion.most_common()
            if truth != guess
        ]

    def shade(self, truth: int, guess: int) -> float:
        """The root of the cell's share of its row, so that rare mistakes still show."""
        return math.sqrt(self.confusion[truth, guess] / max(self.class_images[truth], 1))


# A dashboard asks again every few seconds, and the best genome seldom changes.
@lru_cache(maxsize=32)
def find_mistakes(search: Search, number: int) -> Mistakes:
    """The worst mistakes are those whose true class got the least probability."""
    model = findings.model(search, number)
    has_test = search.data.test_images > 0
    examples = search.test_images() if has_test else selection_images(search)
    images = np.frombuffer(examples.pixels, np.uint8).reshape(-1, *search.data.shape)
    guesses, confidences, losses = _predict(model, examples, images)
    pairs = list(zip(examples.labels, guesses.tolist(), strict=True))
    wrong = np.flatnonzero(guesses != examples.labels)
    worst = wrong[np.lexsort((-confidences[wrong], -losses[wrong]))][:_WORST_SHOWN]
    return Mistakes(
        split="test" if has_test else "validation",
        labels=model.labels,
        score=Score(math.fsum(losses), len(pairs) - len(wrong), len(pairs)),
        confusion=Counter(pairs),
        class_images=Counter(examples.labels),
        worst=[
            Mistake(
                truth=model.labels[examples.labels[place]],
                guess=model.labels[guesses[place]],
                confidence=float(confidences[place]),
                picture=_data_url(images[place]),
            )
            for place in worst
        ],
    )


def _predict(
    model: Model, examples: Examples, images: NDArray[np.uint8]
) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.float32]]:
    """Each image's predicted class, that class's probability, and the loss.

    This is most of a report's time, and the kernel lets go of the interpreter's lock.
    """

    def piece(start: int) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.float32]]:
        span = slice(start, start + _PIECE_IMAGES)
        truths = examples.labels[span]
        table = np.reshape(probabilities(model, images[span].ravel().data), (len(truths), -1))
        of_truth = table[range(len(truths)), truths].clip(np.finfo(np.float32).smallest_subnormal)
        return table.argmax(axis=1), table.max(axis=1), -np.log(of_truth)

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as threads:
        pieces = threads.map(piece, range(0, len(images), _PIECE_IMAGES))
        guesses, confidences, losses = map(np.concatenate, zip(*pieces, strict=True))
    return guesses, confidences, losses


def _data_url(channels: NDArray[np.uint8]) -> str:
    """Three channels are red, green and blue; any other number is shown as their mean."""
    pixels = channels.transpose(1, 2, 0) if len(channels) == 3 else channels.mean(axis=0)
    picture = Image.fromarray(pixels.astype(np.uint8))
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    png = io.BytesIO()
    picture.save(png, "PNG")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
