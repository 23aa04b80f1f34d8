"""MPI ranks as workers. Rank 0 runs the study, and only it needs the data and the store."""

import sys
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from typing import cast

from exact_boinc.local.worker import own_accelerator
from exact_boinc.local.workers import JobError, Workers
from exact_core import jobs
from exact_core.errors import ExactError
from exact_core.job_kind import Run, run_to_end
from exact_core.training.devices import DeviceChoice
from exact_core.training.speed import operations_per_second

try:
    from mpi4py import MPI
    from mpi4py.futures import MPICommExecutor
    from mpi4py.util import pkl5
except (ImportError, RuntimeError) as error:
    raise ExactError(
        f"--mpi needs mpi4py and an MPI library (pip install mpi4py; apt-get install openmpi-bin): "
        f"{str(error).splitlines()[0]}"
    ) from error

# pkl5 lifts MPI's limit of 2 GiB on one message.
_WORLD = pkl5.Intracomm(MPI.COMM_WORLD)
_STOP = 1

_data = b""


def _stop_if_told(_: Run) -> None:
    if _WORLD.Iprobe(source=0, tag=_STOP):
        raise JobError("the workers were stopped")


def _run(job: bytes, own_data: bytes | None, device: DeviceChoice) -> bytes:
    try:
        accelerator = own_accelerator(device, _WORLD.rank)
        run = jobs.start(job, own_data or _data, accelerator=accelerator)
        return run_to_end(run, _stop_if_told)
    except (ExactError, MemoryError) as error:
        raise JobError(str(error) or "the worker ran out of memory") from None


def _serve() -> None:
    global _data
    if _data := _WORLD.bcast(None):
        with MPICommExecutor():
            pass
    _WORLD.recv(source=0, tag=_STOP)


class _Ranks:
    """The first job's data is broadcast once; only a job on other data brings its own."""

    def __init__(self, cleanup: ExitStack, device: DeviceChoice) -> None:
        self.count: int = _WORLD.size - 1
        self._cleanup, self._device = cleanup, device
        self._executor: Executor | None = None
        self._shared = b""

    @property
    def speed(self) -> float:
        return operations_per_second()

    def share_cores(self, useful_threads: int) -> None:
        """Does nothing, since the launcher has given each rank its core."""

    def fit_memory(self, job_bytes: float) -> None:
        """Does nothing, since the launcher has given each rank its memory."""

    def submit(self, job: bytes, data: bytes) -> Future[bytes]:
        if self._executor is None:
            self._shared = data
            _WORLD.bcast(data)
            self._executor = cast(Executor, self._cleanup.enter_context(MPICommExecutor()))
        own_data = None if data == self._shared else data
        return self._executor.submit(_run, job, own_data, self._device)

    def stop(self) -> None:
        if self._executor is None:
            _WORLD.bcast(b"")
        for rank in range(1, _WORLD.size):
            _WORLD.send(None, dest=rank, tag=_STOP)


@contextmanager
def mpi_workers(device: DeviceChoice) -> Iterator[Workers]:
    """Yields the workers on rank 0. Other ranks work until it leaves the block, and then exit."""
    if _WORLD.size < 2:
        raise ExactError("--mpi needs two or more ranks: mpiexec -n RANKS exact ... --mpi")
    if _WORLD.rank:
        _serve()
        sys.exit(0)
    with ExitStack() as cleanup:
        ranks = _Ranks(cleanup, device)
        try:
            yield ranks
        finally:
            ranks.stop()
