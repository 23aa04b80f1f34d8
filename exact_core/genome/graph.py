"""A genome: feature maps (nodes) joined by convolutions or poolings (edges).

Ids are innovation numbers: within a search, the same id is the same part in every genome.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from exact_core import limits
from exact_core.errors import GenomeError

Id = Annotated[int, Meta(ge=0, lt=1 << 62)]
NodeKind = Literal["input", "hidden", "output"]


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


class Node(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    id: Id
    kind: NodeKind
    depth: float
    height: int
    width: int

    @property
    def pixels(self) -> int:
        return self.height * self.width


class Edge(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    id: Id
    source: Id
    target: Id
    enabled: bool = True
    pools: bool = False


class Cost(Struct, frozen=True):
    """The live part of a genome; `macs` are one image's forward multiply-adds."""

    nodes: int
    edges: int
    weights: int
    pixels: int
    macs: int
    training_macs: int


class Genome(Struct, frozen=True, dict=True):
    """Immutable. Make one with `Genome.of`, which puts the parts in their canonical order.

    Inputs in id order are the image's channels, and outputs in id order are the classes.
    """

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]

    @classmethod
    def of(cls, nodes: Iterable[Node], edges: Iterable[Edge]) -> "Genome":
        return cls(
            tuple(sorted(nodes, key=lambda node: (node.depth, node.id))),
            tuple(sorted(edges, key=lambda edge: edge.id)),
        )

    @classmethod
    def minimal(cls, shape: Shape, classes: int) -> "Genome":
        """Every channel joined straight to every class; node and edge ids count up from 0."""
        inputs = [Node(n, "input", 0.0, shape.height, shape.width) for n in range(shape.channels)]
        outputs = [Node(shape.channels + n, "output", 1.0, 1, 1) for n in range(classes)]
        pairs = [(source.id, target.id) for source in inputs for target in outputs]
        return cls.of(inputs + outputs, (Edge(n, *pair) for n, pair in enumerate(pairs)))

    @cached_property
    def node(self) -> dict[int, Node]:
        return {node.id: node for node in self.nodes}

    @cached_property
    def inputs(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.kind == "input")

    @cached_property
    def outputs(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.kind == "output")

    @cached_property
    def poolings(self) -> frozenset[int]:
        return frozenset(edge.id for edge in self.edges if edge.pools)

    @property
    def input_shape(self) -> Shape:
        return Shape(len(self.inputs), self.inputs[0].height, self.inputs[0].width)

    def filter_shape(self, edge: Edge) -> tuple[int, int]:
        if edge.pools:
            return 1, 1
        source, target = self.node[edge.source], self.node[edge.target]
        return abs(source.height - target.height) + 1, abs(source.width - target.width) + 1

    def filter_size(self, edge: Edge) -> int:
        height, width = self.filter_shape(edge)
        return height * width

    def macs(self, edge: Edge) -> int:
        source, target = self.node[edge.source], self.node[edge.target]
        if edge.pools:
            return target.pixels
        positions = min(source.height, target.height) * min(source.width, target.width)
        return positions * self.filter_size(edge)

    @cached_property
    def live_edges(self) -> tuple[Edge, ...]:
        """Enabled edges on a path from an input to an output: all that is ever computed.

        Convolutions come before poolings.
        """
        enabled = sorted((edge for edge in self.edges if edge.enabled), key=attrgetter("pools"))
        fed = _reach(self.inputs, ((edge.source, edge.target) for edge in enabled))
        used = _reach(self.outputs, ((edge.target, edge.source) for edge in enabled))
        return tuple(edge for edge in enabled if edge.source in fed and edge.target in used)

    @cached_property
    def live_hidden(self) -> tuple[Node, ...]:
        targets = {edge.target for edge in self.live_edges}
        return tuple(node for node in self.nodes if node.kind == "hidden" and node.id in targets)

    @property
    def live_nodes(self) -> tuple[Node, ...]:
        """In an order in which every edge leads forwards."""
        return self.inputs + self.live_hidden + self.outputs

    @property
    def reaches_every_output(self) -> bool:
        return {node.id for node in self.outputs} <= {edge.target for edge in self.live_edges}

    @cached_property
    def cost(self) -> Cost:
        macs = [(self.macs(edge), self.node[edge.source].kind) for edge in self.live_edges]
        return Cost(
            nodes=len(self.live_nodes),
            edges=len(self.live_edges),
            weights=sum(map(self.filter_size, self.live_edges)),
            pixels=sum(node.pixels for node in self.live_nodes),
            macs=sum(count for count, _ in macs),
            # Forward, filter gradient and source gradient; an input needs no gradient.
            training_macs=sum(count * (2 if kind == "input" else 3) for count, kind in macs),
        )

    def check(self) -> None:
        """Raises `GenomeError` unless this is a trainable network within the limits."""
        at_most(len(self.nodes), limits.MAX_NODES, "nodes")
        at_most(len(self.edges), limits.MAX_EDGES, "edges")
        self._check_nodes()
        self._check_edges()
        if not self.reaches_every_output:
            raise GenomeError("some output has no path of enabled edges from an input")
        at_most(self.cost.weights, limits.MAX_WEIGHTS, "weights")

    def _check_nodes(self) -> None:
        if len(self.node) < len(self.nodes):
            raise GenomeError("two nodes have the same id")
        if not self.inputs or len(self.outputs) < 2:
            raise GenomeError("a network needs an input node and at least two output nodes")
        if len({(node.height, node.width) for node in self.inputs}) > 1:
            raise GenomeError("the input nodes differ in size")
        for node in self.nodes:
            if not (1 <= node.height <= limits.MAX_SIDE and 1 <= node.width <= limits.MAX_SIDE):
                raise GenomeError(f"node {node.id}: sides must be 1 to {limits.MAX_SIDE} pixels")
            if node.kind == "output" and node.pixels != 1:
                raise GenomeError(f"node {node.id}: an output must be 1x1")
            kind_at_depth = {0.0: "input", 1.0: "output"}.get(node.depth, "hidden")
            if not 0 <= node.depth <= 1 or node.kind != kind_at_depth:
                raise GenomeError(
                    f"node {node.id}: inputs have depth 0, outputs 1, and hidden nodes lie between"
                )

    def _check_edges(self) -> None:
        if len({edge.id for edge in self.edges}) < len(self.edges):
            raise GenomeError("two edges have the same id")
        joined = set()
        for edge in self.edges:
            name = f"the edge from node {edge.source} to node {edge.target}"
            if edge.source not in self.node or edge.target not in self.node:
                raise GenomeError(f"{name} names a node that does not exist")
            if self.node[edge.source].depth >= self.node[edge.target].depth:
                raise GenomeError(f"{name} does not lead to a greater depth")
            if (edge.source, edge.target) in joined:
                raise GenomeError(f"{name} is there twice")
            joined.add((edge.source, edge.target))


def at_most(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise GenomeError(f"the network has {count:,} {things}; the limit is {limit:,}")


def _reach(start: Iterable[Node], links: Iterable[tuple[int, int]]) -> set[int]:
    neighbours = defaultdict(list)
    for here, there in links:
        neighbours[here].append(there)
    frontier = [node.id for node in start]
    reached = set(frontier)
    while frontier:
        for there in neighbours[frontier.pop()]:
            if there not in reached:
                reached.add(there)
                frontier.append(there)
    return reached
