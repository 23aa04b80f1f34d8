"""Keeps workers busy with a federation's jobs."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from daemons.master.federation.claim import claim
from daemons.master.federation.control import progress
from daemons.master.federation.federation import Federation, FederationError
from daemons.master.federation.rounds import job_of, take_in
from daemons.master.federation.silos import list_silos
from daemons.master.federation.turns import Turn, open_turns
from exact_cli.local.interrupts import deferred_interrupts
from exact_cli.local.workers import JobError, Workers

_WATCH_SECONDS = 0.5


def run_federation(
    federation: Federation, workers: Workers, watch: Callable[[], None] = lambda: None
) -> None:
    """Returns when the federation ends or is paused. `watch` is called at least twice a second.

    Each result is stored as it arrives, so only the jobs under way are done again on resuming.
    """
    with deferred_interrupts() as interrupted, claim(federation) as tick:
        runner = _Runner(federation, workers)
        while not interrupted() and progress(federation).state == "running" and runner.fill():
            watch()
            runner.collect()
            tick()
        if runner.failures:
            raise FederationError(runner.failures[min(runner.failures)])
    watch()


class _Runner:
    """A job that fails would fail again, so the round's other jobs are finished and no more."""

    def __init__(self, federation: Federation, workers: Workers) -> None:
        self._federation, self._workers = federation, workers
        self._silos = list_silos(federation)
        self._files = {s.number: federation.file(s.data) for s in self._silos if s.data}
        self._running: dict[Future[bytes], Turn] = {}
        self.failures: dict[int, str] = {}

    def fill(self) -> bool:
        """Gives idle workers a job; false if no job is under way even so."""
        begun = {turn.silo for turn in self._running.values()} | self.failures.keys()
        waiting = [t for t in open_turns(self._federation, result=None) if t.silo not in begun]
        # The widest models go first, so that the round does not end with one long job alone.
        waiting.sort(key=lambda turn: self._silos[turn.silo - 1].hidden, reverse=True)
        for turn in waiting[: self._workers.count - len(self._running)]:
            job = job_of(self._federation, turn)
            self._running[self._workers.submit(job, self._files[turn.silo])] = turn
        return bool(self._running)

    def collect(self) -> None:
        for future in wait(self._running, _WATCH_SECONDS, FIRST_COMPLETED).done:
            turn = self._running[future]
            try:
                take_in(self._federation, turn, future.result())
            except JobError as error:
                self.failures[turn.silo] = f"round {turn.round} of silo {turn.silo} failed: {error}"
            del self._running[future]
