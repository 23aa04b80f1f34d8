"""A job is a pure function from bytes to bytes. Every kind of worker runs it through here."""

from functools import lru_cache
from typing import Protocol

from exact_core.data.examples import Pack
from exact_core.errors import DataError
from exact_core.formats.document import digest_of, kind_of
from exact_core.formats.job import read_job
from exact_core.formats.pack import data_digest, read_pack
from exact_core.formats.round import ROUND_JOB
from exact_core.metaopt.round import RoundRun
from exact_core.training.trainer import Trainer


class Run(Protocol):
    """A job under way. Wherever it is checkpointed and restored, it ends in the same bytes."""

    @property
    def done(self) -> bool: ...
    @property
    def progress(self) -> float:
        """From 0 to 1, in step with the work done."""

    def advance(self) -> None:
        """Does one short slice of the work."""

    def checkpoint(self) -> bytes: ...
    def restore(self, checkpoint: bytes) -> None: ...
    def result(self) -> bytes: ...


def start(job: bytes, data: bytes, checkpoint: bytes | None = None) -> Run:
    """Raises `FormatError` for a damaged job, and for a damaged or another job's checkpoint."""
    run: Run = RoundRun(job, data) if kind_of(job) == ROUND_JOB else _start_training(job, data)
    if checkpoint is not None:
        run.restore(checkpoint)
    return run


def run_job(job: bytes, data: bytes) -> bytes:
    run = start(job, data)
    while not run.done:
        run.advance()
    return run.result()


def _start_training(content: bytes, data: bytes) -> Run:
    job = read_job(content)
    return Trainer(job, digest_of(content), _checked_pack(data, job.data_digest))


# A worker runs job after job on one pack, and hashing it can take longer than a short job.
@lru_cache(maxsize=1)
def _checked_pack(data: bytes, digest: str) -> Pack:
    if data_digest(data) != digest:
        raise DataError("the data file is not the one that the job names")
    return read_pack(data)
