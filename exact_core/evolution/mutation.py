"""Drawing and applying a child's mutations."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import asdict

from exact_core.evolution.draft import Draft
from exact_core.evolution.operators import edges, graphs, layers, nodes, stacks
from exact_core.evolution.operators.graphs import GraphDraft
from exact_core.evolution.operators.layers import ChainDraft
from exact_core.evolution.settings import MutationSettings, Settings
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
    "add_layers": stacks.add_layers,
    "widen_layer": stacks.widen_layer,
    "add_layer": stacks.add_layer,
    "prune_layer": stacks.prune_layer,
    "split_node": nodes.split_node,
    "merge_nodes": nodes.merge_nodes,
    "disable_node": nodes.disable_node,
    "enable_node": nodes.enable_node,
    "switch_pooling": edges.switch_pooling,
}

LAYER_MUTATIONS: dict[str, Callable[[ChainDraft, Stream], bool]] = {
    "widen": layers.widen,
    "deepen": layers.deepen,
    "add_skip": layers.add_skip,
    "move_downsampling": layers.move_downsampling,
    "prune": layers.prune,
}

GRAPH_MUTATIONS = {"widen": graphs.widen, "add_skip": graphs.add_skip, "prune": graphs.prune}

_DRAWS_PER_MUTATION = 20


def mutate(draft: Draft, stream: Stream, settings: MutationSettings) -> tuple[str, ...]:
    """The names of the mutations applied."""
    return _apply(
        lambda name: MUTATIONS[name](draft, stream, settings),
        settings.weights,
        settings.count,
        stream,
    )


def mutate_layers(
    draft: ChainDraft | GraphDraft, stream: Stream, settings: Settings
) -> tuple[str, ...]:
    def mutation(name: str) -> bool:
        if isinstance(draft, ChainDraft):
            return LAYER_MUTATIONS[name](draft, stream)
        return name in GRAPH_MUTATIONS and GRAPH_MUTATIONS[name](draft, stream)

    return _apply(mutation, settings.layers.weights, settings.mutation.count, stream)


def _apply(
    mutation: Callable[[str], bool], chances: Struct, count: int, stream: Stream
) -> tuple[str, ...]:
    """One that cannot apply is redrawn and not counted."""
    weights = {name: weight for name, weight in asdict(chances).items() if weight}
    names, bounds = list(weights), list(accumulate(weights.values()))
    applied: list[str] = []
    for _ in range(_DRAWS_PER_MUTATION * count):
        name = names[bisect_right(bounds, stream.uniform() * bounds[-1], hi=len(names) - 1)]
        if mutation(name):
            applied.append(name)
            if len(applied) == count:
                break
    return tuple(applied)
