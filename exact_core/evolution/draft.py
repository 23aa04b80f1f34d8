"""A child while its mutations are applied."""

from msgspec.structs import replace

from exact_core.evolution.innovations import edge_between
from exact_core.genome.graph import Edge, Genome, Node


class Draft:
    def __init__(self, parent: Genome, next_node: int) -> None:
        self.parent = parent
        self.nodes = dict(parent.node)
        self.edges = {edge.id: edge for edge in parent.edges}
        self.next_node = next_node
        self.zeroed: list[int] = []
        """New edges whose filters start at zero, so that they leave the parent's function alone."""

    def hidden(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind == "hidden"]

    def add_node(self, depth: float, height: int, width: int) -> Node:
        node = Node(self.next_node, "hidden", depth, height, width)
        self.nodes[node.id] = node
        self.next_node += 1
        return node

    def are_joined(self, source: Node, target: Node) -> bool:
        return edge_between(source.id, target.id).id in self.edges

    def join(self, source: Node, target: Node) -> Edge:
        edge = edge_between(source.id, target.id)
        self.edges[edge.id] = edge
        return edge

    def switch(self, edge: Edge, *, enabled: bool) -> None:
        self.edges[edge.id] = replace(edge, enabled=enabled)

    def genome(self) -> Genome:
        return Genome.of(self.nodes.values(), self.edges.values())
