"""Keeps workers busy with a search's jobs."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from daemons.master.assignments import Assignment, assignment, hand_out
from daemons.master.claim import claim
from daemons.master.control import progress
from daemons.master.errors import SearchError
from daemons.master.results import give_up, in_flight, take_in
from daemons.master.search import Search
from exact_cli.local.interrupts import deferred_interrupts
from exact_cli.local.workers import JobError, Workers

_WATCH_SECONDS = 0.5
_FAILURES_IN_A_ROW = 5


def run_search(search: Search, workers: Workers, watch: Callable[[], None] = lambda: None) -> None:
    """Returns when the budget is spent or the search is paused or cancelled.

    Jobs under way then stay in flight, and are the first to run when the search resumes.
    `watch` is called at least twice a second.
    """
    with deferred_interrupts() as interrupted, claim(search) as tick:
        runner = _Runner(search, workers)
        while not interrupted() and progress(search).state == "running" and runner.fill():
            watch()
            runner.collect()
            tick()
    watch()


class _Runner:
    def __init__(self, search: Search, workers: Workers) -> None:
        self._search, self._workers = search, workers
        self._pack = search.pack()
        self._left_over = deque(in_flight(search))
        self._running: dict[Future[bytes], int] = {}
        self._failures = 0

    def fill(self) -> bool:
        """Gives idle workers a job; false if no job is under way even so."""
        while len(self._running) < self._workers.count and (task := self._next_task()):
            self._running[self._workers.submit(task.job, self._pack)] = task.number
        return bool(self._running)

    def collect(self) -> None:
        finished, _ = wait(self._running, _WATCH_SECONDS, FIRST_COMPLETED)
        for future in sorted(finished, key=self._running.__getitem__):
            number = self._running[future]
            try:
                take_in(self._search, number, future.result())
                self._failures = 0
            except JobError as error:
                self._fail(number, str(error))
            del self._running[future]

    def _next_task(self) -> Assignment | None:
        if not self._left_over:
            if task := hand_out(self._search):
                return task
            # A commit whose answer was lost leaves a job in flight that we never saw.
            self._left_over += sorted({*in_flight(self._search)} - {*self._running.values()})
        return assignment(self._search, self._left_over.popleft()) if self._left_over else None

    def _fail(self, number: int, reason: str) -> None:
        give_up(self._search, number, reason)
        self._failures += 1
        if self._failures >= _FAILURES_IN_A_ROW:
            raise SearchError(f"{self._failures} jobs failed in a row; the last because {reason}")
