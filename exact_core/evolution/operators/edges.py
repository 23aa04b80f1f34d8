"""Mutations of single edges. EXACT takes all but `switch_pooling` from NEAT."""

from msgspec.structs import replace

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.genome.genes import Edge
from exact_core.kernel.rng import Stream

_PAIR_DRAWS = 1000


def disable_edge(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    return _switch_one(draft, stream, to=False)


def enable_edge(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    return _switch_one(draft, stream, to=True)


def split_edge(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    """Replaces an edge by a path through a new node, halfway in size and depth."""
    if (edge := _draw_edge(draft, stream, enabled=True)) is None:
        return False
    source, target = draft.nodes[edge.source], draft.nodes[edge.target]
    depth = (source.depth + target.depth) / 2
    if not source.depth < depth < target.depth:
        return False
    middle = draft.add_node(
        depth, (source.height + target.height) // 2, (source.width + target.width) // 2
    )
    draft.switch(edge, enabled=False)
    draft.join(source, middle, pools=edge.pools)
    draft.join(middle, target)
    return True


def add_edge(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    """Joins a pair drawn uniformly from those of different depth that have no edge yet."""
    nodes = list(draft.nodes.values())
    for _draw in range(_PAIR_DRAWS):
        source, target = stream.choice(nodes), stream.choice(nodes)
        if source.depth < target.depth and not draft.are_joined(source, target):
            draft.join(source, target)
            return True
    return False


def switch_pooling(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    """Turns a convolution into a pooling, or back."""
    if (edge := _draw_edge(draft, stream, enabled=True)) is None:
        return False
    draft.edges[edge.id] = replace(edge, pools=not edge.pools)
    return True


def _switch_one(draft: Draft, stream: Stream, *, to: bool) -> bool:
    if (edge := _draw_edge(draft, stream, enabled=not to)) is None:
        return False
    draft.switch(edge, enabled=to)
    return True


def _draw_edge(draft: Draft, stream: Stream, *, enabled: bool) -> Edge | None:
    edges = [edge for edge in draft.edges.values() if edge.enabled == enabled]
    return stream.choice(edges) if edges else None
