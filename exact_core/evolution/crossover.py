"""A child of two parents, matched part by part through their innovation numbers."""

from msgspec.structs import replace

from exact_core.evolution.settings import CrossoverSettings
from exact_core.genome.genes import Edge
from exact_core.genome.graph import Genome
from exact_core.kernel.rng import Stream


def crossover(fitter: Genome, other: Genome, stream: Stream, settings: CrossoverSettings) -> Genome:
    """What both parents have comes from the fitter one.

    An edge of one parent alone keeps its state at that parent's rate, and is otherwise disabled.
    """

    def passed_on(edge: Edge, rate: float) -> Edge:
        return edge if stream.uniform() < rate else replace(edge, enabled=False)

    shared = {edge.id for edge in fitter.edges} & {edge.id for edge in other.edges}
    edges = [
        edge if edge.id in shared else passed_on(edge, settings.fitter_parent_rate)
        for edge in fitter.edges
    ]
    edges += (
        passed_on(edge, settings.other_parent_rate) for edge in other.edges if edge.id not in shared
    )
    return Genome.of((other.node | fitter.node).values(), edges)
