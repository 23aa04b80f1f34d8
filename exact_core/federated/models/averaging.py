"""From the silos' results to the next shared model: FedAvg or the median, with server momentum."""

from array import array
from collections.abc import Mapping
from dataclasses import replace

from exact_core.federated.aggregation import Shares, middle, shares_by_size
from exact_core.federated.models.design import LARGEST_PARAMETER
from exact_core.federated.models.files import ModelResult, SharedModel
from exact_core.federated.settings import Aggregate
from exact_core.kernel.descent import add_scaled


def averaged(
    shared: SharedModel, results: Mapping[int, ModelResult], method: Aggregate, momentum: float
) -> tuple[SharedModel, Shares]:
    """With the share of each silo that counts. Sums run in the order of the silos' numbers."""
    usable = {n: it.parameters for n, it in sorted(results.items()) if it.parameters}
    if not usable:
        return shared, {}
    rows = {silo: results[silo].rows for silo in usable}
    if method == "median":
        shares, target = dict.fromkeys(usable, 1 / len(usable)), middle(list(usable.values()))
    else:
        shares, target = shares_by_size(rows), array("f", [0]) * len(shared.parameters)
        for silo, parameters in usable.items():
            add_scaled(target, parameters, shares[silo])

    add_scaled(target, shared.velocity, momentum)
    parameters = array("f", (max(-LARGEST_PARAMETER, min(it, LARGEST_PARAMETER)) for it in target))
    velocity = parameters[:]
    add_scaled(velocity, shared.parameters, -1)
    # Batch norm's statistics are measured and not learned, so they have no momentum.
    statistics = shared.design.statistics
    velocity[len(velocity) - statistics :] = array("f", [0]) * statistics
    return replace(
        shared, parameters=parameters, velocity=velocity, rows=sum(rows.values())
    ), shares
