"""Mutations that grow or prune a layer: the live nodes of one depth.

Growth leaves the parent's function alone, since new filters into its nodes start at zero.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.genome.genes import Node
from exact_core.genome.graph import Genome
from exact_core.kernel.rng import Stream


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
