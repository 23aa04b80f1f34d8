"""A genome: layers of feature maps (nodes) joined by convolutions, poolings or skips (edges).

Ids are innovation numbers: within a search, the same id is the same part in every genome.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple, replace

from exact_core.errors import GenomeError
from exact_core.genome.checks import at_most, check_genes
from exact_core.genome.genes import Edge, Node, NormKind, Shape
from exact_core.genome.window import pair
from exact_core.limits import MAX_WEIGHTS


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

    The inputs' maps, in id order, are the image's channels, and the outputs' are the classes.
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
        """Joins every channel straight to every class. Node and edge ids count up from 0."""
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

    @cached_property
    def has_layers(self) -> bool:
        """False for the paper's case: single maps, joined by fitted edges."""
        return any(edge.operation != "fitted" for edge in self.edges)

    @property
    def arithmetic(self) -> int:
        """The version that computes this network."""
        return 2 if self.has_layers else 1

    @property
    def input_shape(self) -> Shape:
        channels = sum(node.maps for node in self.inputs)
        return Shape(channels, self.inputs[0].height, self.inputs[0].width)

    @property
    def classes(self) -> int:
        return sum(node.maps for node in self.outputs)

    @property
    def has_frozen_norms(self) -> bool:
        return any(node.frozen for node in self.nodes)

    def norm_of(self, node: Node) -> NormKind:
        """Returns a node's norm. The classes have biases in layers, and none in single maps."""
        if node.kind == "hidden":
            return node.norm
        return "bias" if node.kind == "output" and self.has_layers else "none"

    def filter_shape(self, edge: Edge) -> tuple[int, int]:
        """Returns the shape of the filter from one map to one map."""
        if edge.operation != "fitted" or edge.pools:
            return pair(edge.filter)
        source, target = self.node[edge.source], self.node[edge.target]
        return abs(source.height - target.height) + 1, abs(source.width - target.width) + 1

    def filter_size(self, edge: Edge) -> int:
        """Counts an edge's weights."""
        if not (edge.convolves or edge.operation == "fitted"):
            return 0
        height, width = self.filter_shape(edge)
        ins = 1 if edge.operation == "depthwise" else self.node[edge.source].maps
        return self.node[edge.target].maps * ins * height * width

    def macs(self, edge: Edge) -> int:
        source, target = self.node[edge.source], self.node[edge.target]
        if edge.operation != "fitted" or edge.pools:
            positions = target.pixels * math.prod(edge.window.pooled(source.height, source.width))
        else:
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

    @cached_property
    def weighted_edges(self) -> tuple[Edge, ...]:
        """The live edges that have weights."""
        return tuple(filter(self.filter_size, self.live_edges))

    @cached_property
    def trained_edges(self) -> tuple[Edge, ...]:
        """Those of them that are not frozen, and so travel in jobs and results."""
        return tuple(edge for edge in self.weighted_edges if not edge.frozen)

    @property
    def trained_weights(self) -> int:
        return sum(map(self.filter_size, self.trained_edges))

    def as_stored(self) -> dict[str, object]:
        """Stores compare genomes by digest, so a gene has only those later fields that it uses."""

        def fields(edge: Edge) -> tuple[object, ...]:
            return astuple(edge)[: None if edge.dilation != 1 else -1 if edge.frozen else -2]

        nodes = [astuple(node)[: None if node.frozen else -1] for node in self.nodes]
        return {"nodes": nodes, "edges": list(map(fields, self.edges))}

    def with_frozen(self, ids: Collection[int] = ()) -> "Genome":
        """Returns the genome with just these edges frozen."""
        if {edge.id for edge in self.edges if edge.frozen} == set(ids):
            return self
        return Genome(self.nodes, tuple(replace(it, frozen=it.id in ids) for it in self.edges))

    @cached_property
    def normed_nodes(self) -> tuple[Node, ...]:
        """The live nodes that have batch norm or biases."""
        return tuple(node for node in self.live_nodes if self.norm_of(node) != "none")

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
            pixels=sum(node.maps * node.pixels for node in self.live_nodes),
            macs=sum(count for count, _ in macs),
            # Forward, filter gradient and source gradient; an input needs no gradient.
            training_macs=sum(count * (2 if kind == "input" else 3) for count, kind in macs),
        )

    def check(self) -> None:
        """Raises `GenomeError` unless this is a trainable network within the limits."""
        check_genes(self.nodes, self.edges, are_layers=self.has_layers)
        if not self.reaches_every_output:
            raise GenomeError("some output has no path of enabled edges from an input")
        at_most(self.cost.weights, MAX_WEIGHTS, "weights")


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
