"""Mutations beyond the paper, which reach a deep network in fewer trainings.

A layer is the nodes of one depth.
"""

from itertools import product

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.genome.graph import Node
from exact_core.kernel.rng import Stream


def add_layers(draft: Draft, _: Stream, settings: MutationSettings) -> bool:
    """Replaces the edges from inputs to outputs by a stack of fully joined, shrinking layers.

    It cannot apply once the network has as many hidden nodes as it would add.
    """
    inputs, outputs = draft.parent.inputs, draft.parent.outputs
    sizes = _layer_sizes(inputs[0].height, inputs[0].width, settings)
    widths = range(settings.layer_width, settings.layer_width + len(sizes))
    if len(draft.hidden()) >= sum(widths):
        return False
    # Their gradients are so steep that they would limit the learning rate of all the rest.
    for pair in product(inputs, outputs):
        draft.switch(draft.join(*pair), enabled=False)
    layers = [
        [draft.add_node(place / (len(sizes) + 1), *size) for _node in range(width)]
        for place, (size, width) in enumerate(zip(sizes, widths, strict=True), 1)
    ]
    for sources, targets in zip([inputs, *layers], [*layers, outputs], strict=True):
        for pair in product(sources, targets):
            draft.join(*pair)
    return True


def widen_layer(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    """Adds a node like some hidden one, between a layer which that reads and one which it feeds.

    Its filters into the parent's nodes start at zero, so the child begins as good as its parent.
    """
    if not (hidden := draft.hidden()):
        return False
    model = stream.choice(hidden)
    enabled = [edge for edge in draft.edges.values() if edge.enabled]
    sources = [edge.source for edge in enabled if edge.target == model.id]
    targets = [edge.target for edge in enabled if edge.source == model.id]
    if not (sources and targets):
        return False

    def layer_of(number: int) -> list[Node]:
        layer = [node for node in draft.nodes.values() if node.depth == draft.nodes[number].depth]
        return stream.sample(layer, settings.layer_edges) if layer[0].kind == "hidden" else layer

    added = draft.add_node(model.depth, model.height, model.width)
    for source in layer_of(stream.choice(sources)):
        draft.join(source, added)
    for target in layer_of(stream.choice(targets)):
        edge = draft.join(added, target)
        if target.id in draft.parent.node:
            draft.zeroed.append(edge.id)
    return True


def _layer_sizes(height: int, width: int, settings: MutationSettings) -> list[tuple[int, int]]:
    """Each is a small filter behind the one before, but the last is small whatever that takes."""
    step = settings.layer_filter - 1
    sizes: list[tuple[int, int]] = []
    while not sizes or (len(sizes) < settings.layers and max(height, width) > step):
        height, width = (max(side - step, (side + 1) // 2) for side in (height, width))
        sizes.append((height, width))
    return [*sizes[:-1], (min(height, step), min(width, step))]
