"""The images on which the server itself scores a search's genomes."""

import math
from functools import lru_cache

from exact_boinc.studies.search.origins import GenomeRow
from exact_boinc.studies.search.rows import model_of
from exact_boinc.studies.search.search import Search
from exact_core.assessment.metrics import selection_score
from exact_core.data.examples import Examples
from exact_core.formats.result import Score
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.sampling import drawn

# Stored merges are replayed with the calibration images, so their choice never changes.
_SAMPLE_IMAGES, _CALIBRATION_IMAGES = 512, 1024
_NOISE_OF_ONE = 2


def score_of(search: Search, row: GenomeRow, weights: Weights, images: Examples) -> Score:
    """By the search's metric."""
    return selection_score(model_of(search, row, weights), images, search.metric)


def noise(search: Search) -> float:
    """By how much a fitness can differ by the luck of the images, generously."""
    return _NOISE_OF_ONE * search.data.selection_images / math.sqrt(search.data.judges)


@lru_cache(maxsize=8)
def public_images(search: Search) -> Examples:
    """The validation images that jobs are scored on by their workers."""
    validation = search.examples("validation")
    return validation.picked(range(len(validation)))


@lru_cache(maxsize=8)
def selection_images(search: Search) -> Examples:
    """The validation images that decide fitness."""
    return search.examples("hidden") if search.data.hidden_images else public_images(search)


@lru_cache(maxsize=8)
def sample_images(search: Search) -> Examples:
    """Enough of those to compare siblings by."""
    return _some(selection_images(search), _SAMPLE_IMAGES)


@lru_cache(maxsize=8)
def calibration_images(search: Search) -> Examples:
    """For batch norm, and so drawn as for training."""
    return _some(search.examples("training"), _CALIBRATION_IMAGES, balanced=search.plan.balanced)


def _some(images: Examples, count: int, *, balanced: bool = False) -> Examples:
    count = min(count, len(images))
    return images.picked(drawn(images.labels, count, Stream(0, "sample"), balanced=balanced))
