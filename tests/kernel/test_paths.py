"""The choice of a code path, and the corners where paths could part."""

from array import array
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from exact_core import jobs
from exact_core.errors import ExactError
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters
from exact_core.genome.weights import Weights
from exact_core.kernel import cnn
from exact_core.kernel.cpu import active_path, usable_paths
from exact_core.kernel.rng import Stream
from exact_core.training.network import build_network, complete_weights
from tests.support.networks import (
    job_files,
    layered_genome,
    learnable_pack,
    random_genome,
    with_poolings,
)


def test_the_usable_paths_are_those_that_the_system_reports():
    report = Path("/proc/cpuinfo")
    if not report.exists():
        pytest.skip("needs Linux")
    needs = {"avx512": {"avx512f"}, "avx2": {"avx2", "fma"}, "neon": {"asimd"}, "scalar": set()}
    words = set(report.read_text().split())
    assert usable_paths() == tuple(path for path, flags in needs.items() if flags <= words)
    assert active_path() == usable_paths()[0]


def test_a_path_that_the_machine_cannot_run_is_refused(monkeypatch):
    monkeypatch.setenv("EXACT_SIMD", "altivec")
    with pytest.raises(ExactError, match=r"can run only .*scalar"):
        active_path()


GRAPHS = {
    "loose": lambda seed: random_genome(seed, longest_side=21),
    "pooling": lambda seed: with_poolings(random_genome(seed, longest_side=21), seed),
    "layered": layered_genome,
}


@pytest.mark.skipif(len(usable_paths()) < 2, reason="needs two code paths to compare")
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("graph", GRAPHS)
def test_random_graphs_give_the_same_bytes_on_every_path(graph, seed, monkeypatch):
    genome = GRAPHS[graph](seed)
    pack = learnable_pack(genome.input_shape, len(genome.outputs), training=40, validation=5)
    files = job_files(pack, genome, batch_size=[15, 16, 17, 33][seed % 4], hidden_dropout=0.1)
    results, taken = set(), set()

    def noted_path():
        taken.add(path := active_path())
        return path

    monkeypatch.setattr(cnn, "active_path", noted_path)
    for path in usable_paths():
        monkeypatch.setenv("EXACT_SIMD", path)
        results.add(jobs.run_job(*files))
    # One path run several times would agree with itself too.
    assert taken == set(usable_paths())
    [result] = results
    assert b"kept_epoch" in result


def nearest_float(exact):
    guess = np.float32(float(exact))
    neighbours = [np.nextafter(guess, np.float32(side)) for side in ("-inf", "inf")]
    return min([guess, *neighbours], key=lambda x: abs(Fraction(float(x)) - exact))


def test_a_multiply_add_is_rounded_once(code_path):
    """Weight decay is w - decay * w, fused. These pairs lie just beside a tie of two floats."""
    network = build_network(
        genome := Genome.minimal(Shape(1, 1, 1), 2),
        complete_weights(Weights(), genome, 0),
        Hyperparameters(),
        ((0.5, 0.5),),
    ).kernel
    rounded_twice_differs = 0
    for whole in range((1 << 23) + 1, (1 << 23) + 3000):
        weight, decay = np.float32(whole / (1 << 23)), np.float32((1 << 23) / whole / (1 << 24))
        expected = nearest_float(Fraction(float(weight)) * (1 - Fraction(float(decay))))
        network.parameters[0] = weight
        network.nesterov_step(array("f", [0, 0]), 0, 0, decay)
        assert network.parameters[0] == expected
        twice = np.float32(float(weight) - float(weight) * float(decay))
        rounded_twice_differs += twice != expected
    assert rounded_twice_differs > 10


@pytest.mark.parametrize("exponent", [-149, -135, -126, -100, 0, 124])
def test_multiply_adds_at_the_ends_of_the_range_agree_on_every_path(exponent, monkeypatch):
    """The filters' gradients are sums of products that underflow, or are nearly too large."""
    genome = Genome.minimal(Shape(1, 3, 3), 3)
    examples = learnable_pack(genome.input_shape).training
    scale = (0.5, 2.0 ** -min(exponent + 3, 127))
    weights = Weights({edge.id: array("f", [0] * 9) for edge in genome.edges})
    gradients = set()
    for path in usable_paths():
        monkeypatch.setenv("EXACT_SIMD", path)
        network = build_network(genome, weights, Hyperparameters(), (scale,), 64).kernel
        batch = array("I", range(64))
        network.backpropagate(examples.pixels, examples.labels, batch, Stream(0, ""), 0, 0.1)
        gradients.add(network.gradients.tobytes())
    assert len(gradients) == 1
    assert exponent < -140 or any(network.gradients)
