"""The store's record of each job that went to BOINC, from its issue until it is settled."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, select

from exact_boinc.store.tables import studies, tasks, workunits
from exact_boinc.studies.kind import Job
from exact_boinc.studies.lifecycle import KINDS, AnyStudy, abandon, storable

# The one reason for giving a job up that is no problem.
CANCELLED = "cancelled"

_UNSETTLED = ~workunits.c.settled


class Dispatch(NamedTuple):
    """Job `number` of a study, as the workunit `name`.

    It is written when the job is issued, and gets its `boinc_id` once the workunit is known
    to exist. `attempts` counts how often the assimilator began to take its result in.
    With one of `replicas`, BOINC adds another unless it trusts the host.
    """

    id: int
    study_id: int
    number: int
    name: str
    boinc_id: int | None
    attempts: int
    replicas: int


class TaskRecord(NamedTuple):
    """A time is 0 until it is known. `run_seconds` is the host's own claim."""

    boinc_id: int
    host_id: int
    state: str
    credit: float
    sent_at: float = 0
    returned_at: float = 0
    run_seconds: float = 0


def add(
    connection: Connection,
    study: AnyStudy,
    job: Job[Any],
    name: str,
    replicas: int,
    share: float = 1,
) -> None:
    row = {
        "study_id": study.id,
        "number": job.number,
        "name": name,
        "share_start": next_share_start(connection, study, share),
        "operations": job.cost.operations,
        "attempts": 0,
        "settled": False,
        "replicas": replicas,
    }
    connection.execute(workunits.insert(), row)


def find(connection: Connection, name: str) -> Dispatch | None:
    return next(iter(_select(connection, workunits.c.name == name)), None)


def unsettled(connection: Connection, study: AnyStudy) -> list[Dispatch]:
    return _select(connection, _UNSETTLED, workunits.c.study_id == study.id)


def unconfirmed(connection: Connection, study: AnyStudy) -> list[Dispatch]:
    ours = workunits.c.study_id == study.id
    return _select(connection, _UNSETTLED, workunits.c.boinc_id.is_(None), ours)


def under_way(connection: Connection, kind: str) -> list[Dispatch]:
    return _select(connection, _UNSETTLED, workunits.c.boinc_id.is_not(None), _is_of(kind))


def confirm(connection: Connection, study: AnyStudy, boinc_ids: Mapping[str, int]) -> None:
    if boinc_ids:
        connection.execute(
            workunits.update().where(workunits.c.name == bindparam("workunit")),
            [{"workunit": name, "boinc_id": number} for name, number in boinc_ids.items()],
        )
        KINDS[study.kind].on_sent(connection, study)


def update(connection: Connection, ids: Collection[int], **values: Any) -> None:
    connection.execute(workunits.update().where(workunits.c.id.in_(ids)).values(values))


def fail(
    connection: Connection, study: AnyStudy, dispatch: Dispatch, reason: str, *, failed: bool = True
) -> None:
    """Frees the job's place, unless the study has its result or gave it up before."""
    if abandon(study, dispatch.number, reason, failed=failed) and reason != CANCELLED:
        update(connection, [dispatch.id], problem=storable(reason))


def write_off(connection: Connection, study: AnyStudy, dispatch: Dispatch, reason: str) -> None:
    """Settles a dispatch that has no workunit, and will get none."""
    fail(connection, study, dispatch, reason, failed=False)
    is_open = tasks.c.state.in_(["unsent", "in_progress", "pending"])
    its_own = tasks.update().filter_by(workunit_id=dispatch.id)
    connection.execute(its_own.where(is_open).values(state="unneeded"))
    update(connection, [dispatch.id], settled=True)


def deactivate(connection: Connection, study: AnyStudy) -> None:
    """Makes the daemons pass an ended study over until it is resumed."""
    if study.progress().has_ended:
        connection.execute(studies.update().filter_by(id=study.id).values(active=False))


def next_share_start(connection: Connection, study: AnyStudy, share: float) -> float:
    """Returns where the study's next job would start on a clock that counts operations.

    Serving the study with the earliest start gives each operations by its `share` (start-time
    fair queueing). One that is new or was paused joins at the present, with nothing to catch up.
    """
    newest = (
        select(workunits.c.share_start)
        .where(_is_of(study.kind))
        .order_by(workunits.c.id.desc())
        .limit(1)
    )
    own_end = (
        select(workunits.c.share_start + workunits.c.operations / share)
        .where(workunits.c.study_id == study.id)
        .order_by(workunits.c.number.desc())
        .limit(1)
    )
    starts = connection.execute(select(newest.scalar_subquery(), own_end.scalar_subquery())).one()
    return max(float(start or 0) for start in starts)


def last_operations(connection: Connection, study: AnyStudy) -> float | None:
    query = select(workunits.c.operations).filter_by(study_id=study.id)
    last: float | None = connection.scalar(query.order_by(workunits.c.number.desc()).limit(1))
    return last


def unsettled_names(connection: Connection) -> set[str]:
    return set(connection.scalars(select(workunits.c.name).where(_UNSETTLED)))


def unsettled_tasks(connection: Connection) -> dict[int, set[TaskRecord]]:
    """Returns them by dispatch id."""
    found: dict[int, set[TaskRecord]] = {}
    query = select(tasks).join(workunits, workunits.c.id == tasks.c.workunit_id).where(_UNSETTLED)
    for dispatch_id, *columns in connection.execute(query):
        found.setdefault(dispatch_id, set()).add(TaskRecord(*columns))
    return found


def earlier_hosts(connection: Connection, dispatch: Dispatch) -> list[int]:
    """Returns those that were credited for the same job under an earlier workunit."""
    query = select(tasks.c.host_id).join(workunits, workunits.c.id == tasks.c.workunit_id)
    query = query.filter_by(study_id=dispatch.study_id, number=dispatch.number)
    return list(
        connection.scalars(query.where(workunits.c.id < dispatch.id, tasks.c.state == "valid"))
    )


def replace_tasks(connection: Connection, records: Mapping[int, Iterable[TaskRecord]]) -> None:
    """Stores tasks by dispatch id. A settled dispatch keeps its own, which may be newer."""
    query = select(workunits.c.id).where(workunits.c.id.in_(records), _UNSETTLED)
    ids = connection.scalars(query).all()
    connection.execute(tasks.delete().where(tasks.c.workunit_id.in_(ids)))
    if rows := [{"workunit_id": each, **task._asdict()} for each in ids for task in records[each]]:
        connection.execute(tasks.insert(), rows)


def _is_of(kind: str) -> ColumnElement[bool]:
    # Not a join, which the database may answer by sorting all of a study's workunits.
    its_kind = select(studies.c.kind).where(studies.c.id == workunits.c.study_id)
    return its_kind.scalar_subquery() == kind


def _select(connection: Connection, *conditions: ColumnElement[bool]) -> list[Dispatch]:
    query = select(*(workunits.c[name] for name in Dispatch._fields)).where(*conditions)
    return sorted(Dispatch(*row) for row in connection.execute(query))
