"""Takes validated results into their searches, and keeps the store's record of BOINC's tasks.

The store commits first and BOINC is told second. After a crash between the two the workunit comes
up again, and the search, which knows that it has the result, ignores it.
"""

import logging
from functools import partial

import click
from sqlalchemy import Connection

from daemons.boinc import files
from daemons.boinc.loop import SERVER_FAULTS, Every, Loop, carrying_on, daemon_command, log_fault
from daemons.boinc.project import ProjectError
from daemons.boinc.queue import AppQueue, in_shard
from daemons.boinc.set_aside import set_aside
from daemons.boinc.suite import CNN_APP
from daemons.boinc.workunits import Workunit
from daemons.master import dispatches
from daemons.master.dispatches import Dispatch, TaskRecord
from daemons.master.heartbeats import beat
from daemons.master.results import take_in
from daemons.master.search import Search, list_searches
from exact_core.errors import ExactError

log = logging.getLogger(__name__)

# A result whose handling kills the process must not keep the daemon down for good.
_MOST_ATTEMPTS = 5


class Assimilator:
    def __init__(
        self,
        loop: Loop,
        queue: AppQueue,
        *,
        shard: tuple[int, int] = (1, 0),
        sweep_interval: float = 0,
    ) -> None:
        self._loop = loop
        self._project = loop.project
        self._queue = queue
        self._shard = shard
        self._sweep = Every(sweep_interval)
        self._searches: dict[int, Search] = {}

    def do_pass(self) -> bool:
        with self._queue.turn(f"assimilator {self._shard}") as ours:
            if not ours:
                log.debug("Another assimilator is at work")
                return False
            done = 0
            for workunit in self._queue.ready(in_shard(*self._shard)):
                if self._loop.stopping():
                    return False
                done += self._try(workunit)
                self._sweep_if_due()
            self._sweep_if_due()
            log.debug("Assimilated %d workunits", done)
            return done > 0

    def _try(self, workunit: Workunit) -> bool:
        label = f"[WU#{workunit.id} {workunit.name}]"
        with carrying_on(f"{label} Left for the next pass"):
            outcome = self._assimilate(workunit)
            self._queue.mark_assimilated(workunit.id)
            log.info("%s %s", label, outcome)
            return True
        return False

    def _assimilate(self, workunit: Workunit) -> str:
        store = self._loop.store
        dispatch = store.read(partial(dispatches.find, name=workunit.name))
        if dispatch is None:
            return self._set_aside(workunit, "the store has no such workunit")
        search = self._search(dispatch.search_id)
        problem = None
        if workunit.canonical is None:
            problem = workunit.failure
            outcome = f"Failed: {problem}"
        else:
            try:
                outcome = f"Search {search.name}: {self._take_in(search, dispatch, workunit)}"
            except SERVER_FAULTS:
                raise
            except Exception as error:
                if not isinstance(error, ExactError):
                    log_fault(f"[WU#{workunit.id} {workunit.name}] Unexpected error", error)
                problem = str(error) or repr(error)
                outcome = self._set_aside(workunit, problem)

        def record(connection: Connection) -> None:
            if dispatch.boinc_id is None:
                dispatches.confirm(connection, {workunit.name: workunit.id})
            dispatches.replace_tasks(connection, {dispatch.id: _task_records(workunit)})
            if problem is not None:
                dispatches.fail(connection, search, dispatch, problem)

        store.write(record)
        return outcome

    def _take_in(self, search: Search, dispatch: Dispatch, workunit: Workunit) -> str:
        if dispatch.attempts >= _MOST_ATTEMPTS:
            raise ProjectError(f"the assimilator died on this result {dispatch.attempts} times")
        store = self._loop.store
        store.write(lambda c: dispatches.update(c, [dispatch.id], attempts=dispatch.attempts + 1))
        try:
            return take_in(search, dispatch.number, workunit.upload(self._project), recompute=True)
        except SERVER_FAULTS:
            store.write(lambda c: dispatches.update(c, [dispatch.id], attempts=dispatch.attempts))
            raise

    def _set_aside(self, workunit: Workunit, reason: str) -> str:
        set_aside(self._project, workunit, reason)
        return f"Set aside: {reason}"

    def _search(self, search_id: int) -> Search:
        if search_id not in self._searches:
            for search in list_searches(self._loop.store, engine="boinc"):
                self._searches.setdefault(search.id, search)
        return self._searches[search_id]

    def _sweep_if_due(self) -> None:
        if self._sweep.due():
            self._loop.store.write(partial(beat, daemon="assimilator"))
            for name in self._queue.revalidate_deferred(in_shard(*self._shard)):
                log.info("[%s] Offered to the validator again", name)
            self._update_records()

    def _update_records(self) -> None:
        """Copies the state of tasks to the store, and closes workunits that BOINC is done with."""
        store = self._loop.store
        modulus, remainder = self._shard
        unseen = {
            (dispatch.boinc_id, dispatch.name): dispatch
            for dispatch in store.read(dispatches.under_way)
            if dispatch.boinc_id and dispatch.boinc_id % modulus == remainder
        }
        recorded = store.read(dispatches.unsettled_tasks)
        changed, settled = {}, []
        for workunit in self._queue.workunits([boinc_id for boinc_id, _ in unseen]):
            if (dispatch := unseen.pop((workunit.id, workunit.name), None)) is None:
                continue
            if (current := _task_records(workunit)) != recorded.get(dispatch.id, set()):
                changed[dispatch.id] = current
            if workunit.is_settled:
                with carrying_on(f"[WU#{workunit.id} {workunit.name}] Its files stay for now"):
                    workunit.remove_uploads(self._project)
                    files.unstage(self._project, workunit.name)
                    settled.append(dispatch.id)
        for dispatch in unseen.values():
            files.unstage(self._project, dispatch.name)

        def record(connection: Connection) -> None:
            dispatches.replace_tasks(connection, changed)
            dispatches.update(connection, settled, settled=True)
            for dispatch in unseen.values():
                search = self._search(dispatch.search_id)
                dispatches.write_off(connection, search, dispatch, "deleted from BOINC's database")

        if changed or settled or unseen:
            store.write(record)


def _task_records(workunit: Workunit) -> set[TaskRecord]:
    records = set()
    for task in workunit.tasks:
        # Its upload never came, and no verdict will.
        state = "failed" if workunit.is_settled and task.state == "pending" else task.state
        records.add(TaskRecord(task.id, task.hostid, state, task.granted_credit))
    return records


@daemon_command
@click.option(
    "--mod",
    "shard",
    type=(click.IntRange(min=1), click.IntRange(min=0)),
    default=(1, 0),
    metavar="N I",
    help="Handle only workunits whose id is I modulo N.",
)
@click.option(
    "--sweep_interval",
    type=click.FloatRange(0, 120),
    default=10.0,
    show_default=True,
    help="Seconds between sweeps, which retry deferred results and refresh `exact status`.",
)
def main(loop: Loop, shard: tuple[int, int], sweep_interval: float) -> None:
    """Take validated results into their searches."""
    if shard[1] >= shard[0]:
        raise click.BadParameter("I must be less than N", param_hint="--mod")
    queue = AppQueue(loop.project, CNN_APP.name)
    loop.run(Assimilator(loop, queue, shard=shard, sweep_interval=sweep_interval).do_pass)


if __name__ == "__main__":
    main()
