"""One app's work in BOINC's database. Every statement can be repeated."""

import itertools
import re
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from daemons.boinc.database import Database, pages
from daemons.boinc.project import Project, ProjectError
from daemons.boinc.tables import (
    AssimilateState,
    ErrorMask,
    FileDeleteState,
    Outcome,
    ServerState,
    ValidateState,
    app,
    app_version,
    assignment,
    host,
    host_app_version,
    result,
    workunit,
)
from daemons.boinc.workunits import Task, Workunit
from exact_boinc.store.engines import lock_name
from exact_boinc.studies.study import QUORUM

Condition = sa.ColumnElement[bool]

# BOINC checks a host ever more seldom as its record grows. This puts a floor under that.
JOBS_PER_SPOT_CHECK = 50

_BACKLOG_AFTER_SECONDS, _MOST_OVERLOAD = 60, 8
# The scheduler's default share of a host's memory, and how long a silent host still counts.
_USABLE_MEMORY, _HOST_SILENCE_SECONDS = 0.9, 30 * 86_400
# The lines of the app's stderr that say why it failed.
_REFUSAL = re.compile(r"^(?:Error: |(?=private file |\w{1,40}Error\b))(.{1,300})", re.MULTILINE)
_NOW = sa.func.unix_timestamp()
_WORKUNIT_COLUMNS = [workunit.c[field.name] for field in fields(Workunit)[:-1]]
_TASK_COLUMNS = [result.c[name] for name in Task._fields]


def _has_task(*conditions: Condition) -> Condition:
    sibling = sa.exists().where(result.c.workunitid == workunit.c.id, *conditions)
    return sibling.correlate(workunit)


def named_like(prefix: str) -> Condition:
    return workunit.c.name.startswith(prefix, autoescape=True)


def named(*names: str) -> Condition:
    return workunit.c.name.in_(names)


def of_studies_in_shard(modulus: int, remainder: int) -> Condition:
    """Goes by the number in the study's tag, which follows `exact-` and a letter."""
    number = sa.func.substring_index(sa.func.substr(workunit.c.name, len("exact-s") + 1), "-", 1)
    return sa.cast(number, sa.Integer) % modulus == remainder


def in_shard(modulus: int, remainder: int) -> Condition:
    return workunit.c.id % modulus == remainder


OPEN = (workunit.c.assimilate_state == AssimilateState.NEW) & (workunit.c.error_mask == 0)
PINNED = workunit.c.transitioner_flags != 0
ASSIMILATED = workunit.c.assimilate_state == AssimilateState.DONE
READY = workunit.c.assimilate_state == AssimilateState.READY
UNSETTLED = workunit.c.file_delete_state < FileDeleteState.DONE
NOTHING_SENT = ~_has_task(result.c.server_state > ServerState.UNSENT)
IN_PROGRESS = _has_task(result.c.server_state == ServerState.IN_PROGRESS)
NOTHING_RETURNED = ~_has_task(result.c.outcome == Outcome.SUCCESS)
_AWAITS_VERDICT = (result.c.outcome == Outcome.SUCCESS) & (
    result.c.validate_state == ValidateState.NEW
)


class AppQueue(Database):
    def __init__(self, project: Project, app_name: str) -> None:
        super().__init__(project)
        self.app_name = app_name

    @contextmanager
    def lock(self, role: str) -> Iterator[bool]:
        """Tries to take a daemon's lock, and yields whether it did. It dies with its process."""
        with self.engine.connect() as connection:
            lock = lock_name(connection, f"/{self.app_name}/{role}")
            is_ours = bool(connection.scalar(sa.select(sa.func.get_lock(lock, 0))))
            try:
                yield is_ours
            finally:
                connection.execute(sa.select(sa.func.release_lock(lock)))

    def unsent(self) -> int:
        """Counts the tasks that wait for any host, with those the transitioner has yet to make."""
        made = sa.select(sa.func.count()).where(
            result.c.appid == self._app_id, result.c.server_state == ServerState.UNSENT
        )
        to_come = sa.select(sa.func.coalesce(sa.func.sum(workunit.c.target_nresults), 0)).where(
            self._is_ours, OPEN, ~PINNED, ~_has_task()
        )
        # One statement sees one moment, so a workunit cannot slip between the two counts.
        return int(self.rows(sa.select(made.scalar_subquery() + to_come.scalar_subquery()))[0][0])

    def ids(self, *conditions: Condition) -> dict[str, int]:
        """Returns the ids of workunits by their names."""
        query = sa.select(workunit.c.name, workunit.c.id).where(self._is_ours, *conditions)
        return {row.name: row.id for row in self.rows(query)}

    def workunits(self, ids: Collection[int], *conditions: Condition) -> Iterator[Workunit]:
        """Yields the workunits that still exist and meet the conditions, oldest first."""
        split = len(_WORKUNIT_COLUMNS)
        for page in pages(ids):
            rows = self.rows(
                sa.select(*_WORKUNIT_COLUMNS, *_TASK_COLUMNS)
                .outerjoin_from(workunit, result, result.c.workunitid == workunit.c.id)
                .where(workunit.c.id.in_(page), *conditions)
                .order_by(workunit.c.id)
            )
            for head, group in itertools.groupby(rows, key=lambda row: row[:split]):
                tasks = tuple(Task(*row[split:]) for row in group if row[split] is not None)
                yield Workunit(*head, tasks=tasks)  # type: ignore[misc]

    def ready(self, *conditions: Condition) -> Iterator[Workunit]:
        """Yields the workunits to assimilate, but none whose volunteers are owed a verdict.

        Assimilating one of those would have its files deleted before their validation.
        """
        validated = workunit.c.need_validate == 0
        for found in self.workunits(self.ids(READY, *conditions).values(), READY, validated):
            deferred = found.deferred(self.project)
            # BOINC itself keeps the files of a latecomer that the validator has not seen.
            if all(task.validate_state == ValidateState.NEW for task in deferred):
                yield found

    def has_host(self, host_id: int, since: float | None) -> bool:
        """Says whether it has existed since that time. A younger one has a lost host's number."""
        found = self.rows(sa.select(host.c.create_time).where(host.c.id == host_id))
        return bool(found) and (since is None or found[0].create_time <= since)

    def too_large(self) -> Condition:
        """Selects workunits that need more memory or disk than any host has, if there are hosts."""
        sizes = sa.select(
            sa.func.max(host.c.m_nbytes).label("memory"), sa.func.max(host.c.d_free).label("disk")
        )
        [largest] = self.rows(sizes.where(host.c.rpc_time > _NOW - _HOST_SILENCE_SECONDS))
        memory, disk = largest.memory, largest.disk
        return sa.or_(
            workunit.c.rsc_memory_bound > _USABLE_MEMORY * memory if memory else sa.false(),
            workunit.c.rsc_disk_bound > disk if disk else sa.false(),
        )

    def oldest_age(self, *conditions: Condition) -> int:
        """Returns the age in seconds of the oldest such workunit, or 0 if there is none."""
        age = sa.select(_NOW - sa.func.min(workunit.c.create_time))
        return int(self.rows(age.where(self._is_ours, *conditions))[0][0] or 0)

    def descriptions(self, *conditions: Condition) -> list[bytes]:
        """Returns the XML of each workunit, which names its input files."""
        query = sa.select(workunit.c.xml_doc).where(self._is_ours, *conditions)
        return [row.xml_doc for row in self.rows(query)]

    def purge(self, *conditions: Condition) -> None:
        """Deletes workunits and their tasks, as db_purge does. Credit stays in BOINC's totals."""
        for page in pages(self.ids(*conditions).values()):
            for table in assignment, result:
                self.execute(table.delete().where(table.c.workunitid.in_(page)))
            self.execute(workunit.delete().where(workunit.c.id.in_(page)))

    def is_adaptive(self) -> bool:
        """Says whether the scheduler adds a replica when a lone task goes to an untrusted host."""
        query = sa.select(app.c.target_nresults).where(app.c.id == self._app_id)
        return bool(self.rows(query)[0].target_nresults > 1)

    def decide_checks(self, *conditions: Condition) -> None:
        """Lets each lone result go to the validator, or by chance orders a second one.

        Until then all lone tasks look alike, to their hosts and on the project's web site.
        """
        lone = set(
            self.ids(
                *conditions,
                OPEN,
                workunit.c.target_nresults < workunit.c.min_quorum,
                workunit.c.transition_time > _NOW,  # Otherwise the transitioner is at work on it.
                _has_task(_AWAITS_VERDICT),
            ).values()
        )
        checked = {it for it in lone if not secrets.randbelow(JOBS_PER_SPOT_CHECK)}
        self._update(checked, target_nresults=QUORUM, transition_time=_NOW)
        self._update(lone - checked, min_quorum=1, transition_time=_NOW)

    def overload(self) -> float:
        """Returns how many times longer jobs should be, by the results that the server owes."""
        is_old = result.c.received_time.between(1, _NOW - _BACKLOG_AFTER_SECONDS)
        owed = len(self.ids(READY | (workunit.c.need_validate == 1), _has_task(is_old)))
        on_hosts = len(self.ids(OPEN, IN_PROGRESS)) if owed else 0
        return min(1 + 2 * owed / max(on_hosts, 1), _MOST_OVERLOAD)

    def distrust(self, host_ids: Collection[int]) -> None:
        """Ends the trust in these hosts for this app, so that their tasks are replicated again."""
        version = host_app_version.c.app_version_id
        # A host's own build has the app's id in the millions (sched/sched_util.h).
        ours = version.in_(sa.select(app_version.c.id).filter_by(appid=self._app_id)) | (
            version.op("div")(1_000_000) == self._app_id
        )
        theirs = host_app_version.c.host_id.in_(host_ids) & ours
        self.execute(host_app_version.update().where(theirs).values(consecutive_valid=0))

    def failure_of(self, failed: Workunit) -> str:
        """Returns why a workunit has no result. For a pinned one, that is its one task's fate."""
        if not failed.is_pinned or not failed.tasks or failed.is_cancelled:
            return failed.failure
        task = failed.tasks[-1]
        name = f"host {task.hostid}"
        if task.state == "invalid":
            return f"the validator rejected the result of {name}"
        if task.outcome == Outcome.NO_REPLY:
            return f"{name} did not reply in time"
        # A volunteer's text, and so not to be trusted.
        rows = self.rows(sa.select(result.c.stderr_out).where(result.c.id == task.id))
        stderr = b"".join(row.stderr_out or b"" for row in rows).decode(errors="replace")
        cause = "".join(filter(str.isprintable, "; ".join(_REFUSAL.findall(stderr))))
        return f"{name} failed with status {task.exit_status}{cause and ': '}{cause}"

    def mark_assimilated(self, ids: Collection[int]) -> None:
        self._update(ids, assimilate_state=AssimilateState.DONE, transition_time=_NOW)

    def revalidate_deferred(self, *conditions: Condition) -> list[str]:
        """Offers deferred results to the validator again, which BOINC never does by itself."""
        candidates = self.ids(
            *conditions,
            workunit.c.file_delete_state == FileDeleteState.NEW,
            workunit.c.need_validate == 0,
            # Otherwise the transitioner is about to offer them.
            workunit.c.transition_time > _NOW,
            _has_task(
                result.c.outcome == Outcome.SUCCESS,
                result.c.validate_state.not_in([ValidateState.VALID, ValidateState.INVALID]),
            ),
        )
        owed = [each for each in self.workunits(candidates.values()) if each.deferred(self.project)]
        ids = [each.id for each in owed]
        # Beside a canonical result, the validator passes over those marked as unchecked.
        unchecked = result.c.validate_state == ValidateState.UNCHECKED
        self._move_tasks(ids, unchecked, validate_state=ValidateState.INCONCLUSIVE)
        self._update(ids, need_validate=1)
        return [each.name for each in owed]

    def cancel(self, *conditions: Condition) -> list[str]:
        """Cancels open workunits. Hosts abort their tasks, and the assimilator gets a failure."""
        ids = self.ids(OPEN, *conditions)
        cancelled = workunit.c.error_mask.bitwise_or(ErrorMask.CANCELLED.value)
        self._update(ids.values(), error_mask=cancelled, transition_time=_NOW)
        # The transitioner would do this too, but the scheduler may get there first.
        self._move_tasks(
            ids.values(),
            result.c.server_state <= ServerState.UNSENT,
            server_state=ServerState.OVER,
            outcome=Outcome.NOT_NEEDED,
        )
        return list(ids)

    def hold(self, which: Condition) -> None:
        """Keeps the scheduler from sending workunits of which no task has gone out yet."""
        waiting = result.c.server_state == ServerState.UNSENT
        ids = self._with_task(waiting, which, NOTHING_SENT)
        self._move_tasks(ids, waiting, server_state=ServerState.INACTIVE)

    def release(self, which: Condition) -> None:
        held = result.c.server_state == ServerState.INACTIVE
        self._move_tasks(self._with_task(held, which), held, server_state=ServerState.UNSENT)

    @cached_property
    def _app_id(self) -> int:
        if not (rows := self.rows(sa.select(app.c.id).where(app.c.name == self.app_name))):
            raise ProjectError(f"the project has no app {self.app_name}; run exact project install")
        return int(rows[0].id)

    @property
    def _is_ours(self) -> Condition:
        return workunit.c.appid == self._app_id

    def _with_task(self, task_condition: Condition, *conditions: Condition) -> set[int]:
        query = (
            sa.select(workunit.c.id)
            .join_from(result, workunit, result.c.workunitid == workunit.c.id)
            .where(result.c.appid == self._app_id, task_condition, *conditions)
        )
        return {row.id for row in self.rows(query)}

    def _update(self, ids: Collection[int], **values: Any) -> None:
        if ids:
            self.execute(workunit.update().where(workunit.c.id.in_(ids)).values(values))

    def _move_tasks(self, workunit_ids: Collection[int], which: Condition, **values: Any) -> None:
        if workunit_ids:
            of_these = result.c.workunitid.in_(workunit_ids)
            self.execute(result.update().where(of_these, which).values(values))
