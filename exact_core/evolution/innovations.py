"""Innovation numbers, by which crossover recognises the same part in two genomes.

Every new node takes the next number of its search. An edge's number is a function of its two
nodes, so a pair that was ever joined keeps its number without a list of all such pairs.
"""

from exact_core.genome.graph import Edge, Genome, Shape


def edge_between(source: int, target: int, *, pools: bool = False) -> Edge:
    """Numbered by Cantor's pairing function."""
    diagonal = source + target
    return Edge(diagonal * (diagonal + 1) // 2 + target, source, target, pools=pools)


def first_genome(shape: Shape, classes: int) -> Genome:
    """The minimal genome. Its nodes take the numbers below `shape.channels + classes`."""
    minimal = Genome.minimal(shape, classes)
    edges = (edge_between(edge.source, edge.target) for edge in minimal.edges)
    return Genome.of(minimal.nodes, edges)
