import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exact_core.data.dataset import channel_scales
from exact_core.data.pipeline import load_images
from exact_core.data.splits import split
from exact_core.errors import DataError
from exact_core.formats.pack import read_pack, write_pack
from tests.support.datasets import noise


def split_counts(*parts, validation="training", seed=0):
    """Each argument is a part's count of each class; so is each item of the result."""
    size = len(parts[0])
    classes = np.concatenate([np.repeat(range(size), counts) for counts in parts]).astype(np.uint16)
    given = np.repeat(range(len(parts)), list(map(sum, parts))).astype(np.uint8)
    rows = split("abcdef"[:size], classes, given, validation, 0.1, seed)
    assert sorted(np.concatenate(rows)) == list(range(len(classes)))
    return [np.bincount(classes[part], minlength=size).tolist() for part in rows]


def test_missing_parts_keep_each_class_share():
    assert split_counts([1000, 100]) == [[810, 81], [90, 9], [100, 10]]


def test_the_sources_own_parts_are_kept():
    assert split_counts([50, 9], [3, 0], [1, 7]) == [[50, 9], [3, 0], [1, 7]]


def test_half_of_the_test_part_is_balanced():
    counts = split_counts([9, 9], [1, 1], [892, 1108], validation="test-half")
    assert counts == [[10, 10], [500, 500], [392, 608]]


@given(
    st.lists(st.integers(1, 30), min_size=1, max_size=5),
    st.sampled_from(["training", "test-half"]),
    st.integers(0, 99),
)
def test_tiny_classes_are_trained_on_first(counts, validation, seed):
    parts = split_counts([3, *counts], validation=validation, seed=seed)
    assert all(parts[0])
    for count, *shares in zip([3, *counts], *parts, strict=True):
        assert count < 3 or all(shares)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([[9]], "at least 2 classes"),
        ([[2, 2]], "too few examples"),
        ([[9, 0], [0, 0], [1, 1]], "'b' has no training examples"),
    ],
)
def test_unusable_classes_are_named(parts, message):
    with pytest.raises(DataError, match=message):
        split_counts(*parts)


def test_the_seed_alone_decides_the_pack():
    sample = load_images("mnist-sample")
    first, again, other = (write_pack(sample.prepare(seed=seed).pack) for seed in (1, 1, 2))
    assert first == again != other
    training = read_pack(first).training
    rows = sample.split(seed=1)[0]
    assert training.pixels == sample.pixels[rows].tobytes()
    assert training.labels.tolist() == sample.classes[rows].tolist()
    assert len(set(training.labels[:100])) == 10


def test_channel_scales():
    pixels = noise(40, 2, 100, 100)
    pixels[:, 1] = 51
    varied, constant = channel_scales(pixels)
    values = pixels[:, 0].ravel().tolist()
    assert varied.mean == sum(values) / (255 * len(values))
    assert varied.deviation == pytest.approx(statistics.pstdev(values) / 255, rel=1e-15)
    assert constant == (0.2, 1.0)
