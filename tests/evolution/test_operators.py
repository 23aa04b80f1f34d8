from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from exact_core.evolution.draft import Draft, edge_between, minimal_genome
from exact_core.evolution.mutation import MUTATIONS, mutate
from exact_core.evolution.population import signature
from exact_core.evolution.settings import MutationSettings, OperatorWeights
from exact_core.genome.genes import Node, Shape
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_SIDE
from exact_core.training.network import complete_weights
from tests.support.genomes_by_hand import diamond

SEEDS = range(60)
DEFAULTS = MutationSettings()


def mutated(name, parent, seed, settings=DEFAULTS, next_node=100):
    draft = Draft(parent, next_node)
    assert MUTATIONS[name](draft, Stream(seed, "test"), settings)
    return draft


def stack():
    return mutated("add_layers", minimal_genome(Shape(5, 12, 12), 6), 0).genome()


def computed(genome):
    return {(edge.id, genome.filter_shape(edge)) for edge in genome.live_edges}


def neighbours(genome, node):
    sources = [genome.node[edge.source] for edge in genome.edges if edge.target == node.id]
    return sources, [genome.node[edge.target] for edge in genome.edges if edge.source == node.id]


def test_every_weight_has_its_operator():
    assert tuple(MUTATIONS) == OperatorWeights.__struct_fields__


@pytest.mark.parametrize("name", [n for n in MUTATIONS if n not in ("enable_node", "prune_layer")])
def test_each_operator_changes_what_the_network_computes(name):
    parent = diamond()
    for seed in SEEDS:
        child = mutated(name, parent, seed).genome()
        assert computed(child) != computed(parent)
        assert signature(child) != signature(parent)
    assert parent == diamond()


def test_every_enabled_edge_can_be_disabled_and_enabled_again():
    parent = diamond()
    children = {mutated("disable_edge", parent, seed).genome() for seed in SEEDS}
    assert len(children) == sum(edge.enabled for edge in parent.edges)
    for child in children:
        assert parent in {mutated("enable_edge", child, seed).genome() for seed in range(12)}


def test_split_replaces_an_edge_by_a_path_through_the_middle():
    parent = minimal_genome(Shape(1, 28, 11), 2)
    child = mutated("split_edge", parent, 0).genome()
    [old] = [edge for edge in child.edges if not edge.enabled]
    assert child.node[100] == Node(100, "hidden", 0.5, 14, 6)
    assert neighbours(child, child.node[100]) == (
        [child.node[old.source]],
        [child.node[old.target]],
    )


def test_add_edge_is_uniform_over_the_free_pairs_and_a_pair_keeps_its_number():
    parent = diamond()
    joined = {(edge.source, edge.target) for edge in parent.edges}
    free = {
        edge_between(source.id, target.id)
        for source in parent.nodes
        for target in parent.nodes
        if source.depth < target.depth and (source.id, target.id) not in joined
    }
    drawn = Counter()
    for seed in range(500 * len(free)):
        drawn.update(set(mutated("add_edge", parent, seed).edges.values()) - set(parent.edges))
    assert set(drawn) == free
    assert all(420 < count < 580 for count in drawn.values())


def test_no_two_pairs_share_a_number():
    numbers = {edge_between(source, target).id for source in range(60) for target in range(60)}
    assert len(numbers) == 60 * 60


@pytest.mark.parametrize(
    ("name", "along_y", "along_x"), [("resize", 1, 1), ("resize_x", 0, 1), ("resize_y", 1, 0)]
)
def test_resize_steps_one_hidden_node_along_its_axes(name, along_y, along_x):
    parent = diamond()
    steps = set()
    for seed in SEEDS:
        [node] = set(mutated(name, parent, seed).nodes.values()) - set(parent.nodes)
        old = parent.node[node.id]
        assert node.kind == "hidden"
        steps.add((node.height - old.height, node.width - old.width))
    assert steps == {(step * along_y, step * along_x) for step in (-2, -1, 1, 2)}


@pytest.mark.parametrize("side", [1, MAX_SIDE])
def test_resize_stays_within_the_limits_and_says_when_it_changed_nothing(side):
    parent = Genome.of([Node(0, "hidden", 0.5, side, side)], [])
    outcomes = set()
    for seed in SEEDS:
        draft = Draft(parent, 1)
        applied = MUTATIONS["resize"](draft, Stream(seed, "test"), DEFAULTS)
        assert 1 <= draft.nodes[0].height <= MAX_SIDE
        assert applied == (draft.nodes[0].height != side)
        outcomes.add(applied)
    assert outcomes == {True, False}


def test_add_node_follows_the_paper():
    parent = minimal_genome(Shape(6, 12, 9), 6)
    counts = set()
    for seed in range(300):
        child = mutated("add_node", parent, seed).genome()
        counts.add(tuple(map(len, neighbours(child, child.node[100]))))
    assert counts == {(sources, targets) for sources in range(1, 6) for targets in range(1, 6)}

    for seed in SEEDS:
        child = mutated("add_node", diamond(), seed).genome()
        sources, targets = neighbours(child, added := child.node[100])
        for axis in "height", "width":
            largest = max(getattr(node, axis) for node in sources)
            smallest = min(getattr(node, axis) for node in targets)
            assert getattr(added, axis) == (largest + smallest) // 2


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        (Shape(1, 28, 28), [(24, 24), (20, 20), (16, 16), (12, 12), (8, 8), (4, 4)]),
        (Shape(3, 64, 20), [(60, 16), (56, 12), (52, 8), (48, 4), (44, 2), (4, 1)]),
        (Shape(1, 1, 11), [(1, 7), (1, 4)]),
        (Shape(2, 3, 3), [(2, 2)]),
        (Shape(1, 1, 1), [(1, 1)]),
    ],
)
def test_add_layers_replaces_the_direct_edges_by_a_stack_that_suits_the_images(shape, sizes):
    parent = minimal_genome(shape, 3)
    draft = mutated("add_layers", parent, 0)
    child = draft.genome()
    child.check()
    found = Counter((node.height, node.width) for node in child.live_hidden)
    assert list(found.items()) == [(size, 4 + place) for place, size in enumerate(sizes)]
    assert {edge.id for edge in child.edges if not edge.enabled} == {e.id for e in parent.edges}
    assert not MUTATIONS["add_layers"](draft, Stream(0, "test"), DEFAULTS)


def test_widen_layer_joins_a_new_node_to_the_layers_next_to_it():
    parent = stack()
    found = set()
    for seed in SEEDS:
        draft = Draft(parent, 200)
        assert MUTATIONS["widen_layer"](
            draft, Stream(seed, "test"), MutationSettings(layer_edges=3)
        )
        child = draft.genome()
        sources, targets = neighbours(child, child.node[200])
        assert set(draft.zeroed) == {edge_between(200, node.id).id for node in targets}
        heights = (tuple(node.height for node in side) for side in (sources, targets))
        found.add((child.node[200].height, *heights))
    assert found == {(8, (12,) * 5, (4,) * 3), (4, (8,) * 3, (1,) * 6)}


def test_a_disabled_node_leaves_the_network_and_can_come_back():
    parent = stack()
    for seed in range(10):
        child = mutated("disable_node", parent, seed).genome()
        assert len(child.live_hidden) == len(parent.live_hidden) - 1
        assert mutated("enable_node", child, seed).genome() == parent
    assert not MUTATIONS["enable_node"](Draft(parent, 200), Stream(0, "test"), DEFAULTS)


def test_split_node_gives_each_half_some_of_the_edges():
    parent, shares = stack(), []
    for seed in SEEDS:
        child = mutated("split_node", parent, seed, next_node=200).genome()
        [gone] = set(parent.live_hidden) - set(child.live_hidden)
        for half in child.node[200], child.node[201]:
            assert replace(half, id=gone.id) == gone
            for own, old in zip(neighbours(child, half), neighbours(parent, gone), strict=True):
                assert own
                assert set(own) <= set(old)
                shares += [(len(own) - 1) / (len(old) - 1)]
    assert sum(shares) / len(shares) == pytest.approx(0.5, abs=0.06)


def test_merge_nodes_joins_a_mean_node_to_the_neighbours_of_both():
    parent = stack()
    for seed in SEEDS:
        child = mutated("merge_nodes", parent, seed, next_node=200).genome()
        one, other = set(parent.live_hidden) - set(child.live_hidden)
        merged = child.node[200]
        assert merged.depth == (one.depth + other.depth) / 2
        assert merged.height == (one.height + other.height) // 2
        around = {n for gone in (one, other) for side in neighbours(parent, gone) for n in side}
        expected = {node for node in around - {one, other} if node.depth != merged.depth}
        assert {node for side in neighbours(child, merged) for node in side} == expected


def test_mutations_are_drawn_by_weight_and_one_that_cannot_apply_is_not_counted():
    drawn = Counter()
    for seed in range(3600):
        drawn.update(
            mutate(Draft(diamond(), 100), Stream(seed, "test"), replace(DEFAULTS, count=1))
        )
    for name, weight in asdict(DEFAULTS.weights).items():
        assert drawn[name] == pytest.approx(3600 * weight / 18, rel=0.2)

    minimal = minimal_genome(Shape(1, 8, 8), 3)
    for seed in SEEDS:
        applied = mutate(Draft(minimal, 4), Stream(seed, "test"), DEFAULTS)
        assert len(applied) == 3
        assert applied[0] in ("disable_edge", "split_edge", "add_node")


@settings(max_examples=40)
@given(
    shape=st.builds(Shape, st.integers(1, 3), st.integers(1, 30), st.integers(1, 30)),
    classes=st.integers(2, 5),
    names=st.lists(st.sampled_from(list(MUTATIONS)), min_size=60, max_size=60),
    seed=st.integers(0, 1 << 32),
)
def test_any_chain_of_operators_keeps_the_graph_valid(shape, classes, names, seed):
    genome = minimal_genome(shape, classes)
    next_node, stream = len(genome.nodes), Stream(seed, "test")
    for name in names:
        draft = Draft(genome, next_node, complete_weights(Weights(), genome, 0))
        applied = MUTATIONS[name](draft, stream, DEFAULTS)
        child, next_node = draft.genome(), draft.next_node
        assert applied == (child != genome)
        if child.reaches_every_output:
            child.check()
            genome = child
        else:
            assert name in ("disable_edge", "disable_node", "split_node")
    assert (genome.input_shape, len(genome.outputs)) == (shape, classes)
