"""The operators on layers, the weights that they pass on, and the first genome."""

from array import array

import numpy as np
import pytest

from exact_core.errors import GenomeError
from exact_core.evolution.breeding import breed, check_trainable
from exact_core.evolution.inheritance import Donor, inherit
from exact_core.evolution.mutation import LAYER_MUTATIONS
from exact_core.evolution.operators.layers import ChainDraft, cross
from exact_core.evolution.population import Member, Population, signature
from exact_core.evolution.presets import load_settings, overridden
from exact_core.evolution.sizing import DataSize, first_genome, sized
from exact_core.genome.chain import Chain, Layer, convnet
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.cost import memory_bytes
from exact_core.training.network import build_network, complete_weights
from tests.support.golden_jobs import PACK
from tests.support.layer_genomes import CHAIN, CONVNET
from tests.support.networks import random_weights

FAST = load_settings("fast")
WEIGHTS = random_weights(CONVNET, 0)
CIFAR = DataSize(Shape(3, 32, 32), 10, 45_000)
each_seed = pytest.mark.parametrize("seed", range(6))


def mutated(names, parent=CONVNET, seed=0, next_node=100):
    draft, stream = ChainDraft(parent, next_node), Stream(seed, "test")
    for name in names.split():
        assert LAYER_MUTATIONS[name](draft, stream)
    draft.genome().check()
    return draft.genome()


def network_of(child, weights=WEIGHTS, parent=CONVNET):
    inherited = inherit(child, [Donor(parent, weights)], (), learned_norms=True)
    complete = complete_weights(inherited, child, 1)
    return build_network(child, complete, Hyperparameters(), PACK.scales, len(PACK.training))


def outputs(*arguments):
    return np.array(network_of(*arguments).probabilities(PACK.training.pixels))


def test_a_chain_is_read_back_from_its_genome_and_a_copy_gets_its_parents_weights():
    assert Chain.of(CONVNET) == CHAIN
    assert inherit(CONVNET, [Donor(CONVNET, WEIGHTS)], (), learned_norms=True) == WEIGHTS


@each_seed
@pytest.mark.parametrize(
    ("names", "tolerance"),
    [("widen", 1e-5), ("deepen", 1e-4), ("add_skip", 0.05), ("deepen widen deepen widen", 1e-4)],
)
def test_growth_keeps_the_parents_function(names, tolerance, seed):
    child = mutated(names, seed=seed)
    assert child.cost.weights > CONVNET.cost.weights
    assert np.abs(outputs(child) - outputs(CONVNET)).max() < tolerance


@each_seed
@pytest.mark.parametrize("name", ["widen", "deepen", "add_skip"])
def test_growth_keeps_it_nearly_in_training_too(name, seed):
    """There batch norm takes the batch's statistics, which a new layer can only guess at."""
    fresh = complete_weights(Weights(), CONVNET, 0)

    def loss(genome):
        batch = array("I", range(len(PACK.training)))
        return network_of(genome, fresh).backpropagate(
            PACK.training, batch, Stream(0, ""), Plan(), 0
        )

    assert loss(mutated(name, seed=seed))[0] == pytest.approx(loss(CONVNET)[0], rel=0.03)


def test_pruning_drops_the_maps_that_say_least():
    norm = list(WEIGHTS.norms[6])
    for silent in range(0, 24, 3):
        norm[silent] = norm[24 + silent] = 0.0
    weights = Weights(WEIGHTS.filters, WEIGHTS.norms | {6: tuple(norm)})
    child = CHAIN._replace(layers=(*CHAIN.layers[:3], Layer(6, 16))).genome()
    assert np.abs(outputs(child, weights) - outputs(CONVNET, weights)).max() < 1e-5
    assert mutated("prune").cost.weights < CONVNET.cost.weights


def test_a_downsampling_moves_to_a_neighbour_but_not_under_a_skip():
    assert not LAYER_MUTATIONS["move_downsampling"](ChainDraft(CONVNET, 100), Stream(0, ""))
    parent = convnet(Shape(1, 8, 8), 3, 8).genome()
    child = mutated("move_downsampling", parent)
    assert [layer.halved for layer in Chain.of(child).layers] == [False, True, False, False]
    assert signature(child) != signature(parent)


def test_crossover_matches_layers_by_their_numbers():
    fitter, other = mutated("deepen"), mutated("widen add_skip", seed=1, next_node=200)
    found = set()
    for seed in range(30):
        draft = ChainDraft(fitter, 300)
        cross(draft, other, Stream(seed, "test"))
        child = draft.genome()
        child.check()
        assert fitter.node.keys() <= child.node.keys() <= fitter.node.keys() | other.node.keys()
        widened = any(child.node[number].maps > node.maps for number, node in CONVNET.node.items())
        found.add((widened, 200 in child.node))
    assert len(found) == 4


@each_seed
def test_any_line_of_descent_stays_trainable_and_within_its_limits(seed):
    settings = overridden(
        FAST, {"max_weights": 30_000, "crossover": {"rate": 0.4}, "mutation": {"count": 3}}
    )
    genomes, weights, next_node = {1: CONVNET}, {1: WEIGHTS}, 100

    class Parents:
        topology = staticmethod(genomes.get)

    for number in range(2, 25):
        members = [Member(0.0, it, "", settings.hyperparameters) for it in list(genomes)[-4:]]
        stream = Stream(seed, "test", number)
        child = breed(Population(members, 4), Parents, next_node, stream, settings)
        check_trainable(child.genome, settings)
        parent = child.parents[0]
        weights[number] = network_of(child.genome, weights[parent], genomes[parent]).weights()
        genomes[number], next_node = child.genome, child.next_node
    assert len(set(genomes.values())) > 15


def test_more_time_buys_a_larger_network_and_only_then_mutants():
    def choice(minutes):
        layers = sized(FAST, CIFAR, operations=60 * minutes * 80e9).layers
        return layers.width, layers.brood

    assert list(map(choice, [0.1, 10, 60, 9000])) == [(16, 1), (32, 1), (64, 1), (96, 4)]
    assert sized(FAST, CIFAR._replace(training_images=300), operations=1e16).layers.width == 32
    counted = (sized(FAST, CIFAR, operations=None, genomes=count) for count in (30, 150, 1000))
    assert [settings.layers.brood for settings in counted] == [1, 2, 4]


@pytest.mark.parametrize("side", [224, 1024])
def test_large_images_in_many_classes_get_a_stem_and_fit_in_memory(side):
    data = DataSize(Shape(3, side, side), 1000, 1_000_000)
    genome = first_genome(sized(FAST, data, operations=1e18), data)
    assert Chain.of(genome).layers[0].stride > 1
    assert memory_bytes(genome, FAST.hyperparameters.batch_size) <= 400 << 20


@pytest.mark.parametrize(("width", "sides"), [(32, [16, 16]), (48, [32, 16])])
def test_only_a_wide_network_keeps_a_layer_at_the_images_full_size(width, sides):
    genome = first_genome(overridden(FAST, {"layers": {"width": width}}), CIFAR)
    assert [node.height for node in genome.live_hidden[:2]] == sides


def test_the_first_genome_keeps_to_the_users_limits_and_width():
    assert 500 < first_genome(overridden(FAST, {"max_weights": 5000}), CIFAR).cost.weights <= 5000
    with pytest.raises(GenomeError, match="the limit is 9"):
        check_trainable(first_genome(tight := overridden(FAST, {"max_weights": 9}), CIFAR), tight)
    fixed = sized(overridden(FAST, {"layers": {"width": 8}}), CIFAR, operations=1e18)
    assert Chain.of(first_genome(fixed, CIFAR)).layers[0].maps == 8
