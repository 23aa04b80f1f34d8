"""Assimilates validated results, and keeps the store's record of BOINC's tasks.

The store commits first and BOINC is told second. After a crash between the two the workunit comes
up again, and the study, which knows that it has the result, ignores it.
"""

import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from typing import ClassVar

import click
from sqlalchemy import Connection

from daemons.boinc import files
from daemons.boinc.project import ProjectError
from daemons.boinc.queue import AppQueue, Condition, in_shard
from daemons.boinc.suite import CNN_APP
from daemons.boinc.workunits import Workunit
from daemons.loop import (
    SERVER_FAULTS,
    WHOLE,
    Daemon,
    Every,
    Loop,
    Shard,
    carrying_on,
    daemon_command,
    log_fault,
    shard_option,
)
from daemons.quarantine import quarantine
from exact_boinc.studies import dispatches
from exact_boinc.studies.dispatches import Dispatch, TaskRecord
from exact_boinc.studies.kind import Answer
from exact_boinc.studies.lifecycle import AnyStudy, assimilate_some, in_flight
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import ResultError, StudyError
from exact_boinc.studies.volunteers import DaemonName
from exact_core.errors import ExactError

log = logging.getLogger(__name__)

# A result whose handling kills the process must not keep the daemon down for good.
_MOST_ATTEMPTS = 5
_FORGOTTEN = "its result was lost when the store was restored from a backup"
_BATCH = 32


@dataclass
class _Case:
    """A workunit in hand. It has `news` once it is dealt with."""

    workunit: Workunit
    dispatch: Dispatch
    news: str | None = None
    problem: str | None = None


class Assimilator(Daemon):
    name: ClassVar[DaemonName] = "assimilator"
    study_type: ClassVar[type[AnyStudy]] = Search

    def __init__(
        self,
        loop: Loop,
        queue: AppQueue,
        *,
        shard: Shard = WHOLE,
        sweep_interval: float = 0,
    ) -> None:
        super().__init__(loop, queue, shard)
        self._sweep = Every(sweep_interval)

    @property
    def my_workunits(self) -> Condition:
        return in_shard(*self.shard)

    def work(self) -> bool:
        done, ready = 0, self.queue.ready(self.my_workunits)
        while workunits := list(islice(ready, _BATCH)):
            for cases in self._batches(workunits):
                if self.loop.stopping():
                    return False
                with carrying_on(f"{_label(cases[0].workunit)} Left for the next pass"):
                    done += self._handle(self._study(cases[0].dispatch.study_id), cases)
            self._sweep_if_due()
        self._sweep_if_due()
        log.debug("Assimilated %d workunits", done)
        return done > 0

    def _batches(self, workunits: list[Workunit]) -> list[list[_Case]]:
        """Groups them by study. One that may have killed the daemon before is on its own."""
        batches = defaultdict(list)
        for workunit in workunits:
            if dispatch := self.loop.store.read(partial(dispatches.find, name=workunit.name)):
                key = dispatch.study_id, dispatch.attempts and dispatch.id
                batches[key].append(_Case(workunit, dispatch))
            else:
                self.queue.mark_assimilated([workunit.id])
                reason = "its study was deleted, or restored from before it"
                log.info("%s Ignored: %s", _label(workunit), reason)
        return list(batches.values())

    def _handle(self, study: AnyStudy, cases: list[_Case]) -> int:
        for case in cases:
            if case.workunit.canonical is None:
                case.problem = self.queue.failure_of(case.workunit)
                case.news = f"Failed: {case.problem}"
        waiting = [case for case in cases if not case.news]
        self._count_attempt(waiting, 1)
        while waiting:
            first = waiting[0]
            with carrying_on(f"{_label(first.workunit)} Left for the next pass"):
                self._assimilate(study, waiting)
            waiting = [case for case in waiting[1:] if not case.news]
        done = [case for case in cases if case.news]
        self.loop.store.write(partial(_record, study=study, cases=done))
        self.queue.mark_assimilated([case.workunit.id for case in done])
        for case in done:
            log.info("%s %s", _label(case.workunit), case.news)
        return len(done)

    def _count_attempt(self, cases: list[_Case], more: int) -> None:
        if cases:
            ids, attempts = [it.dispatch.id for it in cases], cases[0].dispatch.attempts + more
            self.loop.store.write(partial(dispatches.update, ids=ids, attempts=attempts))

    def _assimilate(self, study: AnyStudy, cases: list[_Case]) -> None:
        """Deals with the first case, and with as many of the next as the study takes at once."""
        project, first = self.loop.project, cases[0]
        answers = [Answer(it.dispatch.number, partial(it.workunit.upload, project)) for it in cases]
        try:
            if (attempts := first.dispatch.attempts) >= _MOST_ATTEMPTS:
                raise ProjectError(f"the {self.name} died on this result {attempts} times")
            fates = assimilate_some(study, answers, trusted=False)
        except SERVER_FAULTS:
            self._count_attempt([first], 0)
            raise
        except Exception as error:
            if not isinstance(error, ExactError):
                log_fault(f"{_label(first.workunit)} Unexpected error", error)
            first.problem = str(error) or repr(error)
            quarantine(project, first.workunit, first.problem)
            if isinstance(error, ResultError):
                self.queue.distrust(first.workunit.valid_hosts)
            first.news = f"Quarantined: {first.problem}"
            return
        for case, fate in zip(cases, fates, strict=False):
            if fate == "refuted":
                earlier = partial(dispatches.earlier_hosts, dispatch=case.dispatch)
                self.queue.distrust(self.loop.store.read(earlier))
            case.news = f"The {study}: {fate}"

    def _study(self, id: int) -> AnyStudy:
        if not (found := self.study_type.find(self.loop.store, id=id)):
            raise StudyError(f"{self.study_type.kind} {id} has just been deleted")
        return _with_its_caches(found[0])

    def _sweep_if_due(self) -> None:
        if self._sweep.due():
            self.show_life()
            self.queue.decide_checks(self.my_workunits)
            for name in self.queue.revalidate_deferred(self.my_workunits):
                log.info("[%s] Offered to the validator again", name)
            self._update_records()

    def _update_records(self) -> None:
        """Copies the state of tasks to the store, and closes workunits that BOINC is done with."""
        store = self.loop.store
        unseen = {
            (dispatch.boinc_id, dispatch.name): dispatch
            for dispatch in store.read(partial(dispatches.under_way, kind=self.study_type.kind))
            if dispatch.boinc_id and self.is_mine(dispatch.boinc_id)
        }
        recorded = store.read(dispatches.unsettled_tasks)
        changed, settled, assimilated = {}, [], []
        for workunit in self.queue.workunits([boinc_id for boinc_id, _ in unseen]):
            if (dispatch := unseen.pop((workunit.id, workunit.name), None)) is None:
                continue
            if (current := _task_records(workunit)) != recorded.get(dispatch.id, set()):
                changed[dispatch.id] = current
            if workunit.is_assimilated:
                assimilated.append(dispatch)
            if workunit.is_settled:
                with carrying_on(f"{_label(workunit)} Its files stay for now"):
                    workunit.remove_uploads(self.loop.project)
                    files.unstage(self.loop.project, workunit.name)
                    settled.append(dispatch.id)
        for dispatch in unseen.values():
            files.unstage(self.loop.project, dispatch.name)

        forgotten = self._still_awaited(assimilated)

        def record(connection: Connection) -> None:
            for dispatch in forgotten:
                study = self._study(dispatch.study_id)
                dispatches.fail(connection, study, dispatch, _FORGOTTEN, failed=False)
            dispatches.replace_tasks(connection, changed)
            dispatches.update(connection, settled, settled=True)
            for dispatch in unseen.values():
                study = self._study(dispatch.study_id)
                dispatches.write_off(connection, study, dispatch, "deleted from BOINC's database")

        if changed or settled or unseen or forgotten:
            store.write(record)

    def _still_awaited(self, assimilated: list[Dispatch]) -> list[Dispatch]:
        """Returns the assimilated jobs that the store still awaits.

        The store commits first, so there are such jobs only if it is the older database.
        """
        awaited = {
            id: set(in_flight(self._study(id))) for id in {it.study_id for it in assimilated}
        }
        return [it for it in assimilated if it.number in awaited[it.study_id]]


@lru_cache(maxsize=16)
def _with_its_caches(study: AnyStudy) -> AnyStudy:
    """Returns an equal study that was seen before, so that its caches are reused."""
    return study


def _label(workunit: Workunit) -> str:
    return f"[WU#{workunit.id} {workunit.name}]"


def _record(connection: Connection, study: AnyStudy, cases: list[_Case]) -> None:
    unconfirmed = (it.workunit for it in cases if it.dispatch.boinc_id is None)
    dispatches.confirm(connection, study, {it.name: it.id for it in unconfirmed})
    tasks = {case.dispatch.id: _task_records(case.workunit) for case in cases}
    dispatches.replace_tasks(connection, tasks)
    for case in cases:
        if case.problem is not None:
            has_failed = not case.workunit.is_cancelled
            dispatches.fail(connection, study, case.dispatch, case.problem, failed=has_failed)


def _task_records(workunit: Workunit) -> set[TaskRecord]:
    records = set()
    for task in workunit.tasks:
        # Its upload never came, and no verdict will.
        state = "failed" if workunit.is_settled and task.state == "pending" else task.state
        times = task.sent_time, task.received_time, task.elapsed_time
        records.add(TaskRecord(task.id, task.hostid, state, task.granted_credit, *times))
    return records


@daemon_command
@shard_option
@click.option(
    "--sweep_interval",
    type=click.FloatRange(0, 120),
    default=10.0,
    show_default=True,
    help="Seconds between sweeps, which retry deferred results and refresh `exact status`.",
)
def main(loop: Loop, shard: Shard, sweep_interval: float) -> None:
    """Assimilate validated results into their searches."""
    queue = AppQueue(loop.project, CNN_APP.name)
    loop.run(Assimilator(loop, queue, shard=shard, sweep_interval=sweep_interval).do_pass)


if __name__ == "__main__":
    main()
