"""Drawing and applying a child's mutations."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from msgspec.structs import asdict

from exact_core.evolution.draft import Draft
from exact_core.evolution.operators import edges, layers, nodes, stack
from exact_core.evolution.settings import MutationSettings
from exact_core.kernel.rng import Stream

MUTATIONS: dict[str, Callable[[Draft, Stream, MutationSettings], bool]] = {
    "disable_edge": edges.disable_edge,
    "enable_edge": edges.enable_edge,
    "split_edge": edges.split_edge,
    "add_edge": edges.add_edge,
    "resize": nodes.resize,
    "resize_x": nodes.resize_x,
    "resize_y": nodes.resize_y,
    "add_node": nodes.add_node,
    "add_layers": stack.add_layers,
    "widen_layer": layers.widen_layer,
    "add_layer": layers.add_layer,
    "prune_layer": layers.prune_layer,
    "split_node": nodes.split_node,
    "merge_nodes": nodes.merge_nodes,
    "disable_node": nodes.disable_node,
    "enable_node": nodes.enable_node,
    "switch_pooling": edges.switch_pooling,
}

_DRAWS_PER_MUTATION = 20


def mutate(draft: Draft, stream: Stream, settings: MutationSettings) -> tuple[str, ...]:
    """The names of the mutations applied. One that cannot apply is redrawn and not counted."""
    weights = {name: weight for name, weight in asdict(settings.weights).items() if weight}
    names, bounds = list(weights), list(accumulate(weights.values()))
    applied: list[str] = []
    for _ in range(_DRAWS_PER_MUTATION * settings.count):
        name = names[bisect_right(bounds, stream.uniform() * bounds[-1], hi=len(names) - 1)]
        if MUTATIONS[name](draft, stream, settings):
            applied.append(name)
            if len(applied) == settings.count:
                break
    return tuple(applied)
