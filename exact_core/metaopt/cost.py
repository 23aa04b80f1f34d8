"""What a round costs, for BOINC's estimates and bounds."""

from exact_core.formats.round import RoundJob
from exact_core.metaopt.optimizee import parameter_count
from exact_core.metaopt.optimizer import STEP_OPERATIONS, stepper_bytes
from exact_core.metaopt.rows import Schema

_TAPE_BYTES_PER_STEP = 48 << 10
_HEXFLOAT_BYTES = 17


def _sizes(job: RoundJob, schema: Schema) -> tuple[int, int]:
    """How many coordinates there are, and how many of them are replayed."""
    count = parameter_count(schema.widths(job.hidden))
    return count, min(job.training.sampled_coordinates or count, count)


def round_operations(job: RoundJob, schema: Schema) -> float:
    """Floating-point operations. A replayed coordinate costs three more steps."""
    count, replayed = _sizes(job, schema)
    training = job.training
    step = count * (STEP_OPERATIONS + 4 * training.batch_size)
    meta_step = step + 3 * replayed * STEP_OPERATIONS
    return float(training.horizon * (training.episodes * meta_step + step))


def round_checkpoint_bytes(job: RoundJob, schema: Schema) -> int:
    """No checkpoint is longer."""
    count, _ = _sizes(job, schema)
    floats = stepper_bytes(count) // 4 + count + 3 * len(job.optimizer.weights)
    return 1024 + _HEXFLOAT_BYTES * (floats + job.training.horizon)


def round_memory_bytes(job: RoundJob, schema: Schema) -> int:
    """Beside the interpreter and two copies of the silo file. Checkpoints are most of it."""
    count, replayed = _sizes(job, schema)
    training = job.training
    window = stepper_bytes(replayed) + (training.unroll + 1) * (4 * replayed + _TAPE_BYTES_PER_STEP)
    model = 8 * (training.batch_size * sum(width + 16 for width in schema.widths(job.hidden)))
    return 3 * (stepper_bytes(count) + round_checkpoint_bytes(job, schema)) + window + 2 * model
