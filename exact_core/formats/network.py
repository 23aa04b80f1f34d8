"""The records that describe a genome and its weights, shared by jobs, results and models."""

from array import array

from msgspec.structs import replace

from exact_core import limits
from exact_core.errors import GenomeError
from exact_core.formats.document import Reader, Writer
from exact_core.genome.graph import Edge, Genome, Id, Node
from exact_core.genome.weights import Norm, Weights

_EdgeValues = tuple[Id, Id, Id, bool]


def write_genome(writer: Writer, genome: Genome) -> None:
    for node in genome.nodes:
        writer.record("node", node.id, node.kind, float(node.depth), node.height, node.width)
    for edge in genome.edges:
        tag = "pooling" if edge.pools else "edge"
        writer.record(tag, edge.id, edge.source, edge.target, edge.enabled)
    if genome.poolings:
        writer.needs(2)


def read_genome(reader: Reader) -> Genome:
    nodes: list[Node] = []
    edges: list[Edge] = []
    while reader.next_is("node") and len(nodes) <= limits.MAX_NODES:
        nodes.append(reader.record("node", Node))
    while len(edges) <= limits.MAX_EDGES:
        if reader.next_is("edge"):
            edges.append(Edge(*reader.record("edge", _EdgeValues)))
        elif reader.next_is("pooling"):
            edges.append(replace(Edge(*reader.record("pooling", _EdgeValues)), pools=True))
            reader.needs(2)
        else:
            break
    genome = Genome.of(nodes, edges)
    try:
        genome.check()
    except GenomeError as error:
        raise reader.error(str(error)) from None
    return genome


def write_weights(writer: Writer, genome: Genome, weights: Weights) -> None:
    """Those of the weights that belong to live parts."""
    for edge in genome.live_edges:
        if edge.id in weights.filters:
            writer.floats(f"filter {edge.id}", weights.filters[edge.id])
    for node in genome.live_hidden:
        if node.id in weights.norms:
            writer.floats(f"norm {node.id}", array("f", weights.norms[node.id]))


def read_weights(reader: Reader, genome: Genome, *, partial: bool = False) -> Weights:
    """The genome fixes every size, so a file cannot ask for more memory than its network needs."""
    weights = Weights()
    for edge in genome.live_edges:
        if not partial or reader.next_is(f"filter {edge.id}"):
            weights.filters[edge.id] = reader.floats(f"filter {edge.id}", genome.filter_size(edge))
    for node in genome.live_hidden:
        if not partial or reader.next_is(f"norm {node.id}"):
            weights.norms[node.id] = Norm(*reader.floats(f"norm {node.id}", len(Norm._fields)))
            if weights.norms[node.id].variance < 0:
                raise reader.error("a variance is negative")
    return weights
