"""What a workunit tells BOINC to expect. A task that passes a bound is aborted, without credit.

benchmarks/volunteer_app.py compares these figures with measured runs.
"""

from typing import NamedTuple

from exact_core.job_kind import JobCost

_MB = 1_000_000


# BOINC turns the bound into a time limit by the speed it has seen on all hosts, and a CPU without
# fused multiply-add is tens of times slower than most. The app notices a real stall by itself.
_OPERATIONS_MARGIN = 1000
_LEAST_OPERATIONS_BOUND = 1e14

_RUNTIME_MEMORY = 40 * _MB
_RUNTIME_DISK = 30 * _MB
_MARGIN = 1.5


class Resources(NamedTuple):
    """create_work's `--rsc_...` values: floating-point operations, and bytes."""

    fpops_est: float
    fpops_bound: float
    memory_bound: float
    disk_bound: float


def resources_for(cost: JobCost) -> Resources:
    # Two checkpoints, then the job and the result, which are no larger. Data may not compress.
    disk = cost.download + 4 * cost.checkpoint
    return Resources(
        fpops_est=cost.operations,
        fpops_bound=max(_OPERATIONS_MARGIN * cost.operations, _LEAST_OPERATIONS_BOUND),
        memory_bound=_MARGIN * (_RUNTIME_MEMORY + cost.memory),
        disk_bound=_MARGIN * (_RUNTIME_DISK + disk),
    )
