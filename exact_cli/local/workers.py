"""What a runner needs of those who do its jobs."""

from concurrent.futures import Future
from typing import Protocol

from exact_core.errors import ExactError


class JobError(ExactError):
    """A job gave no result; other jobs still may."""


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def submit(self, job: bytes, data: bytes) -> Future[bytes]:
        """The future holds the job's result, or a `JobError`."""
