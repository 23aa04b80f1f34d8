"""Folding what siblings have learned into one set of weights, a result at a time.

The lineage's weights move a share of the way to each result. A *trail* follows them slowly, and
jobs start on the far side of the lineage from it. That is Nesterov's momentum with its look-ahead,
which also makes up for the time that a job is away.

Stored merges are replayed with these functions, so their results never change.
"""

from __future__ import annotations

import math
from array import array

import numpy as np

from exact_core.evolution.inheritance import Donor
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.kernel.descent import add_scaled

# The lineage would run away if REACH * (1 - CATCH_UP) * (MOST_LOOK_AHEAD - 1) were to pass 1.
_REACH = 2.2
# How much of what the lineage did during a job is added to that job's result.
CATCH_UP = 0.3
_MOST_LOOK_AHEAD = 1.45
_IN_FLIGHT_FOR_MOMENTUM, _IN_FLIGHT_FOR_FULL_MOMENTUM = 2, 8
_STEPS_AT_FULL_RATE, _MOST_RATE_FACTOR, _DRIFT_POWER = 100, 1.25, 0.4


def share_of(staleness: float) -> float:
    """Of the way to a result. `staleness` counts the merges since its job began, and this one.

    So a late result counts for less, and quick hosts set the pace. With one job at a time, a result
    simply becomes the lineage.
    """
    return _REACH / (staleness - 1 + _REACH)


def look_ahead(in_flight: int) -> float:
    """A job starts this many times the trail's distance beyond the lineage.

    Among few siblings that distance is mostly noise.
    """
    least, full = _IN_FLIGHT_FOR_MOMENTUM, _IN_FLIGHT_FOR_FULL_MOMENTUM
    return _MOST_LOOK_AHEAD * min(max(in_flight - least, 0) / (full - least), 1)


def rate_factor(in_flight: int, steps: int) -> float:
    """On the learning rate of a job with so many steps.

    Siblings that drift too far apart have no useful mean, and they drift farther in long jobs. In
    short ones they can learn faster than one alone, since their noise is averaged away.
    """
    factor = min(math.pow(_STEPS_AT_FULL_RATE / steps, _DRIFT_POWER), _MOST_RATE_FACTOR)
    return 1 + (factor - 1) * (1 - 1 / (in_flight * in_flight))


def fold(lineage: Donor, start: Weights, result: Donor, share: float, catch_up: float) -> Weights:
    """Only the genes that the result shares with the lineage change. `start` is its job's."""
    genome, weights = lineage
    caught_up = moved(genome, _shared(result, genome), catch_up, weights, start)
    return moved(genome, weights, share, caught_up, weights)


def moved(genome: Genome, weights: Weights, factor: float, to: Weights, since: Weights) -> Weights:
    """`weights + factor * (to - since)` for the genes that all have, but not their statistics."""

    def step(values: array[float], ahead: array[float], behind: array[float]) -> array[float]:
        add_scaled(ahead, behind, -1)
        add_scaled(values, ahead, factor)
        return values

    found = Weights(dict(weights.filters), dict(weights.norms))
    for edge in weights.filters.keys() & to.filters.keys() & since.filters.keys():
        found.filters[edge] = step(*(it.filters[edge][:] for it in (weights, to, since)))
    for node in weights.norms.keys() & to.norms.keys() & since.norms.keys():
        learned = 2 * genome.node[node].maps
        rows = step(*(array("f", it.norms[node][:learned]) for it in (weights, to, since)))
        found.norms[node] = (*rows, *weights.norms[node][learned:])
    return found


def grafted(result: Donor, lineage: Donor) -> Weights:
    """For the result's structure: the lineage's genes where they are shared, and else its own."""
    shared = _shared(lineage, result.genome)
    return Weights(result.weights.filters | shared.filters, result.weights.norms | shared.norms)


def distance(genome: Genome, weights: Weights, origin: Weights | None = None) -> float:
    """Over all that is learned. It decides whether a result is merged, and none of the bits."""

    def flat(of: Weights) -> np.ndarray:
        norms = (of.norms[node.id][: 2 * node.maps] for node in genome.normed_nodes)
        filters = (of.filters[edge.id] for edge in genome.trained_edges)
        return np.concatenate([*filters, *norms], dtype=np.float64)

    return math.sqrt(np.square(flat(weights) - (flat(origin) if origin else 0)).sum())


def _shared(donor: Donor, other: Genome) -> Weights:
    """The donor's weights for the genes that have the same number and shape in the other."""

    def shapes(genome: Genome) -> set[tuple[int, int, int]]:
        return {
            (edge.id, genome.node[edge.target].maps, genome.filter_size(edge))
            for edge in genome.trained_edges
        }

    def widths(genome: Genome) -> set[tuple[int, int]]:
        return {(node.id, node.maps) for node in genome.normed_nodes}

    genome, weights = donor
    return Weights(
        {edge: weights.filters[edge] for edge, *_ in shapes(genome) & shapes(other)},
        {node: weights.norms[node] for node, _ in widths(genome) & widths(other)},
    )
