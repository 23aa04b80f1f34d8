"""A genome of layers, and a plan's augmentation, in the kernel's terms."""

from dataclasses import fields

from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.kernel.layer_spec import Architecture, Augmentation, Edge, Layer, Norm, Operation


def architecture_of(genome: Genome) -> Architecture:
    """Converts a genome's live part, in its own order: a layer adds up its edges by their ids."""
    place = {node.id: index for index, node in enumerate(genome.live_nodes)}
    layers = (
        Layer(*node.shape, Norm(genome.norm_of(node)), node.activation == "relu", node.frozen)
        for node in genome.live_nodes
    )
    edges = (
        Edge(
            source=place[edge.source],
            target=place[edge.target],
            operation=Operation(edge.operation),
            side=edge.filter,
            stride=edge.stride,
            padding=edge.padding,
            halved=edge.halved,
            frozen=edge.frozen,
            dilation=edge.dilation,
        )
        for edge in genome.live_edges
    )
    return Architecture(tuple(layers), tuple(edges))


def augmentation_of(plan: Plan) -> Augmentation:
    return Augmentation(**{it.name: getattr(plan, it.name) for it in fields(Augmentation)})
