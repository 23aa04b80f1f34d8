"""Stacks of single maps, which `fast` evolved before a node could be a whole layer.

They are kept for stored searches, and for settings files that name their settings. Here a layer
is the live nodes of one depth. Growth leaves the parent's function alone, since new filters into
its nodes start at zero.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from exact_core.configuration import Table
from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings, OperatorWeights, Settings
from exact_core.genome.genes import Node
from exact_core.genome.graph import Genome
from exact_core.kernel.rng import Stream

# What turns `fast` into the preset that it was.
STACK_PRESET: Table = {
    "layers": {"enabled": False},
    "mutation": {
        "count": 2,
        "layers": 11,
        "layer_width": 12,
        "layer_filter": 3,
        "layer_edges": 256,
        "layer_share": 0.25,
        "pool_every": 2,
        "weights": {
            **dict.fromkeys(OperatorWeights.__struct_fields__, 0.5),
            "add_layers": 300,
            "widen_layer": 70,
            "add_layer": 10,
            "prune_layer": 10,
            "enable_edge": 0,  # It would bring back the edges that `add_layers` removes.
        },
    },
    "crossover": {"rate": 0.05, "other_parent_rate": 1},
    "inheritance": {"norms": True, "preserve": True},
    "hyperparameters": {
        "momentum": 0.9,
        "momentum_delta": 1,
        "learning_rate": 0.1,
        "learning_rate_delta": 1,
        "weight_decay": 0.0003,
        "weight_decay_delta": 1,
        "velocity_reset": 0,
        "batch_size": 64,
        "label_smoothing": 0,
    },
    "training": {
        "epochs": "auto",
        "lengthen_every": 3,
        "images_per_epoch": 30_000,
        "keep": "last",
        "anneal": True,
        "shift": "auto",
        "flip": False,
        "turns": False,
        "brightness": 0,
        "erase": 0,
        "hopeless": 3,
        "last_share": 0.6,
        "last_factor": 4,
    },
}

_MOST_DOUBLINGS = 3


class _Layer(NamedTuple):
    nodes: int
    height: int
    width: int
    pools: bool = False


def add_layers(draft: Draft, _: Stream, settings: MutationSettings) -> bool:
    """Replaces the edges from inputs to outputs by a stack of shrinking layers.

    It cannot apply once the network has a stack, or as many hidden nodes as it would add.
    """
    inputs, outputs = draft.parent.inputs, draft.parent.outputs
    design = _pooled_stack if settings.pool_every else _plain_stack
    stack = list(design(inputs[0].height, inputs[0].width, settings))
    ends = {node.id for node in inputs + outputs}
    direct = [e for e in draft.edges.values() if e.enabled and {e.source, e.target} <= ends]
    if not direct or len(draft.hidden()) >= sum(layer.nodes for layer in stack):
        return False
    # Their gradients are so steep that they would limit the learning rate of all the rest.
    for edge in direct:
        draft.switch(edge, enabled=False)
    sources: Sequence[Node] = inputs
    for place, layer in enumerate(stack, 1):
        depth = place / (len(stack) + 1)
        targets = [draft.add_node(depth, layer.height, layer.width) for _node in range(layer.nodes)]
        for pair in (
            zip(sources, targets, strict=True) if layer.pools else product(sources, targets)
        ):
            draft.join(*pair, pools=layer.pools)
        sources = targets
    for pair in product(sources, outputs):
        draft.join(*pair)
    return True


def _filtered(height: int, width: int, settings: MutationSettings) -> tuple[int, int]:
    """The size behind a small filter."""
    step = settings.layer_filter - 1
    return max(height - step, (height + 1) // 2), max(width - step, (width + 1) // 2)


def _plain_stack(height: int, width: int, settings: MutationSettings) -> Iterator[_Layer]:
    """The last layer is smaller than a filter, whatever that takes."""
    step = settings.layer_filter - 1
    for place in range(settings.layers):
        height, width = _filtered(height, width, settings)
        if place + 1 == settings.layers or max(height, width) <= step:
            break
        yield _Layer(settings.layer_width + place, height, width)
    yield _Layer(settings.layer_width + place, min(height, step), min(width, step))


def _pooled_stack(height: int, width: int, settings: MutationSettings) -> Iterator[_Layer]:
    """Each pooling halves the sides and doubles the nodes. The last layer is single pixels."""
    nodes, convolutions = settings.layer_width, 1
    while convolutions < settings.layers:
        for _ in range(min(settings.pool_every, settings.layers - convolutions)):
            height, width = _filtered(height, width, settings)
            yield _Layer(nodes, height, width)
            convolutions += 1
        height, width = (height + 1) // 2, (width + 1) // 2
        yield _Layer(nodes, height, width, pools=True)
        nodes = min(2 * nodes, settings.layer_width << _MOST_DOUBLINGS)
        if max(height, width) < 2 * settings.pool_every * (settings.layer_filter - 1):
            break
    yield _Layer(nodes, 1, 1)


def with_narrower_layers(settings: Settings) -> Settings:
    """So that a stack comes to fit under tight limits."""
    width = max(settings.mutation.layer_width * 3 // 4, 1)
    return replace(settings, mutation=replace(settings.mutation, layer_width=width))


def add_layer(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    """Adds a layer halfway between two joined ones, as a second way from one to the other."""
    genome = draft.genome()
    layers = _layers(genome)
    ends = {
        (genome.node[edge.source].depth, genome.node[edge.target].depth): edge
        for edge in genome.live_edges
        if not edge.pools
    }
    if not ends:
        return False
    edge = ends[stream.choice(sorted(ends))]
    source, target = genome.node[edge.source], genome.node[edge.target]
    depth = (source.depth + target.depth) / 2
    if not source.depth < depth < target.depth:
        return False
    size = (source.height + target.height) // 2, (source.width + target.width) // 2
    sources, targets = layers[source.depth], layers[target.depth]
    count = max(min(len(sources), len(targets)) // 2, min(settings.layer_width, len(targets)))
    for _ in range(count):
        added = draft.add_node(depth, *size)
        for node in _some(sources, stream, settings):
            draft.join(node, added)
        for node in _some(targets, stream, settings):
            draft.join_silently(added, node)
    return True


def widen_layer(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    """Adds nodes like one of a layer's, joined to the same layers. Its pooling is copied too."""
    genome = draft.genome()
    layers = _layers(genome)
    pooled = {edge.target for edge in genome.live_edges if edge.pools}
    if not (layer := _draw_layer((n for n in genome.live_hidden if n.id not in pooled), stream)):
        return False

    def layers_of(numbers: Iterable[int]) -> list[Node]:
        depths = sorted({genome.node[number].depth for number in numbers})
        return [node for depth in depths for node in _some(layers[depth], stream, settings)]

    def copies(model: Node, count: int) -> list[Node]:
        """With the edges that leave them."""
        added = [draft.add_node(model.depth, model.height, model.width) for _ in range(count)]
        leaving = [edge for edge in genome.live_edges if edge.source == model.id]
        pooling = next((edge for edge in leaving if edge.pools), None)
        if pooling and (target := genome.node[pooling.target]).kind == "hidden":
            leaving.remove(pooling)
            for pair in zip(added, copies(target, count), strict=True):
                draft.join(*pair, pools=True)
        for pair in product(added, layers_of(edge.target for edge in leaving)):
            draft.join_silently(*pair)
        return added

    model = stream.choice(layer)
    sources = [edge.source for edge in genome.live_edges if edge.target == model.id]
    for pair in product(layers_of(sources), copies(model, _share_of(layer, settings))):
        draft.join(*pair)
    return True


def prune_layer(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    """Disables those of a layer's nodes to which the trained parent listens least."""
    genome, weights = draft.genome(), draft.weights
    strength: dict[int, float] = defaultdict(float)
    for edge in genome.live_edges:
        if not edge.pools and edge.source in weights.norms and edge.id in weights.filters:
            energy = math.fsum(weight * weight for weight in weights.filters[edge.id])
            scale, *_ = weights.norms[edge.source]
            strength[edge.source] += scale * scale * energy
    layer = _draw_layer((node for node in genome.live_hidden if node.id in strength), stream)
    if len(layer) < 2:
        return False
    layer.sort(key=lambda node: strength[node.id])
    draft.switch_nodes(*layer[: min(_share_of(layer, settings), len(layer) - 1)], enabled=False)
    return True


def _layers(genome: Genome) -> dict[float, list[Node]]:
    layers: dict[float, list[Node]] = {}
    for node in genome.live_nodes:
        layers.setdefault(node.depth, []).append(node)
    return layers


def _draw_layer(candidates: Iterable[Node], stream: Stream) -> list[Node]:
    """The candidates of one depth. A wide layer is no likelier than a narrow one."""
    nodes = list(candidates)
    depth = stream.choice(sorted({node.depth for node in nodes})) if nodes else None
    return [node for node in nodes if node.depth == depth]


def _share_of(layer: Sequence[Node], settings: MutationSettings) -> int:
    """Capped, or a long search would grow exponentially."""
    return min(max(round(settings.layer_share * len(layer)), 1), settings.layer_width)


def _some(layer: list[Node], stream: Stream, settings: MutationSettings) -> list[Node]:
    return stream.sample(layer, settings.layer_edges) if layer[0].kind == "hidden" else layer
