"""The paper's epigenetic weights: what a child's training starts from.

Stored jobs are rebuilt with this function, so its results never change.
"""

from array import array
from collections.abc import Collection, Sequence
from typing import NamedTuple

from exact_core.evolution.morphism import morph
from exact_core.genome.genes import Edge
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights


class Donor(NamedTuple):
    """A parent; one that is not trained yet has empty weights."""

    genome: Genome
    weights: Weights


def inherit(
    child: Genome, donors: Sequence[Donor], zeroed: Collection[int], *, learned_norms: bool
) -> Weights:
    """A part comes from the first donor that has it, so the fitter one goes first.

    What is left out the worker draws anew: edges that are new, changed or at a resized node.
    Layers take all their weights from the first donor.
    """
    if child.has_layers:
        return morph(child, *donors[0]) if donors and donors[0].weights.filters else Weights()
    edge_donor = {edge.id: donor for donor in reversed(donors) for edge in donor.genome.edges}
    node_donor = {node.id: donor for donor in reversed(donors) for node in donor.genome.nodes}
    weights = Weights()
    for edge in child.live_edges:
        donor = edge_donor.get(edge.id)
        if edge.id in zeroed:
            weights.filters[edge.id] = array("f", [0]) * child.filter_size(edge)
        elif donor and edge.id in donor.weights.filters and _fits(edge, child, donor.genome):
            weights.filters[edge.id] = donor.weights.filters[edge.id]
    for node in child.live_hidden:
        donor = node_donor.get(node.id)
        if donor and (norm := donor.weights.norms.get(node.id)):
            weights.norms[node.id] = norm if learned_norms else (1.0, 0.0, *norm[2:])
    return weights


def newcomers(child: Genome, parent: Genome) -> list[int]:
    """The child's new edges into nodes that still have some of the parent's.

    With these at zero, the child computes what its parent did, less any parts that it has lost.
    """
    trained = {edge.id for edge in parent.live_edges}
    kept = {e.id: e.target for e in child.live_edges if e.id in trained and _fits(e, child, parent)}
    fed = set(kept.values())
    return [edge.id for edge in child.live_edges if edge.id not in kept and edge.target in fed]


def _fits(edge: Edge, child: Genome, parent: Genome) -> bool:
    return (
        child.node[edge.source] == parent.node[edge.source]
        and child.node[edge.target] == parent.node[edge.target]
        and edge.pools == (edge.id in parent.poolings)
    )
