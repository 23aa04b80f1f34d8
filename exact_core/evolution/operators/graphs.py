"""Mutations of a network of layers that is no chain, such as a pretrained one.

They leave frozen filters as they are. `morphism` then fits the parent's weights to the child.
"""

from msgspec.structs import replace

from exact_core.evolution.operators.layers import stepped
from exact_core.genome.chain import filters_into
from exact_core.genome.genes import Edge, Node
from exact_core.genome.graph import Genome
from exact_core.kernel.rng import Stream

# A block's weights grow with the square of its maps.
_WIDEST_BLOCK = 256


class GraphDraft:
    """A child while its mutations are applied. A new layer takes the search's next number."""

    def __init__(self, parent: Genome, next_node: int) -> None:
        self.nodes = {node.id: node for node in parent.live_nodes}
        self.edges = list(parent.live_edges)
        # A new edge is numbered after its target, and must not meet one of the parent's.
        self.next_node = max(next_node, max(edge.id for edge in parent.edges) // 2 + 1)

    def free_widths(self) -> list[Node]:
        """The layers whose maps only trained convolutions write and read."""
        fixed = [edge for edge in self.edges if edge.operation != "convolution" or edge.frozen]
        bound = {end for edge in fixed for end in (edge.source, edge.target)}
        hidden = (node for node in self.nodes.values() if node.kind == "hidden")
        return [node for node in hidden if node.norm == "batch" and node.id not in bound]

    def genome(self) -> Genome:
        return Genome.of(self.nodes.values(), self.edges)


def widen(draft: GraphDraft, stream: Stream) -> bool:
    return _resize(draft, stream, 1)


def prune(draft: GraphDraft, stream: Stream) -> bool:
    return _resize(draft, stream, -1)


def add_skip(draft: GraphDraft, stream: Stream) -> bool:
    """Adds a residual block behind a ReLU: two convolutions, and the sum that takes its place."""
    nodes = draft.nodes.values()
    if not (places := [it for it in nodes if it.activation == "relu" and it.maps <= _WIDEST_BLOCK]):
        return False
    base = stream.choice(places)
    step = (min(node.depth for node in nodes if node.depth > base.depth) - base.depth) / 4
    inner, change, total = range(draft.next_node, draft.next_node + 3)
    draft.next_node += 3
    draft.nodes |= {
        inner: replace(base, id=inner, depth=base.depth + step, norm="batch"),
        change: replace(
            base, id=change, depth=base.depth + 2 * step, norm="batch", activation="none"
        ),
        total: replace(base, id=total, depth=base.depth + 3 * step, norm="none"),
    }
    draft.edges = [replace(it, source=total) if it.source == base.id else it for it in draft.edges]
    draft.edges += (
        Edge(filters_into(inner), base.id, inner, operation="convolution", filter=3, padding=1),
        Edge(filters_into(change), inner, change, operation="convolution", filter=3, padding=1),
        Edge(filters_into(total), change, total, operation="identity"),
        Edge(filters_into(total) + 1, base.id, total, operation="identity"),
    )
    return True


def _resize(draft: GraphDraft, stream: Stream, direction: int) -> bool:
    if not (free := draft.free_widths()):
        return False
    node = stream.choice(free)
    draft.nodes[node.id] = replace(node, maps=stepped(node.maps, direction))
    return draft.nodes[node.id] != node
