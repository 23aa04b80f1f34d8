"""A child while its mutations are applied, and the innovation numbers that its parts get.

By these numbers crossover recognises the same part in two genomes. Every new node takes the next
number of its search. An edge's number is a function of its two nodes, so a pair that was ever
joined keeps its number without a list of all such pairs.
"""

from msgspec.structs import replace

from exact_core.genome.genes import Edge, Node, Shape
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights


def edge_between(source: int, target: int, *, pools: bool = False) -> Edge:
    """Numbered by Cantor's pairing function."""
    diagonal = source + target
    return Edge(diagonal * (diagonal + 1) // 2 + target, source, target, pools=pools)


def minimal_genome(shape: Shape, classes: int) -> Genome:
    """The paper's first genome. Its nodes take the numbers below `shape.channels + classes`."""
    minimal = Genome.minimal(shape, classes)
    edges = (edge_between(edge.source, edge.target) for edge in minimal.edges)
    return Genome.of(minimal.nodes, edges)


class Draft:
    """`weights` are the parent's, and empty while it is not trained."""

    def __init__(self, parent: Genome, next_node: int, weights: Weights | None = None) -> None:
        self.parent = parent
        self.weights = weights or Weights()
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

    def join(self, source: Node, target: Node, *, pools: bool = False) -> Edge:
        edge = edge_between(source.id, target.id, pools=pools)
        self.edges[edge.id] = edge
        return edge

    def join_silently(self, source: Node, target: Node) -> None:
        """A target that the parent has notices nothing until the edge is trained."""
        edge = self.join(source, target)
        if target.id in self.parent.node:
            self.zeroed.append(edge.id)

    def switch(self, edge: Edge, *, enabled: bool) -> None:
        self.edges[edge.id] = replace(edge, enabled=enabled)

    def switch_nodes(self, *nodes: Node, enabled: bool) -> None:
        """A node is switched by switching all its edges."""
        numbers = {node.id for node in nodes}
        for edge in list(self.edges.values()):
            if edge.source in numbers or edge.target in numbers:
                self.switch(edge, enabled=enabled)

    def genome(self) -> Genome:
        return Genome.of(self.nodes.values(), self.edges.values())
