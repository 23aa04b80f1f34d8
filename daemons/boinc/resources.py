"""What a workunit tells BOINC to expect. A task that passes a bound is aborted, without credit.

benchmarks/app_resources.py compares these figures with measured runs.
"""

from typing import NamedTuple, Protocol

from exact_core.formats.result import largest_result_bytes
from exact_core.genome.graph import Genome
from exact_core.training import cost
from exact_core.training.recipe import Hyperparameters, Plan

_MB = 1_000_000

# BOINC turns the bound into a time limit by the speed it has seen on all hosts, and a CPU without
# fused multiply-add is tens of times slower than most. The app notices a real stall by itself.
_OPERATIONS_MARGIN = 1000
_LEAST_OPERATIONS_BOUND = 1e14

_RUNTIME_MEMORY = 40 * _MB
_RUNTIME_DISK = 25 * _MB
_MARGIN = 1.5


class Resources(NamedTuple):
    """create_work's `--rsc_...` values: floating-point operations, and bytes."""

    fpops_est: float
    fpops_bound: float
    memory_bound: float
    disk_bound: float


class TrainingJob(Protocol):
    @property
    def genome(self) -> Genome: ...
    @property
    def plan(self) -> Plan: ...
    @property
    def hyperparameters(self) -> Hyperparameters: ...


def app_resources(
    *, operations: float, working_bytes: int, checkpoint_bytes: int, data_bytes: int
) -> Resources:
    """For a job of any kind whose job file and result are no larger than its checkpoint."""
    # Text is held as lines, joined and sealed while it is written.
    memory = _RUNTIME_MEMORY + data_bytes + working_bytes + 4 * checkpoint_bytes
    # Two checkpoints, the job and the result. Data that does not compress takes its full size.
    disk = _RUNTIME_DISK + data_bytes + 4 * checkpoint_bytes
    return Resources(
        fpops_est=operations,
        fpops_bound=max(_OPERATIONS_MARGIN * operations, _LEAST_OPERATIONS_BOUND),
        memory_bound=_MARGIN * memory,
        disk_bound=_MARGIN * disk,
    )


def job_resources(
    job: TrainingJob, *, training_images: int, validation_images: int, pack_bytes: int
) -> Resources:
    batch_size = min(job.hyperparameters.batch_size, job.plan.epoch_images(training_images))
    labels_and_order = 12 * (training_images + validation_images)
    return app_resources(
        operations=cost.job_operations(job.genome, job.plan, training_images, validation_images),
        working_bytes=cost.memory_bytes(job.genome, batch_size) + labels_and_order,
        # The weights, their velocities, and the best epoch's weights.
        checkpoint_bytes=3 * largest_result_bytes(job.genome),
        data_bytes=pack_bytes,
    )
