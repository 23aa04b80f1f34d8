"""A job is a pure function from bytes to bytes. Every kind of worker runs it through here."""

from typing import Any

from exact_core.errors import FormatError
from exact_core.federated.models.run import MODEL_ROUND
from exact_core.federated.round import ROUND
from exact_core.formats.document import file_type_of
from exact_core.job_kind import JobKind, Run, run_to_end
from exact_core.training.accelerator import Accelerator
from exact_core.training.trainer import TRAINING

KINDS: list[JobKind[Any, Any]] = [TRAINING, ROUND, MODEL_ROUND]


def kind_of(job: bytes) -> JobKind[Any, Any]:
    file_type = file_type_of(job)
    for kind in KINDS:
        if kind.file_type == file_type:
            return kind
    raise FormatError(f"expected a job file, but this is a {file_type} file")


def start(
    job: bytes,
    data: bytes,
    checkpoint: bytes | None = None,
    *,
    threads: int = 1,
    accelerator: Accelerator | None = None,
) -> Run:
    """Starts a job of any kind, from a checkpoint if one is given.

    Raises `FormatError` for a damaged job, and for a damaged or another job's checkpoint. The job
    uses up to so many threads, or the device. No byte of a checkpoint or a result depends on them.
    """

    def on_cpu() -> Run:
        run = kind_of(job).start(job, data, threads)
        if checkpoint is not None:
            run.restore(checkpoint)
        return run

    return accelerator.run(on_cpu) if accelerator else on_cpu()


def run_job(
    job: bytes, data: bytes, *, threads: int = 1, accelerator: Accelerator | None = None
) -> bytes:
    return run_to_end(start(job, data, threads=threads, accelerator=accelerator))
