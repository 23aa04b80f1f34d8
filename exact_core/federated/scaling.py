"""From features to a schema that scales them, and to a silo's rows."""

import math
from array import array

import numpy as np
from numpy.typing import NDArray

from exact_core.data.dataset import FeatureSet
from exact_core.data.splits import Indices
from exact_core.data.targets import scales_of
from exact_core.federated.optimizee import mean
from exact_core.federated.partition import patients_of
from exact_core.federated.rows import Rows, Schema
from exact_core.genome.objective import Objective

_SMALLEST_DEVIATION = 1e-30
_ROWS_AT_ONCE = 1000


def are_shares(values: NDArray[np.float32]) -> bool:
    """Tell whether all lie within 0 to 1, as pixels do, and so need no scaling from the rows."""
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= 1)


def schema_of(data: FeatureSet, sample: Indices, *, centres_images: bool = False) -> Schema:
    """Return a schema that standardises numbers on these rows, unless they are shares.

    Centred images have one factor for all pixels, or the rarely lit would be all noise.
    """
    values, scales = data.features[sample], [(0.0, 1.0)] * len(data.feature_names)
    if not are_shares(values):
        scales = [(centre, _factor(variance)) for centre, variance in map(_moments, values.T)]
    elif centres_images and data.images and len(values):
        means, variances = zip(*map(_moments, values.T), strict=True)
        factor = _factor(mean(variances))
        scales = [(centre, factor) for centre in means]
    centres, factors = zip(*scales, strict=True)
    scaling = array("f", centres), array("f", factors)
    objective = Objective(data.task, () if data.targets is None else scales_of(data.targets))
    return Schema(data.feature_names, *scaling, data.labels, None, data.images, objective)


def _moments(column: NDArray[np.float32]) -> tuple[float, float]:
    """Return the mean and the variance, from exact sums that no machine changes."""
    values = column.tolist()
    centre = mean(values)
    return centre, mean([(value - centre) * (value - centre) for value in values])


def _factor(variance: float) -> float:
    deviation = math.sqrt(variance)
    return 1 / deviation if deviation > _SMALLEST_DEVIATION else 1.0


def rows_of(data: FeatureSet, chosen: Indices) -> Rows:
    """Return the chosen rows that have a target, as bytes if that loses nothing.

    It works in blocks, to spare memory.
    """
    chosen = chosen[~data.are_unlabelled[chosen]]
    targets = array("d", b"" if data.targets is None else data.targets[chosen].tobytes())
    classes, cells = array("H", data.classes[chosen].tobytes()), array("B")
    patients = patients_of(data, chosen)
    groups = array("I", patients.tolist() if (patients != range(len(chosen))).any() else ())
    for block in np.array_split(chosen, 1 + len(chosen) // _ROWS_AT_ONCE):
        values = data.features[block]
        as_bytes = np.rint(values.clip(0, 1) * 255).astype(np.uint8)
        if not np.array_equal(np.divide(as_bytes, 255, dtype=np.float32), values):
            return Rows(array("f", data.features[chosen].tobytes()), classes, groups, targets)
        cells.frombytes(as_bytes.tobytes())
    return Rows(cells, classes, groups, targets)
