"""Mutations that add a node together with several edges."""

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.genome.graph import Node
from exact_core.kernel.rng import Stream


def add_node(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    """The paper's: a random depth, and a size between its largest source and smallest target."""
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


def add_feature(draft: Draft, stream: Stream, settings: MutationSettings) -> bool:
    """Adds a node one small filter behind a size that the network has. Not in the paper.

    The node reads the maps just above its size and feeds those just below it, or else the outputs.
    Its filters into the parent's nodes start at zero, so the child begins as good as its parent.
    """
    side = settings.feature_filter
    nodes = list(draft.nodes.values())
    # One node for each size, so that a crowded size is no likelier than a new one.
    anchors = {
        (node.height, node.width): node
        for node in reversed(nodes)
        if node.kind == "input" or max(node.height, node.width) > side
    }
    anchor = stream.choice(list(anchors.values()))
    height, width = (max(old - side + 1, (old + 1) // 2) for old in (anchor.height, anchor.width))
    depth = 1 - (1 - anchor.depth) * (height + width) / (anchor.height + anchor.width)
    if not anchor.depth < depth < 1 or height * width == anchor.pixels:
        return False

    added = draft.add_node(depth, height, width)
    sources = [node for node in nodes if _shrinks_a_little(node, added, side)]
    hidden = [
        node for node in nodes if node.kind == "hidden" and _shrinks_a_little(added, node, side)
    ]
    for source in stream.sample(sources, settings.feature_edges):
        draft.join(source, added)
    for target in stream.sample(hidden, settings.feature_edges) or draft.parent.outputs:
        edge = draft.join(added, target)
        if target.id in draft.parent.node:
            draft.zeroed.append(edge.id)
    return True


def _shrinks_a_little(source: Node, target: Node, filter_side: int) -> bool:
    return (
        source.depth < target.depth
        and source.pixels > target.pixels
        and 0 <= source.height - target.height < filter_side
        and 0 <= source.width - target.width < filter_side
    )
