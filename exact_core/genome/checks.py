"""What nodes and edges must be like to make a network."""

from collections.abc import Sequence

from exact_core import limits
from exact_core.errors import GenomeError
from exact_core.genome.genes import Edge, Node
from exact_core.genome.window import POINT


def check_genes(nodes: Sequence[Node], edges: Sequence[Edge], *, are_layers: bool) -> None:
    at_most(len(nodes), limits.MAX_NODES, "nodes")
    at_most(len(edges), limits.MAX_EDGES, "edges")
    _check_nodes(nodes)
    by_id = {node.id: node for node in nodes}
    _check_edges(by_id, edges)
    (_check_layers if are_layers else _check_single_maps)(by_id, edges)


def at_most(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise GenomeError(f"the network has {count:,} {things}; the limit is {limit:,}")


def _check_nodes(nodes: Sequence[Node]) -> None:
    if len({node.id for node in nodes}) < len(nodes):
        raise GenomeError("two nodes have the same id")
    inputs = [node for node in nodes if node.kind == "input"]
    if not (inputs and any(node.kind == "output" for node in nodes)):
        raise GenomeError("a network needs an input node and an output node")
    if len({(node.height, node.width) for node in inputs}) > 1:
        raise GenomeError("the input nodes differ in size")
    for node in nodes:
        if not (1 <= node.height <= limits.MAX_SIDE and 1 <= node.width <= limits.MAX_SIDE):
            raise GenomeError(f"node {node.id}: sides must be 1 to {limits.MAX_SIDE} pixels")
        if not 1 <= node.maps <= limits.MAX_MAPS:
            raise GenomeError(f"node {node.id}: a layer has 1 to {limits.MAX_MAPS:,} maps")
        at_most(node.maps * node.pixels, limits.MAX_LAYER_VALUES, f"values in node {node.id}")
        if node.kind == "output" and node.pixels != 1:
            raise GenomeError(f"node {node.id}: an output must be 1x1")
        if node.frozen and (node.kind, node.norm) != ("hidden", "batch"):
            raise GenomeError(f"node {node.id}: only a hidden layer's batch norm can be frozen")
        if node.kind != "hidden" and (node.norm, node.activation) != ("batch", "capped"):
            raise GenomeError(f"node {node.id}: only a hidden node takes a norm or an activation")
        kind_at_depth = {0.0: "input", 1.0: "output"}.get(node.depth, "hidden")
        if not 0 <= node.depth <= 1 or node.kind != kind_at_depth:
            raise GenomeError(
                f"node {node.id}: inputs have depth 0, outputs 1, and hidden nodes lie between"
            )


def _check_edges(nodes: dict[int, Node], edges: Sequence[Edge]) -> None:
    if len({edge.id for edge in edges}) < len(edges):
        raise GenomeError("two edges have the same id")
    joined = set()
    for edge in edges:
        if edge.source not in nodes or edge.target not in nodes:
            raise _fault(edge, "names a node that does not exist")
        if nodes[edge.source].depth >= nodes[edge.target].depth:
            raise _fault(edge, "does not lead to a greater depth")
        if (edge.source, edge.target) in joined:
            raise _fault(edge, "is there twice")
        joined.add((edge.source, edge.target))


def _check_single_maps(nodes: dict[int, Node], edges: Sequence[Edge]) -> None:
    if sum(node.kind == "output" for node in nodes.values()) < 2:
        raise GenomeError("single maps need at least two output nodes")
    for node in nodes.values():
        if (node.maps, node.norm, node.activation) != (1, "batch", "capped") or node.frozen:
            raise GenomeError(f"node {node.id} is a layer, so every edge needs an operation")
    for edge in edges:
        window = edge.filter, edge.stride, edge.padding, edge.dilation
        if window != (1, 1, 0, 1) or edge.halved or edge.frozen:
            raise _fault(edge, "has a filter, stride or padding, and so needs an operation")


def _check_layers(nodes: dict[int, Node], edges: Sequence[Edge]) -> None:
    if sum(node.kind != "hidden" for node in nodes.values()) > 2:
        raise GenomeError("a network of layers has one input node and one output node")
    for node in nodes.values():
        if node.kind == "hidden" and node.activation == "capped":
            raise GenomeError(f"node {node.id}: a layer's activation is relu or none")
    for edge in edges:
        _check_window(edge)
        _check_ends(edge, nodes[edge.source], nodes[edge.target])


def _check_window(edge: Edge) -> None:
    if edge.operation == "fitted" or edge.pools:
        raise _fault(edge, "joins layers, so it needs an operation and cannot have `pools`")
    if fault := edge.window.fault(limits.MAX_FILTER):
        raise _fault(edge, fault)
    if (edge.is_global or edge.operation == "identity") and edge.window.axes != POINT.axes:
        raise _fault(edge, "takes no filter or stride")
    if not edge.convolves and edge.dilation != 1:
        raise _fault(edge, "is no convolution, so it takes no dilation")


def _check_ends(edge: Edge, source: Node, target: Node) -> None:
    if edge.operation != "convolution" and (edge.halved or source.maps != target.maps):
        raise _fault(edge, "is no convolution, so it is not halved and keeps the number of maps")
    if edge.frozen and (edge.operation != "convolution" or target.kind != "hidden"):
        raise _fault(edge, "is no convolution into a hidden layer, so it cannot be frozen")
    height, width = edge.output_size(source)
    if (height, width) != (target.height, target.width):
        raise _fault(edge, f"gives {height}x{width} pixels, not {target.height}x{target.width}")


def _fault(edge: Edge, problem: str) -> GenomeError:
    return GenomeError(f"the edge from node {edge.source} to node {edge.target} {problem}")
