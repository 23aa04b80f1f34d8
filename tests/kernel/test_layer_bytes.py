"""Nothing but a layer network's inputs decides its bits."""

import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest

from exact_core.kernel.cpu import usable_paths
from exact_core.kernel.layers import LayerNetwork
from tests.support.layer_networks import (
    FIRST_CHANGES,
    Trial,
    digest_of_training,
    every_kind_of_edge,
    random_architecture,
)


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_the_arithmetic_keeps_its_bits(code_path, threads):
    build = partial(LayerNetwork, threads=threads)
    assert digest_of_training(every_kind_of_edge(), 70, build, FIRST_CHANGES) == "66a9c1bb766767cc"


@pytest.mark.parametrize("seed", range(25))
def test_random_networks_give_the_same_bytes_on_every_path_and_thread_count(seed, monkeypatch):
    digests = set()
    for path in usable_paths():
        monkeypatch.setenv("EXACT_SIMD", path)
        for threads in 1, 2 + seed % 5:
            build = partial(LayerNetwork, threads=threads)
            digests.add(digest_of_training(random_architecture(seed), 5 + seed, build))
    assert len(digests) == 1


def test_an_images_probabilities_depend_on_no_other_image():
    together = Trial(every_kind_of_edge(), 21)
    alone = Trial(every_kind_of_edge(), 21, batch_size=1)
    expected = together.network.probabilities(together.pixels, mirrored=True)
    assert alone.network.probabilities(alone.pixels, mirrored=True) == expected
    assert together.network.probabilities(together.images[9:].tobytes(), True) == expected[45:]


def test_a_diverged_batch_leaves_nothing_behind(code_path):
    fresh, spoilt = (Trial(every_kind_of_edge(), 4) for _ in range(2))
    spoilt.network.parameters[:] = array("f", [3e38]) * len(fresh.network.parameters)
    loss, _ = spoilt.backpropagate()
    assert not loss < float("inf")
    spoilt.network.parameters[:] = fresh.network.parameters
    assert spoilt.backpropagate() == fresh.backpropagate()
    assert spoilt.network.gradients.tobytes() == fresh.network.gradients.tobytes()


def test_callers_take_turns():
    trial = Trial(every_kind_of_edge(), 9, threads=2)
    expected = trial.network.probabilities(trial.pixels)
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(trial.network.probabilities, [trial.pixels] * 20))
    assert found == [expected] * 20


def test_helpers_sleep_while_idle_and_end_with_their_network():
    def threads():
        return {thread.id: thread.user_time for thread in psutil.Process().threads()}

    before = threads()
    trial = Trial(every_kind_of_edge(), 9, threads=4)
    trial.backpropagate()
    resting = threads()
    helpers = resting.keys() - before.keys()
    assert len(helpers) == 3
    time.sleep(0.2)
    assert sum(threads()[helper] - resting[helper] for helper in helpers) < 0.05

    del trial
    deadline = time.monotonic() + 30
    while helpers & threads().keys():
        assert time.monotonic() < deadline
        time.sleep(0.01)
