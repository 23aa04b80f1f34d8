"""The images on which the server itself scores a search's genomes."""

from functools import lru_cache

from exact_boinc.studies.search.rows import GenomeRow, model_of
from exact_boinc.studies.search.search import Search
from exact_core.data.examples import Examples
from exact_core.formats.pack import read_pack
from exact_core.formats.result import Score
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.evaluation import evaluate, network_of

# Stored merges are replayed with the calibration images, so their choice never changes.
_SAMPLE_IMAGES, _CALIBRATION_IMAGES = 512, 1024


def score_of(search: Search, row: GenomeRow, weights: Weights, images: Examples) -> Score:
    return evaluate(network_of(model_of(search, row, weights)), images)


@lru_cache(maxsize=8)
def public_images(search: Search) -> Examples:
    """The validation images that jobs are scored on by their workers."""
    validation = read_pack(search.pack()).validation
    return validation.picked(range(len(validation)))


@lru_cache(maxsize=8)
def selection_images(search: Search) -> Examples:
    """The validation images that decide fitness."""
    if digest := search.data.hidden_digest:
        return search.examples(digest, search.data.hidden_images)
    return public_images(search)


@lru_cache(maxsize=8)
def sample_images(search: Search) -> Examples:
    """Enough of those to compare siblings by."""
    return _some(selection_images(search), _SAMPLE_IMAGES)


@lru_cache(maxsize=8)
def calibration_images(search: Search) -> Examples:
    return _some(read_pack(search.pack()).training, _CALIBRATION_IMAGES)


def _some(images: Examples, count: int) -> Examples:
    return images.picked(Stream(0, "sample").permutation(len(images))[:count])
