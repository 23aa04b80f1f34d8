"""Which coordinates the meta-gradient is computed on."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import pairwise

from exact_core.kernel.rng import Stream


def _strata(widths: Sequence[int]) -> list[range]:
    """Each layer's weights, and each layer's biases."""
    strata, first = [], 0
    for inputs, outputs in pairwise(widths):
        for size in inputs * outputs, outputs:
            strata.append(range(first, first + size))
            first += size
    return strata


def sample_coordinates(
    widths: Sequence[int], budget: int, draws: Stream
) -> tuple[array[int], array[float]]:
    """Coordinates, and for each the inverse of its chance, which keeps the estimate unbiased.

    The few output weights and biases carry much of the meta-gradient, and a uniform sample would
    miss them. So strata get equal shares, at least one each; a small one is taken whole and leaves
    the rest of its share to the others. A budget of zero takes every coordinate.
    """
    strata = sorted(_strata(widths), key=len)
    budget = budget or sum(map(len, strata))
    chosen, importance = array("I"), array("f")
    for done, stratum in enumerate(strata):
        share = max((budget - len(chosen)) // (len(strata) - done), 1)
        taken = stratum if len(stratum) <= share else draws.sample(stratum, share)
        chosen.extend(taken)
        importance += array("f", [len(stratum) / len(taken)]) * len(taken)
    return chosen, importance
