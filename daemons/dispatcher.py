"""Turns the jobs of any kind of study into workunits, and withdraws those that nobody awaits.

A job is recorded in the store first and given to BOINC second, under a name fixed by that record.
So after a crash at any point, the next pass can tell what is missing and makes only that.
"""

import logging
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import Connection

from daemons.boinc import files
from daemons.boinc.create_work import Order, create_work, resources_for
from daemons.boinc.project import ProjectError
from daemons.boinc.queue import (
    IN_PROGRESS,
    NOTHING_RETURNED,
    NOTHING_SENT,
    OPEN,
    PINNED,
    UNSETTLED,
    AppQueue,
    Condition,
    named,
    named_like,
)
from daemons.boinc.suite import PRIVATE_ROUND_TEMPLATE
from daemons.loop import carrying_on
from exact_boinc.store.database import Store
from exact_boinc.studies import dispatches, lifecycle
from exact_boinc.studies.dispatches import Dispatch
from exact_boinc.studies.kind import Job
from exact_boinc.studies.lifecycle import AnyStudy
from exact_boinc.studies.study import QUORUM, StudyError

log = logging.getLogger(__name__)

# BOINC sends no task that it expects to be late, and replaces one that is.
_SHORTEST_TASK_SECONDS = 600


def workunits_of(study: AnyStudy) -> Condition:
    return named_like(files.workunit_prefix(study.tag))


class _Names(NamedTuple):
    """The names of a study's workunits. A finished study no longer awaits its jobs in flight."""

    awaited: set[str]
    in_flight: set[str]
    unsettled: set[str]


class Dispatcher:
    """Makes one pass's workunits: `issue` and `recover` prepare them, and `send` creates them."""

    def __init__(self, store: Store, queue: AppQueue) -> None:
        self._store, self._queue, self._project = store, queue, queue.project
        self._orders: dict[AnyStudy, list[Order]] = {}

    @cached_property
    def _is_adaptive(self) -> bool:
        return self._queue.is_adaptive()

    @cached_property
    def too_large(self) -> Condition:
        return self._queue.too_large()

    def follow(self, own: Sequence[AnyStudy], active: Sequence[AnyStudy]) -> None:
        """Makes BOINC's queue and the project's folders agree with each of its `own` studies."""
        with carrying_on("The app's files have no spare"):
            files.keep_app_files(self._project)
        remaining = list(active)
        for study in own:
            with carrying_on(f"The {study} is held up"):
                self._follow(study)
                if study.progress().has_ended and self._is_settled(study):
                    remaining.remove(study)
                    self._clear_away(study, remaining)

    def recover(self, study: AnyStudy) -> None:
        """Prepares the jobs that a crash or a fault left without a workunit."""
        unconfirmed = self._store.read(partial(dispatches.unconfirmed, study=study))
        existing = self._confirm(study, [dispatch.name for dispatch in unconfirmed])
        lost = [dispatch for dispatch in unconfirmed if dispatch.name not in existing]
        if not lost or study.progress().state == "paused":
            return
        awaited = _awaited(study)
        for dispatch in lost:
            if dispatch.number not in awaited:
                self._abandon(study, dispatch, dispatches.CANCELLED)
                continue
            with carrying_on(f"[{dispatch.name}] Left for the next pass"):
                try:
                    job = lifecycle.rebuild(study, dispatch.number)
                except StudyError as error:
                    self._abandon(study, dispatch, f"its job could not be made again: {error}")
                else:
                    self._prepare(study, job, dispatch.name, dispatch.replicas)

    def issue(self, study: AnyStudy, share: float = 1) -> bool:
        """Prepares the study's next job; False if it has none."""
        replicas = study.replicas if self._is_adaptive else QUORUM
        name = ""

        def record(connection: Connection, job: Job[Any]) -> None:
            nonlocal name
            name = _add(connection, study, job, replicas, share)

        if job := lifecycle.issue(study, self._queue.has_host, record):
            self._prepare(study, job, name, replicas)
        return job is not None

    def send(self) -> None:
        prepared, self._orders = self._orders, {}
        create_work(self._project, self._queue.app_name, chain(*prepared.values()))
        names = {study: [order.name for order in orders] for study, orders in prepared.items()}
        if sum(len(names[study]) - len(self._confirm(study, names[study])) for study in names):
            raise ProjectError("create_work made too few workunits; run exact project check")

    def _follow(self, study: AnyStudy) -> None:
        for tag, digest in study.agreed_files().items():
            files.stage_agreed(self._project, tag, partial(study.file, digest))
        its_own, progress = workunits_of(study), study.progress()
        if progress.has_ended:
            self._store.write(partial(_ask_for_confirmation, study=study))
        names = self._store.read(partial(_names, study=study))
        self._restage(study, names.unsettled)
        unwanted = named(*names.unsettled - names.awaited)
        if progress.has_ended:
            unwanted = its_own & ~named(*names.awaited)
        # A volunteer who has finished, or is only slower than the study, must still get credit.
        for name in self._queue.cancel(
            unwanted, NOTHING_RETURNED, ~(named(*names.in_flight) & IN_PROGRESS)
        ):
            log.info("[%s] Cancelled: the %s no longer waits for it", name, study)
        if progress.state == "paused":
            self._queue.hold(its_own)
            # It has no task to hold until its host asks, so it is made again after the pause.
            self._queue.cancel(its_own, PINNED, NOTHING_SENT)
        else:
            # Tasks that no host can take would fill the cushion and the feeder's slots.
            self._queue.hold(its_own & self.too_large)
            self._queue.release(its_own & ~self.too_large)

    def _restage(self, study: AnyStudy, names: set[str]) -> None:
        """Writes the lost files of open workunits again, and cancels those that cannot have any."""
        data = {
            it: self._project.download_path(files.data_file_name(it)) for it in study.data_files()
        }
        for digest in (it for it, path in data.items() if names and not path.exists()):
            files.stage_data(self._project, digest, partial(study.file, digest))
        lost = [name for name in names if not files.has_job(self._project, name)]
        for name in self._queue.ids(named(*lost), OPEN) if lost else ():
            dispatch = self._store.read(partial(dispatches.find, name=name))
            try:
                job = lifecycle.rebuild(study, dispatch.number if dispatch else 0)
            except StudyError:
                self._queue.cancel(named(name))
                log.info("[%s] Cancelled: its job file is lost", name)
            else:
                files.stage_job(self._project, name, job.content)
                log.info("[%s] Its job file is written again", name)

    def _is_settled(self, study: AnyStudy) -> bool:
        recorded = self._store.read(partial(dispatches.unsettled, study=study))
        return not recorded and not self._queue.ids(workunits_of(study), UNSETTLED)

    def _clear_away(self, study: AnyStudy, others: Sequence[AnyStudy]) -> None:
        """Removes a study's files, except those that the other studies share."""
        for digest in study.data_files().difference(*(other.data_files() for other in others)):
            files.unstage(self._project, files.data_file_name(digest))
        for tag in set(study.agreed_files()).difference(
            *(other.agreed_files() for other in others)
        ):
            files.agreed_file(self._project, tag).unlink(missing_ok=True)
        files.unstage_all(self._project, files.workunit_prefix(study.tag))
        self._store.write(partial(dispatches.deactivate, study=study))
        log.info("The files of %s are removed", study)

    def _prepare(self, study: AnyStudy, job: Job[Any], name: str, replicas: int) -> None:
        inputs = [name]
        if job.data:
            inputs.append(files.stage_data(self._project, job.data, partial(study.file, job.data)))
        files.stage_job(self._project, name, job.content)
        seconds = job.seconds_allowed
        order = Order(
            name=name,
            inputs=tuple(inputs),
            resources=resources_for(job.cost),
            replicas=replicas,
            host=job.host,
            deadline=max(round(seconds), _SHORTEST_TASK_SECONDS) if seconds else None,
            template=None if job.data else PRIVATE_ROUND_TEMPLATE,
        )
        self._orders.setdefault(study, []).append(order)

    def _abandon(self, study: AnyStudy, dispatch: Dispatch, reason: str) -> None:
        files.unstage(self._project, dispatch.name)
        self._store.write(lambda c: dispatches.write_off(c, study, dispatch, reason))

    def _confirm(self, study: AnyStudy, names: list[str]) -> dict[str, int]:
        """Records which of these workunits BOINC has, and returns them."""
        if not names:
            return {}
        boinc_ids = self._queue.ids(named(*names))
        self._store.write(lambda connection: dispatches.confirm(connection, study, boinc_ids))
        for name, number in boinc_ids.items():
            log.info("[WU#%d %s] Created", number, name)
        return boinc_ids


def _add(
    connection: Connection, study: AnyStudy, job: Job[Any], replicas: int, share: float = 1
) -> str:
    name = files.new_workunit_name(study.tag, job.label)
    dispatches.add(connection, study, job, name, replicas, share)
    return name


def _ask_for_confirmation(connection: Connection, study: AnyStudy) -> None:
    """Orders a second computation of the job that the study wants confirmed, if there is one.

    It has a quorum, since a lone task might go to the account that gave the first result.
    """
    if (number := lifecycle.to_confirm(study)) is None:
        return
    under_way = {(each.number, each.replicas) for each in dispatches.unsettled(connection, study)}
    if (number, QUORUM) not in under_way:
        _add(connection, study, lifecycle.rebuild(study, number), QUORUM)


def _awaited(study: AnyStudy) -> set[int]:
    if not study.progress().has_ended:
        return set(lifecycle.in_flight(study))
    return set() if (number := lifecycle.to_confirm(study)) is None else {number}


def _names(connection: Connection, study: AnyStudy) -> _Names:
    awaited, in_flight = _awaited(study), set(lifecycle.in_flight(study))
    numbers = {each.name: each.number for each in dispatches.unsettled(connection, study)}
    return _Names(
        awaited={name for name, number in numbers.items() if number in awaited},
        in_flight={name for name, number in numbers.items() if number in in_flight},
        unsettled=set(numbers),
    )
