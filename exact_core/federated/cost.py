"""What a round's job takes, known before it runs."""

from typing import NamedTuple

from exact_core.federated.optimizee import parameter_count
from exact_core.federated.round_files import RoundJob
from exact_core.federated.rows import Schema
from exact_core.job_kind import JobCost
from exact_core.limits import MAX_PRIVATE_SILO_BYTES

_TAPE_BYTES_PER_STEP = 48 << 10
_HEXFLOAT_BYTES = 17


class SiloSize(NamedTuple):
    """What is known of a silo's size. `file_bytes` is None if the silo is private."""

    file_bytes: int | None
    schema: Schema


def round_cost(job: RoundJob, silo: SiloSize) -> JobCost:
    training, widths = job.training, silo.schema.widths(job.hidden)
    count, optimizer = parameter_count(widths), job.optimizer
    replayed = min(training.sampled_coordinates or count, count)

    step = count * (optimizer.step_operations + 4 * training.batch_size)
    # A coordinate that is replayed for the meta-gradient costs three more steps.
    meta_step = step + 3 * replayed * optimizer.step_operations
    operations = float(training.horizon * (training.episodes * meta_step + step))

    floats = optimizer.state_size(count) + count + 3 * len(optimizer.weights)
    checkpoint = 1024 + _HEXFLOAT_BYTES * (floats + training.horizon)

    taped = 1 + (training.horizon if optimizer.corrects_adamw else training.unroll)
    window = 4 * optimizer.state_size(replayed) + taped * (4 * replayed + _TAPE_BYTES_PER_STEP)
    model = 8 * (training.batch_size * sum(width + 16 for width in widths))
    data = 2 * (silo.file_bytes or MAX_PRIVATE_SILO_BYTES)
    memory = data + 3 * (4 * optimizer.state_size(count) + checkpoint) + window + 2 * model
    return JobCost(operations, memory, silo.file_bytes or 0, checkpoint)
