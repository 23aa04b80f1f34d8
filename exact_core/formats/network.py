"""The records that describe a genome and its weights, shared by jobs, results and models."""

from array import array

from msgspec.structs import replace

from exact_core import limits
from exact_core.errors import GenomeError
from exact_core.formats.document import Reader, Writer
from exact_core.genome.genes import Activation, Edge, Id, Node, NodeKind, NormKind, Operation
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights, fresh_norm
from exact_core.genome.window import pair, shortened

_MapValues = tuple[Id, NodeKind, float, int, int]
_LayerValues = tuple[Id, NodeKind, float, int, int, int, NormKind, Activation]
_FittedValues = tuple[Id, Id, Id, bool]
_OperationValues = tuple[Id, Id, Id, bool, Operation, int, int, int, bool]
_WindowValues = tuple[int, int, int, int, int]

_POOLINGS_SINCE, _LAYERS_SINCE, FROZEN_SINCE, _WINDOWS_SINCE = 2, 3, 4, 5


def write_genome(writer: Writer, genome: Genome) -> None:
    for node in genome.nodes:
        single = node.id, node.kind, float(node.depth), node.height, node.width
        if genome.has_layers:
            tag = "frozen_layer" if node.frozen else "layer"
            writer.record(tag, *single, node.maps, node.norm, node.activation)
        else:
            writer.record("node", *single)
    for edge in genome.edges:
        ends = edge.id, edge.source, edge.target, edge.enabled
        if genome.has_layers:
            down, across = edge.window.axes
            window = down.taps, down.stride, down.padding, edge.halved
            writer.record("frozen" if edge.frozen else "operation", *ends, edge.operation, *window)
            if not _is_square(edge):
                writer.record("window", down.dilation, *across)
        else:
            writer.record("pooling" if edge.pools else "edge", *ends)
    writer.needs(_format_version(genome))


def read_genome(reader: Reader) -> Genome:
    has_layers = reader.next_is("layer")
    nodes: list[Node] = []
    edges: list[Edge] = []
    while len(nodes) <= limits.MAX_NODES and (node := _read_node(reader, has_layers)):
        nodes.append(node)
    while len(edges) <= limits.MAX_EDGES and (edge := _read_edge(reader, has_layers)):
        edges.append(edge)
    genome = Genome.of(nodes, edges)
    try:
        genome.check()
    except GenomeError as error:
        raise reader.error(str(error)) from None
    if genome.has_layers != has_layers:
        raise reader.error("single maps are written as nodes and edges")
    reader.needs(_format_version(genome))
    return genome


def _read_node(reader: Reader, has_layers: bool) -> Node | None:
    if not has_layers:
        return Node(*reader.record("node", _MapValues)) if reader.next_is("node") else None
    for tag in "layer", "frozen_layer":
        if reader.next_is(tag):
            return replace(Node(*reader.record(tag, _LayerValues)), frozen=tag != "layer")
    return None


def _read_edge(reader: Reader, has_layers: bool) -> Edge | None:
    if has_layers:
        tag = "frozen" if reader.next_is("frozen") else "operation"
        if not reader.next_is(tag):
            return None
        number, source, target, enabled, *operation = reader.record(tag, _OperationValues)
        edge = Edge(number, source, target, enabled, False, *operation)
        edge = replace(edge, frozen=tag == "frozen")
        return _with_window(reader, edge) if reader.next_is("window") else edge
    for tag in "edge", "pooling":
        if reader.next_is(tag):
            number, source, target, enabled = reader.record(tag, _FittedValues)
            return Edge(number, source, target, enabled, pools=tag == "pooling")
    return None


def _with_window(reader: Reader, edge: Edge) -> Edge:
    """Reads the vertical dilation and the horizontal axis, which a square edge does without."""
    dilation, *across = reader.record("window", _WindowValues)
    down = edge.window.down._replace(dilation=dilation)
    taps, stride, padding, dilation = map(shortened, zip(down, across, strict=True))
    edge = replace(edge, filter=taps, stride=stride, padding=padding, dilation=dilation)
    if _is_square(edge):
        raise reader.error("'window' is left out unless the axes differ or are dilated")
    return edge


def _is_square(edge: Edge) -> bool:
    return edge.window.down == edge.window.across and pair(edge.dilation) == (1, 1)


def _format_version(genome: Genome) -> int:
    def is_newer(edge: Edge) -> bool:
        source = genome.node[edge.source]
        pools_one_axis = edge.window.pooled(source.height, source.width) in ((1, 2), (2, 1))
        return edge.operation == "depthwise" or pools_one_axis or not _is_square(edge)

    if genome.has_frozen_norms or (genome.has_layers and any(map(is_newer, genome.edges))):
        return _WINDOWS_SINCE
    if any(edge.frozen for edge in genome.edges):
        return FROZEN_SINCE
    return _LAYERS_SINCE if genome.has_layers else _POOLINGS_SINCE if genome.poolings else 1


def write_weights(writer: Writer, genome: Genome, weights: Weights) -> None:
    """Writes the weights that belong to live parts and are not frozen."""
    for edge in genome.trained_edges:
        if edge.id in weights.filters:
            writer.floats(f"filter {edge.id}", weights.filters[edge.id])
    for node in genome.normed_nodes:
        if node.id in weights.norms:
            writer.floats(f"norm {node.id}", array("f", weights.norms[node.id]))
    if genome.has_layers:
        writer.needs(_LAYERS_SINCE)


def read_weights(reader: Reader, genome: Genome, *, partial: bool = False) -> Weights:
    """Reads a genome's weights. It fixes every size, so a file cannot ask for more memory."""
    weights = Weights()
    for edge in genome.trained_edges:
        if not partial or reader.next_is(f"filter {edge.id}"):
            weights.filters[edge.id] = reader.floats(f"filter {edge.id}", genome.filter_size(edge))
    for node in genome.normed_nodes:
        if not partial or reader.next_is(f"norm {node.id}"):
            kind = genome.norm_of(node)
            norm = tuple(reader.floats(f"norm {node.id}", len(fresh_norm(kind, node.maps))))
            if kind == "batch" and min(norm[-node.maps :]) < 0:
                raise reader.error("a variance is negative")
            weights.norms[node.id] = norm
    if genome.has_layers:
        reader.needs(_LAYERS_SINCE)
    return weights
