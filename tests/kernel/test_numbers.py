"""The kernel's own exp, log and random numbers."""

import math
from collections import Counter
from statistics import NormalDist

import numpy as np
import pytest

from exact_core.kernel.elementary import exp, log
from exact_core.kernel.rng import Stream

WORD = (1 << 64) - 1
GOLDEN_RATIO = 0x9E3779B97F4A7C15


def split_mix(value):
    value &= WORD
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & WORD
    value = (value ^ value >> 27) * 0x94D049BB133111EB & WORD
    return value ^ value >> 31


def test_exp_and_log_are_within_a_few_units_in_the_last_place():
    for x in np.random.default_rng(0).uniform(-700, 700, 5000):
        assert abs(exp(x) - math.exp(x)) <= 4 * math.ulp(math.exp(x))
        for y in math.exp(x), 1 + x / 1000:
            assert abs(log(y) - math.log(y)) <= 4 * math.ulp(math.log(y))


def test_exp_and_log_at_their_ends():
    assert (exp(0), exp(-701), exp(-math.inf), exp(701)) == (1, 0, 0, math.inf)
    assert (log(1), log(0), log(math.inf)) == (0, -math.inf, math.inf)
    assert all(map(math.isnan, [exp(math.nan), log(math.nan), log(-1)]))


def test_a_stream_is_the_documented_function_of_its_counters():
    assert split_mix(GOLDEN_RATIO) == 0xE220A8397B1DCDAF  # SplitMix64's published first output
    seed, purpose, step = WORD - 4, "noise", 12345
    key = split_mix(seed + GOLDEN_RATIO)
    for letter in purpose.encode():
        key = split_mix(key + letter + GOLDEN_RATIO)
    key = split_mix(key + step * GOLDEN_RATIO)
    stream = Stream(seed, purpose, step)
    assert [stream.bits() for _ in range(5)] == [
        split_mix(key + index * GOLDEN_RATIO) for index in range(1, 6)
    ]


def test_normals_follow_the_normal_distribution():
    drawn = np.sort(Stream(1, "test").normals(20_000, 3.0))
    expected = np.array([NormalDist(0, 3).cdf(value) for value in drawn.tolist()])
    distance = np.abs(expected - np.arange(len(drawn)) / len(drawn)).max()
    assert distance < 1.63 / math.sqrt(len(drawn))  # Kolmogorov-Smirnov at 1%


def test_every_permutation_is_equally_likely():
    counts = Counter(tuple(Stream(0, "shuffle", step).permutation(4)) for step in range(24_000))
    assert len(counts) == 24
    assert sum((count - 1000) ** 2 / 1000 for count in counts.values()) < 41.6  # chi-squared at 1%


def test_nothing_can_be_drawn_from_nothing():
    with pytest.raises(ValueError, match="nothing to draw"):
        Stream(0, "test").choice([])
