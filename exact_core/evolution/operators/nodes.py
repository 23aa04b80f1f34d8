"""Mutations of single nodes: the paper's, and four that its author added later."""

from msgspec.structs import replace

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.genome.genes import Edge
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_SIDE


def add_node(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    """At a random depth, with a size between its largest source and smallest target."""
    depth = stream.uniform()
    before = [node for node in draft.nodes.values() if node.depth < depth]
    after = [node for node in draft.nodes.values() if node.depth > depth]
    if not before:
        return False
    sources = stream.sample(before, 1 + stream.below(settings.add_node_edges))
    targets = stream.sample(after, 1 + stream.below(settings.add_node_edges))
    added = draft.add_node(
        depth,
        (max(node.height for node in sources) + min(node.height for node in targets)) // 2,
        (max(node.width for node in sources) + min(node.width for node in targets)) // 2,
    )
    for source in sources:
        draft.join(source, added)
    for target in targets:
        draft.join(added, target)
    return True


def disable_node(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    if not (live := draft.genome().live_hidden):
        return False
    draft.switch_nodes(stream.choice(live), enabled=False)
    return True


def enable_node(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    enabled = (edge for edge in draft.edges.values() if edge.enabled)
    joined = {end for edge in enabled for end in (edge.source, edge.target)}
    if not (disabled := [node for node in draft.hidden() if node.id not in joined]):
        return False
    draft.switch_nodes(stream.choice(disabled), enabled=True)
    return True


def split_node(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    """Replaces a node by two. On either side, each gets one of its edges and half of the others."""
    genome = draft.genome()
    if not genome.live_hidden:
        return False
    node = stream.choice(genome.live_hidden)

    def some(edges: list[Edge]) -> list[Edge]:
        certain = stream.choice(edges)
        return [edge for edge in edges if edge == certain or stream.uniform() < 0.5]

    draft.switch_nodes(node, enabled=False)
    for _half in range(2):
        added = draft.add_node(node.depth, node.height, node.width)
        for edge in some([edge for edge in genome.live_edges if edge.target == node.id]):
            draft.join(genome.node[edge.source], added, pools=edge.pools)
        for edge in some([edge for edge in genome.live_edges if edge.source == node.id]):
            draft.join(added, genome.node[edge.target], pools=edge.pools)
    return True


def merge_nodes(draft: Draft, stream: Stream, _: MutationSettings) -> bool:
    """Replaces two nodes by one of their mean size and depth, joined to the neighbours of both."""
    genome = draft.genome()
    if len(genome.live_hidden) < 2:
        return False
    one, other = stream.sample(genome.live_hidden, 2)
    draft.switch_nodes(one, other, enabled=False)
    added = draft.add_node(
        (one.depth + other.depth) / 2,
        (one.height + other.height) // 2,
        (one.width + other.width) // 2,
    )
    for edge in genome.live_edges:
        if len(outside := {edge.source, edge.target} - {one.id, other.id}) == 1:
            neighbour = genome.node[outside.pop()]
            if neighbour.depth < added.depth:
                draft.join(neighbour, added, pools=edge.pools)
            elif neighbour.depth > added.depth:
                draft.join(added, neighbour, pools=edge.pools)
    return True


def resize(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    return _resize(draft, stream, settings, ("height", "width"))


def resize_x(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    return _resize(draft, stream, settings, ("width",))


def resize_y(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    return _resize(draft, stream, settings, ("height",))


def _resize(
    draft: Draft, stream: Stream, settings: MutationSettings, axes: tuple[str, ...]
) -> bool:
    if not (hidden := draft.hidden()):
        return False
    node = stream.choice(hidden)
    step = stream.choice((-1, 1)) * (1 + stream.below(settings.resize_step))
    sides = {axis: min(max(getattr(node, axis) + step, 1), MAX_SIDE) for axis in axes}
    draft.nodes[node.id] = replace(node, **sides)
    return draft.nodes[node.id] != node
