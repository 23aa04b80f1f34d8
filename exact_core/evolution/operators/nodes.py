"""The paper's new mutation, which adds a node together with several edges."""

from exact_core.evolution.draft import Draft
from exact_core.evolution.settings import MutationSettings
from exact_core.kernel.rng import Stream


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
