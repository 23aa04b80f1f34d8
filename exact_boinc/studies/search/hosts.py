"""What a search learns of its own hosts on BOINC: how fast they are, and which of them are late."""

import time
from functools import cache
from statistics import median
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, func, select

from exact_boinc.store.tables import genomes, tasks, workunits
from exact_boinc.studies.search import records
from exact_boinc.studies.search.rows import update_row
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_boinc.studies.study import QUORUM
from exact_core.search.budget import HOST_OPERATIONS_PER_SECOND

_LATEST_TASKS, _FEWEST_TASKS = 2000, 3
_LATE_AFTER = 2
# Before any host has set a standard. Clients may wait an hour to start a task.
_FIRST_PATIENCE_SECONDS, _FIRST_PATIENCE_FACTOR = 3600, 4
# Hosts report their own running times, so a claim beyond these is not believed.
_SLOWEST, _FASTEST = HOST_OPERATIONS_PER_SECOND / 30, HOST_OPERATIONS_PER_SECOND * 100
_MOST_CONFIRMATIONS = 3

_TASKS = workunits.join(tasks, workunits.c.id == tasks.c.workunit_id)


def watch_hosts(search: Search, overload: float) -> list[int]:
    """Notes their speed and the server's, and frees the places of late genomes. Returns those."""

    def watch(connection: Connection) -> list[int]:
        progress = search.progress()
        if progress.state != "running":
            return []
        latest = _latest_tasks(connection, search, progress)
        late = _overdue(connection, search, latest)
        for number in late:
            update_row(connection, search, number, state="late")
        progress.late += len(late)
        progress.overload = overload
        speeds = [task.operations / task.run_seconds for task in latest if task.run_seconds > 0]
        if len(speeds) >= _FEWEST_TASKS:
            progress.host_speed = min(max(median(speeds), _SLOWEST), _FASTEST)
        search.save(connection, progress)
        return late

    return search.store.write(watch)


def to_confirm(connection: Connection, search: Search) -> int | None:
    """Returns the best genome of a finished search, while a single task vouches for it."""
    if search.progress().state != "finished" or not (best := records.best(search)):
        return None
    tried = select(func.count()).where(*_of_genome(search, best.number), workunits.c.settled)
    is_hopeless = connection.scalars(tried).one() > _MOST_CONFIRMATIONS
    is_alone = 0 < valid_tasks(connection, search, best.number) < QUORUM
    return best.number if is_alone and not is_hopeless else None


def valid_tasks(connection: Connection, search: Search, number: int) -> int:
    query = select(func.count()).select_from(_TASKS).where(tasks.c.state == "valid")
    return connection.scalars(query.where(*_of_genome(search, number))).one()


def _of_genome(search: Search, number: int) -> tuple[ColumnElement[bool], ...]:
    return workunits.c.study_id == search.id, workunits.c.number == number


def _latest_tasks(
    connection: Connection, search: Search, progress: SearchProgress
) -> list[Row[Any]]:
    """Returns the last few that each host gave back.

    A GPU returns many, and counting them all would size the jobs for GPUs alone.
    """
    oldest = progress.issued - (_LATE_AFTER + 1) * progress.in_flight - _LATEST_TASKS
    turnaround = (tasks.c.returned_at - tasks.c.sent_at).label("turnaround")
    query = (
        select(tasks.c.host_id, workunits.c.operations, tasks.c.run_seconds, turnaround)
        .select_from(_TASKS)
        .where(workunits.c.study_id == search.id, workunits.c.number > oldest)
        .where(tasks.c.state == "valid", tasks.c.sent_at > 0)
        .order_by(tasks.c.returned_at.desc())
    )
    by_host: dict[int, list[Any]] = {}
    for task in connection.execute(query.limit(_LATEST_TASKS)):
        by_host.setdefault(task.host_id, []).append(task)
    return [task for own in by_host.values() for task in own[:_FEWEST_TASKS]]


def _overdue(connection: Connection, search: Search, latest: list[Row[Any]]) -> list[int]:
    @cache  # Thousands of jobs have the same size.
    def patience(operations: float) -> float:
        if len(latest) < _FEWEST_TASKS:
            expected = operations / HOST_OPERATIONS_PER_SECOND
            return _FIRST_PATIENCE_SECONDS + _FIRST_PATIENCE_FACTOR * expected
        # A small job is no quicker on its way there and back.
        size = max(operations / median(task.operations for task in latest), 1)
        return float(_LATE_AFTER * size * median(task.turnaround for task in latest))

    its_genome = (genomes.c.search_id == search.id) & (genomes.c.number == workunits.c.number)
    out = connection.execute(
        select(workunits.c.number, workunits.c.operations, tasks.c.sent_at)
        .select_from(_TASKS.join(genomes, its_genome))
        .where(workunits.c.study_id == search.id, ~workunits.c.settled, tasks.c.sent_at > 0)
        .where(tasks.c.state == "in_progress", genomes.c.state == "in-flight")
    )
    now = time.time()
    return sorted({task.number for task in out if now - task.sent_at > patience(task.operations)})
