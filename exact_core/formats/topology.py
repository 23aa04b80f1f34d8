"""A genome without weights, as JSON that people can read and write."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple

from exact_core.errors import ExactError, FormatError
from exact_core.files import read_file
from exact_core.formats.model import Model, read_model
from exact_core.genome.chain import Head
from exact_core.genome.genes import Activation, Edge, Id, Node, NodeKind, NormKind, Operation, Shape
from exact_core.genome.graph import Genome
from exact_core.genome.layout import convnet
from exact_core.genome.window import Sides, shortened

# The first four are single maps for MNIST. The last is layers, and is made to fit any data.
CONVNET = "convnet"
BUILT_IN = ("small", "medium", "paper", "layered", CONVNET)
_CONVNET_WIDTH = 32
_SIDES = "filter", "stride", "padding", "dilation"


class _Node(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    id: Id
    kind: NodeKind
    depth: float
    height: int
    width: int
    maps: int = 1
    norm: NormKind = "batch"
    activation: Activation = "capped"


class _Edge(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    source: Id
    target: Id
    enabled: bool = True
    pools: bool = False
    operation: Operation = "fitted"
    filter: Sides = 1
    stride: Sides = 1
    padding: Sides = 0
    halved: bool = False
    dilation: Sides = 1

    def gene(self, number: int) -> Edge:
        sides: dict[str, Any] = {name: shortened(getattr(self, name)) for name in _SIDES}
        return Edge(number, **asdict(self) | sides)


class _Topology(msgspec.Struct):
    nodes: list[_Node]
    edges: list[_Edge]


def write_topology(genome: Genome) -> bytes:
    """Returns a genome's live part as JSON. It has no weights, and so none that are frozen."""
    nodes = [msgspec.convert(node, _Node, from_attributes=True) for node in genome.live_nodes]
    edges = [msgspec.convert(edge, _Edge, from_attributes=True) for edge in genome.live_edges]
    return msgspec.json.format(msgspec.json.encode({"nodes": nodes, "edges": edges})) + b"\n"


def read_topology(content: bytes) -> Genome:
    """Reads a topology, and numbers its edges in the file's order."""
    try:
        topology = msgspec.json.decode(content.decode("utf-8-sig"), type=_Topology)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise FormatError(f"not a topology in UTF-8 JSON: {error}") from None
    genome = Genome.of(
        (Node(*astuple(node)) for node in topology.nodes),
        (edge.gene(number) for number, edge in enumerate(topology.edges)),
    )
    genome.check()
    return genome


def load_network(name: str) -> tuple[Genome, Model | None]:
    """Loads what the user calls TOPOLOGY: a built-in name, a JSON file or a model."""
    if name == CONVNET:
        return fitted_convnet(Shape(1, 28, 28), 10), None
    path = Path(__file__).parent / "topologies" / f"{name}.json" if name in BUILT_IN else Path(name)
    if not path.is_file():
        raise ExactError(f"{name} is neither a file nor one of {', '.join(BUILT_IN)}")
    return read_file(path, _parse)


def fitted_convnet(shape: Shape, classes: int, head: Head = "max") -> Genome:
    return convnet(shape, classes, _CONVNET_WIDTH)._replace(head=head).genome()


def _parse(content: bytes) -> tuple[Genome, Model | None]:
    if content.startswith(b"exact "):
        model = read_model(content)
        return model.genome, model
    return read_topology(content), None
