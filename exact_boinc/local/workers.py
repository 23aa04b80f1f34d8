"""Those who do a runner's jobs, and worker processes on this machine.

multiprocessing's pools do not serve: they import the caller's script again, and their workers
live on after the parent is killed.
"""

import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import LifoQueue
from threading import Lock
from typing import Protocol, Self

import psutil

from exact_boinc.local.worker import receive, send
from exact_core.errors import ExactError
from exact_core.training.devices import DeviceChoice, find_accelerator
from exact_core.training.speed import operations_per_second

_ATTEMPTS = 3
_INTERPRETER_BYTES = 40_000_000
_THREAD_EFFICIENCY = 0.75


class JobError(ExactError):
    """A job gave no result; other jobs still may."""


class Workers(Protocol):
    @property
    def count(self) -> int: ...
    @property
    def speed(self) -> float:
        """The operations a second that each is expected to do."""

    def share_cores(self, useful_threads: int) -> None:
        """Sets `count` and `speed` for jobs that are each worth so many threads."""

    def fit_memory(self, job_bytes: float) -> None:
        """Lowers `count` until such jobs fit together. Raises `JobError` if not even one does."""

    def submit(self, job: bytes, data: bytes) -> Future[bytes]:
        """Starts a job. The future holds its result, or a `JobError`."""


def usable_cores() -> int:
    """Counts the cores that a batch system or `taskset` has left us, where the system can tell."""
    if hasattr(psutil.Process, "cpu_affinity"):
        return len(psutil.Process().cpu_affinity())
    return psutil.cpu_count() or 1


class _Worker:
    """One process, started when it is first needed and again whenever it dies."""

    def __init__(self, device: DeviceChoice, turn: int, note: Callable[[str], None]) -> None:
        self._device, self._turn, self._note = device, turn, note
        self._process: subprocess.Popen[bytes] | None = None
        self._data_held: bytes | None = None
        self._retired = False
        self._lock = Lock()

    def run(self, job: bytes, data: bytes, threads: int) -> bytes:
        for _ in range(_ATTEMPTS):
            process = self._running_process(threads)
            assert process.stdin and process.stdout  # noqa: PT018
            try:
                send(process.stdin, job, b"" if data is self._data_held else data)
                self._data_held = data
                result, reason = receive(process.stdout)
            except OSError:
                self.discard()
                if self._device != "cpu" and not self._retired:
                    self._note("a worker died, perhaps in a driver, and now computes on the CPU")
                    self._device = "cpu"
                continue
            if not result:
                raise JobError(reason.decode())
            return result
        raise JobError(f"its worker died {_ATTEMPTS} times, last with status {process.returncode}")

    def retire(self) -> None:
        """Ends the job under way; may be called from any thread."""
        with self._lock:
            self._retired = True
            if self._process:
                self._process.kill()

    def discard(self) -> None:
        with self._lock:
            if self._process:
                # Leaving the block closes the pipes and collects the exit status.
                with suppress(OSError), self._process:
                    self._process.kill()
            self._process = self._data_held = None

    def _running_process(self, threads: int) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._retired:
                raise JobError("the workers were stopped")
            arguments = threads, self._device, self._turn
            # In a session of its own, it leaves Ctrl-C to the runner. -P keeps the user's
            # working folder from shadowing any module.
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-m", "exact_boinc.local.worker", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # Windows's way.
            )
            return self._process


class ProcessWorkers:
    """Leaving the `with` block ends the processes at once, with any jobs under way."""

    def __init__(
        self,
        count: int | None = None,
        device: DeviceChoice = "auto",
        note: Callable[[str], None] = lambda _: None,
    ) -> None:
        if count is not None and count < 1:
            raise ExactError(f"workers must be 1 or more, not {count}")
        self._count_asked = count and int(count)
        self._free_bytes = psutil.virtual_memory().available
        self._most_that_fit = sys.maxsize
        self.share_cores(1)
        self._accelerator = find_accelerator(device, note)
        device = device if self._accelerator else "cpu"
        self._workers = [_Worker(device, turn, note) for turn in reversed(range(self.count))]
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._waiters = ThreadPoolExecutor(self.count)

    @property
    def speed(self) -> float:
        on_cores = operations_per_second() * (1 + _THREAD_EFFICIENCY * (self.threads - 1))
        if not (device := self._accelerator):
            return on_cores
        on_device = operations_per_second(device) / self.count
        return max(on_device, on_cores) if device.must_be_faster else on_device or on_cores

    def share_cores(self, useful_threads: int) -> None:
        cores, self._useful_threads = usable_cores(), useful_threads
        self.count = min(self._count_asked or -(-cores // useful_threads), self._most_that_fit)
        self.threads = min(max(cores // self.count, 1), useful_threads)

    def fit_memory(self, job_bytes: float) -> None:
        needed = _INTERPRETER_BYTES + job_bytes
        if needed > self._free_bytes:
            raise JobError(
                f"a job needs about {needed / 1e6:,.0f} MB of memory, and "
                f"{self._free_bytes / 1e6:,.0f} MB are free; close other programs, or use "
                "smaller images or a smaller network"
            )
        self._most_that_fit = min(self._most_that_fit, int(self._free_bytes // needed))
        self.share_cores(self._useful_threads)

    def submit(self, job: bytes, data: bytes) -> Future[bytes]:
        return self._waiters.submit(self._run, job, data)

    def _run(self, job: bytes, data: bytes) -> bytes:
        worker = self._idle.get()
        try:
            return worker.run(job, data, self.threads)
        finally:
            self._idle.put(worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.retire()
        self._waiters.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.discard()
