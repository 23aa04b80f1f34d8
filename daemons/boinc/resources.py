"""What a workunit tells BOINC to expect. A task that passes a bound is aborted, without credit.

benchmarks/volunteer_app.py compares these figures with measured runs.
"""

from typing import NamedTuple

from exact_core.formats.job import Job
from exact_core.formats.result import largest_result_bytes
from exact_core.formats.round import RoundJob
from exact_core.metaopt.cost import round_checkpoint_bytes, round_memory_bytes, round_operations
from exact_core.metaopt.optimizer import stepper_bytes
from exact_core.metaopt.rows import Schema
from exact_core.training import cost

_MB = 1_000_000

# The server never sees a private silo's file, so its workunits allow for one of this size.
LARGEST_PRIVATE_SILO = 500 * _MB

# BOINC turns the bound into a time limit by the speed it has seen on all hosts, and a CPU without
# fused multiply-add is tens of times slower than most. The app notices a real stall by itself.
_OPERATIONS_MARGIN = 1000
_LEAST_OPERATIONS_BOUND = 1e14

_RUNTIME_MEMORY = 40 * _MB
_RUNTIME_DISK = 30 * _MB
_MARGIN = 1.5
_TEXT_BYTES_PER_BYTE = 17 / 4


class Resources(NamedTuple):
    """create_work's `--rsc_...` values: floating-point operations, and bytes."""

    fpops_est: float
    fpops_bound: float
    memory_bound: float
    disk_bound: float


def job_resources(
    job: Job, *, training_images: int, validation_images: int, pack_bytes: int
) -> Resources:
    """The job's inherited weights, seed and data digest make no difference."""
    genome = job.genome
    operations = cost.job_operations(genome, job.plan, training_images, validation_images)
    batch_size = min(job.hyperparameters.batch_size, job.plan.epoch_images(training_images))
    labels_and_order = 12 * (training_images + validation_images)
    state = stepper_bytes(genome.cost.weights) if job.optimizer else 0
    # The weights, their velocities, the best epoch's weights, and a learned optimizer's state.
    checkpoint = 3 * largest_result_bytes(genome) + _TEXT_BYTES_PER_BYTE * state
    # Text is held as lines, joined and sealed while it is written.
    working = cost.memory_bytes(genome, batch_size) + labels_and_order + 3 * state + 4 * checkpoint
    return _with_margins(
        operations + cost.optimizer_operations(job, training_images),
        memory=pack_bytes + working,
        download=pack_bytes,
        checkpoint=checkpoint,
    )


def round_resources(job: RoundJob, schema: Schema, *, silo_bytes: int | None) -> Resources:
    """`silo_bytes` is None for a private silo."""
    return _with_margins(
        round_operations(job, schema),
        memory=2 * (silo_bytes or LARGEST_PRIVATE_SILO) + round_memory_bytes(job, schema),
        download=silo_bytes or 0,
        checkpoint=round_checkpoint_bytes(job, schema),
    )


def _with_margins(
    operations: float, *, memory: float, download: float, checkpoint: float
) -> Resources:
    # Two checkpoints, then the job and the result, which are no larger. Data may not compress.
    disk = download + 4 * checkpoint
    return Resources(
        fpops_est=operations,
        fpops_bound=max(_OPERATIONS_MARGIN * operations, _LEAST_OPERATIONS_BOUND),
        memory_bound=_MARGIN * (_RUNTIME_MEMORY + memory),
        disk_bound=_MARGIN * (_RUNTIME_DISK + disk),
    )
