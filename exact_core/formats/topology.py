"""A genome without weights, as JSON that people can read and write."""

from pathlib import Path

import msgspec
from msgspec.structs import asdict, astuple

from exact_core.errors import ExactError, FormatError
from exact_core.files import read_file
from exact_core.formats.model import Model, read_model
from exact_core.genome.graph import Edge, Genome, Id, Node, NodeKind

BUILT_IN = ("small", "medium", "paper", "layered")


class _Node(msgspec.Struct, forbid_unknown_fields=True):
    id: Id
    kind: NodeKind
    depth: float
    height: int
    width: int


class _Edge(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    source: Id
    target: Id
    enabled: bool = True
    pools: bool = False


class _Topology(msgspec.Struct):
    nodes: list[_Node]
    edges: list[_Edge]


def write_topology(genome: Genome) -> bytes:
    """The live part alone."""
    nodes = [asdict(node) for node in genome.live_nodes]
    edges = [_Edge(edge.source, edge.target, pools=edge.pools) for edge in genome.live_edges]
    return msgspec.json.format(msgspec.json.encode({"nodes": nodes, "edges": edges})) + b"\n"


def read_topology(content: bytes) -> Genome:
    """Edges are numbered in the file's order."""
    try:
        topology = msgspec.json.decode(content.decode("utf-8-sig"), type=_Topology)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise FormatError(f"not a topology in UTF-8 JSON: {error}") from None
    genome = Genome.of(
        (Node(*astuple(node)) for node in topology.nodes),
        (Edge(number, *astuple(edge)) for number, edge in enumerate(topology.edges)),
    )
    genome.check()
    return genome


def load_network(name: str) -> tuple[Genome, Model | None]:
    """What the user calls TOPOLOGY: a built-in name, a JSON file or a model."""
    path = Path(__file__).parent / "topologies" / f"{name}.json" if name in BUILT_IN else Path(name)
    if not path.is_file():
        raise ExactError(f"{name} is neither a file nor one of {', '.join(BUILT_IN)}")
    return read_file(path, _parse)


def _parse(content: bytes) -> tuple[Genome, Model | None]:
    if content.startswith(b"exact "):
        model = read_model(content)
        return model.genome, model
    return read_topology(content), None
