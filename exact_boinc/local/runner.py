"""Keeps workers busy with the jobs of a study of any kind."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from exact_boinc.local.workers import JobError, Workers
from exact_boinc.studies import lifecycle
from exact_boinc.studies.kind import Job
from exact_boinc.studies.lifecycle import AnyStudy
from exact_boinc.studies.study import StudyError
from exact_core.errors import ExactError
from exact_core.federated.serving import serve

_WATCH_SECONDS = 0.5
_FAILURES_IN_A_ROW = 5


def run_study(study: AnyStudy, workers: Workers, watch: Callable[[], None] = lambda: None) -> None:
    """Runs until the budget is spent, or the study is paused or cancelled.

    Jobs under way then stay in flight, and are the first to run when the study resumes.
    `watch` is called at least twice a second. A study that ends without a model is an error.
    """
    workers.share_cores(study.useful_threads)
    with ExitStack() as stack:
        interrupted = study.store.is_interrupted = stack.enter_context(deferred_interrupts())
        tick, jobs = stack.enter_context(lifecycle.claim(study)), _RunningJobs(study, workers)
        while not interrupted() and study.progress().state == "running" and jobs.fill():
            watch()
            jobs.collect()
            tick()
    watch()
    if study.state() == "finished" and (cause := lifecycle.failure(study)):
        raise StudyError(f"{study} has failed: {cause}")


class _RunningJobs:
    def __init__(self, study: AnyStudy, workers: Workers) -> None:
        self._study, self._workers = study, workers
        self._data_file = cache(study.file)
        self._running: dict[Future[bytes], Job[Any]] = {}
        self._failures_in_a_row = 0
        self._last_failure = ""

    def fill(self) -> bool:
        """Gives each idle worker a job. If none is under way even so, a failure may be why."""
        while len(self._running) < self._workers.count and (job := self._next()):
            self._study.store.check_room(2 * len(job.content))
            try:
                self._workers.fit_memory(job.cost.memory)
            except JobError as error:
                self._fail(job, str(error))
            else:
                self._running[self._workers.submit(job.content, self._data(job))] = job
        if not self._running and self._last_failure and self._study.state() == "running":
            raise StudyError(self._last_failure)
        return bool(self._running)

    def collect(self) -> None:
        """Assimilates one result at most, so that its worker does not wait for the others."""
        finished, _ = wait(self._running, _WATCH_SECONDS, FIRST_COMPLETED)
        if finished:
            future = min(finished, key=lambda future: self._running[future].number)
            job = self._running.pop(future)
            try:
                lifecycle.assimilate(self._study, job.number, future.result())
                self._failures_in_a_row = 0
            except JobError as error:
                self._fail(job, str(error))

    def _data(self, job: Job[Any]) -> bytes:
        if job.data:
            return self._data_file(job.data)
        assert job.path, "a local study has all its data"
        try:
            return serve(job.content, Path(job.path))
        except ExactError as refusal:
            raise StudyError(f"{job.path} refuses {job.title}: {refusal}") from None

    def _next(self) -> Job[Any] | None:
        """Returns a job that an interruption or a lost commit left in flight, or else a new one."""
        running = {job.number for job in self._running.values()}
        if left_over := set(lifecycle.in_flight(self._study)) - running:
            return lifecycle.rebuild(self._study, min(left_over))
        return lifecycle.issue(self._study)

    def _fail(self, job: Job[Any], reason: str) -> None:
        lifecycle.abandon(self._study, job.number, reason)
        self._last_failure = f"{job.title} failed: {reason}"
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            raise StudyError(
                f"{_FAILURES_IN_A_ROW} jobs failed in a row; the last because {reason}"
            )


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Puts Ctrl-C off until the store is between transactions, and yields whether it has come.

    Raised at any moment, it can leave a transaction's lock held, or be dropped by a finaliser.
    A second signal does not wait. Those that are ignored or handled otherwise are left alone.
    """
    interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        if interrupted:
            raise KeyboardInterrupt
        interrupted = True

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                if signal.getsignal(number) is signal.default_int_handler:
                    restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield lambda: interrupted
    if interrupted:
        raise KeyboardInterrupt
