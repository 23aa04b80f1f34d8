"""Stacks with pooling, and the mutations that grow and prune them."""

from array import array
from collections import Counter

import numpy as np
import pytest

from exact_core.evolution.breeding import breed
from exact_core.evolution.draft import Draft, minimal_genome
from exact_core.evolution.inheritance import Donor, inherit
from exact_core.evolution.mutation import MUTATIONS
from exact_core.evolution.population import Member, Population
from exact_core.evolution.presets import overridden
from exact_core.evolution.settings import MutationSettings
from exact_core.genome.genes import Shape
from exact_core.genome.recipe import Hyperparameters
from exact_core.kernel.rng import Stream
from exact_core.training.network import build_network, complete_weights
from tests.support.networks import learnable_pack, random_weights
from tests.support.searches import stacks

POOLED = MutationSettings(layers=11, layer_width=4, layer_filter=3, pool_every=2, layer_share=0.5)
SHAPE = Shape(2, 12, 13)
PACK = learnable_pack(SHAPE, training=5)


def mutated(name, parent, seed=0, weights=None):
    draft = Draft(parent, max(parent.node) + 1, weights)
    assert MUTATIONS[name](draft, Stream(seed, "test"), POOLED)
    return draft.genome()


def widths(genome):
    return list(Counter(node.depth for node in genome.live_hidden).values())


def outputs(genome, weights):
    network = build_network(
        genome, complete_weights(weights, genome, 1), Hyperparameters(), PACK.scales
    )
    return np.array(network.probabilities(PACK.training.pixels))


STACK = mutated("add_layers", minimal_genome(SHAPE, 3))
WEIGHTS = random_weights(STACK, 0)


class Trained:
    def topology(self, number):
        return STACK

    def weights(self, number):
        return WEIGHTS


@pytest.mark.parametrize(
    ("shape", "sides", "nodes"),
    [
        (Shape(1, 28, 28), [26, 24, 12, 10, 8, 4, 1], [4, 4, 4, 8, 8, 8, 16]),
        (Shape(3, 9, 2), [7, 5, 3, 1], [4, 4, 4, 8]),
        (Shape(1, 1, 1), [1, 1, 1, 1], [4, 4, 4, 8]),
        (
            Shape(1, 1000, 8),
            [998, 996, 498, 496, 494, 247, 245, 243, 122, 120, 118, 59, 57, 55, 28, 1],
            [4, 4, 4, 8, 8, 8, 16, 16, 16, 32, 32, 32, 32, 32, 32, 32],
        ),
    ],
)
def test_a_pooled_stack_suits_the_images(shape, sides, nodes):
    stack = mutated("add_layers", minimal_genome(shape, 3))
    stack.check()
    assert list({node.depth: node.height for node in stack.live_hidden}.values()) == sides
    assert widths(stack) == nodes
    assert len(stack.poolings) == sum(nodes[2::3])


def test_widening_a_layer_widens_its_pooling_too():
    found = {tuple(widths(mutated("widen_layer", STACK, seed))) for seed in range(30)}
    assert found == {(6, 4, 4, 8), (4, 6, 6, 8), (4, 4, 4, 12)}


def test_add_layer_goes_between_any_two_layers_that_convolutions_join():
    added = set()
    for seed in range(40):
        child = mutated("add_layer", STACK, seed)
        [size] = {(n.height, n.width) for n in child.live_hidden if n.id not in STACK.node}
        added.add(size)
    assert added == {(11, 12), (9, 10), (2, 3), (1, 1)}


@pytest.mark.parametrize(
    "name", ["add_edge", "add_node", "add_layer", "widen_layer", "enable_edge"]
)
def test_a_grown_child_starts_with_its_parents_very_outputs(name):
    def child_outputs(seed, preserve):
        mutation = {"count": 3, "weights": dict.fromkeys(MUTATIONS, 0) | {name: 1}}
        changes = {"mutation": mutation, "inheritance": {"preserve": preserve}}
        settings = overridden(stacks(), changes)
        population = Population([Member(0.0, 1, "", Hyperparameters())], 4)
        child = breed(population, Trained(), 100, Stream(seed, "test"), settings)
        assert child.genome.cost.weights > STACK.cost.weights
        weights = inherit(child.genome, [Donor(STACK, WEIGHTS)], child.zeroed, learned_norms=True)
        return outputs(child.genome, weights)

    expected = outputs(STACK, WEIGHTS)
    assert all((child_outputs(seed, True) == expected).all() for seed in range(8))
    assert (child_outputs(0, False) == expected).all() == name.endswith("layer")


def test_pruning_takes_the_nodes_that_nothing_listens_to():
    weights = random_weights(STACK, 0)
    ignored = {node.id for node in STACK.live_hidden if node.id % 2}
    for edge in STACK.live_edges:
        if edge.source in ignored and not edge.pools:
            weights.filters[edge.id] = array("f", [0]) * STACK.filter_size(edge)
    found = set()
    for seed in range(20):
        child = mutated("prune_layer", STACK, seed, weights)
        found.add(tuple(widths(child)))
        assert (outputs(child, weights) == outputs(STACK, weights)).all()
    assert found == {(2, 4, 4, 8), (4, 2, 2, 8), (4, 4, 4, 4)}
    assert not MUTATIONS["prune_layer"](Draft(STACK, 100), Stream(0, "test"), POOLED)


def test_an_edge_that_changes_its_kind_inherits_nothing():
    child = mutated("switch_pooling", STACK)
    [switched] = child.poolings ^ STACK.poolings
    weights = inherit(child, [Donor(STACK, WEIGHTS)], (), learned_norms=True)
    assert WEIGHTS.filters.keys() - weights.filters.keys() == {switched}
