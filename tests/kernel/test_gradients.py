from array import array
from itertools import pairwise

import numpy as np
import pytest

from exact_core.formats.topology import load_network
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import Hyperparameters
from exact_core.kernel import cnn
from exact_core.kernel.cpu import usable_paths
from exact_core.kernel.rng import Stream
from exact_core.kernel.schedule import Schedule
from exact_core.training.network import build_network
from tests.support.edge_by_edge import EdgeByEdge
from tests.support.networks import (
    every_edge_genome,
    genome_of,
    layered_genome,
    learnable_pack,
    random_genome,
    random_weights,
    with_poolings,
)
from tests.support.reference_cnn import Reference, images_of

AROUND_THE_LANES = [3, 15, 16, 17, 31, 32, 33, 50]


class Case:
    def __init__(self, genome, batch_size, seed=0, dropout=0.0):
        self.pack = learnable_pack(genome.input_shape, len(genome.outputs), batch_size, 1)
        settings = Hyperparameters(input_dropout=dropout / 2, hidden_dropout=dropout)
        self.arguments = genome, random_weights(genome, seed), settings
        self.reference = Reference.of(*self.arguments)
        self.batch = images_of(self.pack, self.pack.training), np.array(self.pack.training.labels)
        self.keys = self.reference.dropout_keys(Stream(0, "noise"))

    def network(self):
        return build_network(*self.arguments, self.pack.scales, len(self.pack.training)).kernel

    def backpropagate(self):
        """The summed error and its gradient."""
        network, examples = self.network(), self.pack.training
        batch = array("I", range(len(examples)))
        error, _ = network.backpropagate(
            examples.pixels, examples.labels, batch, Stream(0, "noise"), 0, 0.1
        )
        return error, np.array(network.gradients, float) * len(batch)

    def assert_matches_reference(self):
        error, gradient = self.backpropagate()
        expected = self.reference.gradient(*self.batch, self.keys)
        assert error == pytest.approx(self.reference.error(*self.batch, self.keys), rel=1e-5)
        np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=2e-5 * abs(expected).max())

    def outcomes_on_all_paths(self, monkeypatch):
        outcomes = set()
        for path in usable_paths():
            monkeypatch.setenv("EXACT_SIMD", path)
            error, gradient = self.backpropagate()
            predicted = self.network().probabilities(self.pack.training.pixels)
            outcomes.add((error, gradient.tobytes(), predicted.tobytes()))
        return outcomes


def test_the_fixed_genome_has_every_edge_direction():
    genome = every_edge_genome()
    ends = [(genome.node[edge.source], genome.node[edge.target]) for edge in genome.live_edges]
    directions = {(np.sign(a.height - b.height), np.sign(a.width - b.width)) for a, b in ends}
    assert len(directions) == 9


@pytest.mark.parametrize("batch_size", [1, *AROUND_THE_LANES])
def test_every_edge_direction_matches_the_reference(batch_size, code_path):
    Case(every_edge_genome(), batch_size).assert_matches_reference()


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_match_the_reference(seed):
    batch_size = AROUND_THE_LANES[seed % len(AROUND_THE_LANES)]
    dropout = 0.3 * (seed % 3 == 0)
    Case(random_genome(seed), batch_size, seed, dropout).assert_matches_reference()


@pytest.mark.parametrize("width", range(1, 36))
def test_every_tile_size_matches_the_reference_with_equal_bits_on_all_paths(width, monkeypatch):
    sizes = [(3, width), (4, width + width % 7), (2, 20), (5, 35)]
    case = Case(genome_of(Shape(1, 4, 35), 2, sizes), 17, width, dropout=0.2)
    case.assert_matches_reference()
    assert len(case.outcomes_on_all_paths(monkeypatch)) == 1


@pytest.mark.parametrize("seed", range(16))
def test_poolings_match_the_reference_with_equal_bits_on_all_paths(seed, monkeypatch):
    genome = with_poolings(random_genome(seed) if seed % 2 else every_edge_genome(), seed)
    case = Case(genome, AROUND_THE_LANES[seed % 8], seed, dropout=0.3 * (seed % 3 == 0))
    case.assert_matches_reference()
    assert len(case.outcomes_on_all_paths(monkeypatch)) == 1


@pytest.mark.parametrize("seed", range(24))
def test_bundles_give_the_very_bits_of_single_edges(seed, monkeypatch):
    genome = layered_genome(seed)
    if seed % 4 == 0:
        genome = with_poolings(genome, seed, 0.03)
    case = Case(genome, [5, 17, 40, 64, 83][seed % 5], seed, dropout=0.2 * (seed % 2))
    bundled = case.outcomes_on_all_paths(monkeypatch)
    monkeypatch.setattr(cnn, "Schedule", EdgeByEdge)
    assert case.outcomes_on_all_paths(monkeypatch) == bundled
    assert len(bundled) == 1


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("pooling", [0, 0.4])
def test_gradients_match_finite_differences(seed, pooling):
    genome = with_poolings(random_genome(seed), seed, pooling)
    case = Case(genome, AROUND_THE_LANES[seed], seed, dropout=0.2 * (seed % 2))
    _, gradient = case.backpropagate()
    parameters, nudge = case.reference.parameters, 1e-6
    some_weights = np.random.default_rng(seed).choice(len(parameters), 12)
    for index in [*some_weights, -1, -2]:
        errors = []
        for move in nudge, -2 * nudge:
            parameters[index] += move
            errors.append(case.reference.error(*case.batch, case.keys))
        parameters[index] += nudge
        slope = (errors[0] - errors[1]) / (2 * nudge)
        assert gradient[index] == pytest.approx(slope, rel=1e-3, abs=2e-5 * abs(gradient).max())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("pooling", [0, 0.4])
def test_inference_matches_the_reference(seed, pooling):
    genome = with_poolings(random_genome(seed), seed, pooling)
    case = Case(genome, AROUND_THE_LANES[seed], seed, dropout=0.3)
    probabilities = case.network().probabilities(case.pack.training.pixels)
    expected = np.exp(case.reference.forward(case.batch[0]))
    np.testing.assert_allclose(probabilities, expected.ravel(), atol=2e-5)


def test_the_edges_between_two_layers_make_one_bundle_in_both_passes():
    def bundles(stages):
        every = [bundle for stage in stages for bundle in stage.before + stage.after]
        return [(set(bundle.near), set(bundle.far)) for bundle in every]

    def nodes(*bounds):
        return [set(range(*pair)) for pair in pairwise(bounds)]

    schedule = Schedule(load_network("layered")[0])
    image, a, b, c, d, e, wide, outputs = nodes(0, 1, 7, 15, 27, 43, 63, 91, 101)
    left, right = nodes(63, 77, 91)  # The layer of 28 is too wide for one stage.
    assert bundles(schedule.forward()) == [
        *(({node}, image) for node in sorted(a)),  # With one source there is no work to share.
        *[(b, a), (c, b), (d, c), (e, d)],
        *[(left, e), (outputs, left), (right, e), (outputs, right)],
    ]
    assert bundles(schedule.backward()) == [
        *[(right, outputs), (left, outputs)],
        *[(e, wide), (d, e), (c, d), (b, c), (a, b), (image, a)],
    ]


def test_an_image_gets_the_same_bits_alone_as_in_company():
    case = Case(every_edge_genome(), 20)
    network, pixels = case.network(), case.pack.training.pixels
    together = network.probabilities(pixels)
    assert network.probabilities(pixels[-len(pixels) // 20 :]) == together[-3:]


def test_examples_outside_the_buffers_are_refused():
    case = Case(every_edge_genome(), 4)
    network, examples = case.network(), case.pack.training
    with pytest.raises(IndexError):
        network.score(examples.pixels[:-1], examples.labels, 0, 4)
    with pytest.raises(ValueError, match="no output"):
        network.score(examples.pixels, array("H", [0, 3]), 0, 2)
    with pytest.raises(ValueError, match="does not fit"):
        network.backpropagate(
            examples.pixels, examples.labels, array("I", [0] * 5), Stream(0, ""), 0, 0.1
        )
