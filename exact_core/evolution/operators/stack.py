"""The mutation that takes the minimal genome to a deep network in one step."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.genome.genes import Node
from exact_core.kernel.rng import Stream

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
