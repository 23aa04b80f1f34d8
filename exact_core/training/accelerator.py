"""Running jobs on an OpenCL device, with the CPU to fall back on."""

import time
from collections.abc import Callable, Hashable
from functools import cache

from exact_core.errors import DeviceError
from exact_core.job_kind import Run
from exact_core.kernel.opencl import driver, self_test
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.training.trainer import Trainer

# A device's first step of each size is slow, since it also chooses the tiles.
_CPU_STEPS, _MOST_DEVICE_STEPS = 3, 8
# A device that fails takes its numbers along, so at most this much is computed again.
_SNAPSHOT_SECONDS = 10


class Accelerator:
    """A device that has passed the self-test. `note` hears once of each reason not to use it."""

    def __init__(
        self, device: driver.Device, note: Callable[[str], None], *, must_be_faster: bool = False
    ) -> None:
        self.name, self.must_be_faster = device.name, must_be_faster
        self.kernels: Kernels = self_test.tested(device)
        self._note = cache(note)
        self._is_faster: dict[Hashable, bool] = {}

    def run(self, start: Callable[[], Run]) -> Run:
        """Starts a job, and moves it to the device if it can. `start` may be called again."""
        run = start()
        if not isinstance(run, Trainer):
            return run
        moved = _GuardedRun(run, start, self.give_up)
        moved.attempt(self._take)
        return moved

    def _take(self, trainer: Trainer) -> None:
        if not (kind := trainer.layer_workload):
            raise DeviceError("it trains only networks of layers")
        if not self.must_be_faster or self._is_faster.get(kind):
            trainer.move_to(self.kernels)
            return
        if kind not in self._is_faster:
            # Both compute the same bytes, so the timed steps are the job's own.
            on_cpu = max(_pace(trainer) for _ in range(_CPU_STEPS))
            trainer.move_to(self.kernels)
            is_faster = any(_pace(trainer) > on_cpu for _ in range(_MOST_DEVICE_STEPS))
            if trainer.done:
                return
            self._is_faster[kind] = is_faster
        if not self._is_faster[kind]:
            raise DeviceError("it is slower than the cores on this network")

    def give_up(self, reason: DeviceError) -> None:
        self._note(f"computing on the CPU, and not on {self.name}: {reason}")


class _GuardedRun:
    """A job that goes on on the CPU, from its latest snapshot, once its device has failed."""

    def __init__(
        self, run: Run, start: Callable[[], Run], report: Callable[[DeviceError], None]
    ) -> None:
        self._run, self._start, self._report = run, start, report
        self._snapshot: bytes | None = None
        self._next_snapshot = time.monotonic() + _SNAPSHOT_SECONDS
        self._is_on_cpu = False

    @property
    def done(self) -> bool:
        return self._run.done

    @property
    def progress(self) -> float:
        return self._run.progress

    def advance(self) -> None:
        self.attempt(Trainer.advance)
        if not self._is_on_cpu and time.monotonic() > self._next_snapshot:
            self.checkpoint()

    def checkpoint(self) -> bytes:
        self.attempt(self._save)
        return self._snapshot or self._run.checkpoint()

    def restore(self, checkpoint: bytes) -> None:
        self._snapshot = checkpoint
        self.attempt(lambda trainer: trainer.restore(checkpoint))

    def result(self) -> bytes:
        return self._run.result()

    def attempt(self, action: Callable[[Trainer], None]) -> None:
        assert isinstance(self._run, Trainer)
        try:
            action(self._run)
        except DeviceError as error:
            self._report(error)
            self._run, self._is_on_cpu = self._start(), True
            if self._snapshot:
                self._run.restore(self._snapshot)

    def _save(self, trainer: Trainer) -> None:
        self._snapshot = trainer.checkpoint()
        self._next_snapshot = time.monotonic() + _SNAPSHOT_SECONDS


def _pace(run: Run) -> float:
    """Takes a step, and returns its progress a second."""
    before, started = run.progress, time.perf_counter()
    run.advance()
    return (run.progress - before) / (time.perf_counter() - started)
