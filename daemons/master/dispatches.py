"""The store's record of each job that went to BOINC, from its hand-out until it is settled."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, select

from daemons.master.control import progress
from daemons.master.results import give_up
from daemons.master.search import Search
from daemons.store.tables.workunits import tasks, workunits

# The one reason for giving a genome up that is no problem.
CANCELLED = "cancelled"

_FEWEST_GENERATIONS = 2
# With fewer, a few hosts that never answer would hold a search up until their deadline.
_ALWAYS_IN_FLIGHT = 10
_LONGEST_REASON = 1000
_UNSETTLED = ~workunits.c.settled


class Dispatch(NamedTuple):
    """Genome `number` of a search, as the workunit `name`.

    It is written together with the hand-out, and gets its `boinc_id` once the workunit is known
    to exist. `attempts` counts how often the assimilator began to take its result in.
    """

    id: int
    search_id: int
    number: int
    name: str
    boinc_id: int | None
    attempts: int


class TaskRecord(NamedTuple):
    boinc_id: int
    host_id: int
    state: str
    credit: float


def add(connection: Connection, search_id: int, number: int, name: str, operations: float) -> None:
    row = {
        "search_id": search_id,
        "number": number,
        "name": name,
        "share_start": next_share_start(connection, search_id),
        "operations": operations,
        "attempts": 0,
        "settled": False,
    }
    connection.execute(workunits.insert(), row)


def find(connection: Connection, name: str) -> Dispatch | None:
    return next(iter(_select(connection, workunits.c.name == name)), None)


def unconfirmed(connection: Connection) -> list[Dispatch]:
    return _select(connection, _UNSETTLED, workunits.c.boinc_id.is_(None))


def under_way(connection: Connection) -> list[Dispatch]:
    return _select(connection, _UNSETTLED, workunits.c.boinc_id.is_not(None))


def unsettled_searches(connection: Connection) -> set[int]:
    return set(connection.scalars(select(workunits.c.search_id).where(_UNSETTLED).distinct()))


def confirm(connection: Connection, boinc_ids: Mapping[str, int]) -> None:
    if boinc_ids:
        connection.execute(
            workunits.update().where(workunits.c.name == bindparam("workunit")),
            [{"workunit": name, "boinc_id": number} for name, number in boinc_ids.items()],
        )


def update(connection: Connection, ids: Collection[int], **values: Any) -> None:
    connection.execute(workunits.update().where(workunits.c.id.in_(ids)).values(values))


def fail(connection: Connection, search: Search, dispatch: Dispatch, reason: str) -> None:
    """Frees the genome's place, unless the search has its result or gave it up before."""
    reason = reason[:_LONGEST_REASON]
    if give_up(search, dispatch.number, reason) and reason != CANCELLED:
        update(connection, [dispatch.id], problem=reason)


def write_off(connection: Connection, search: Search, dispatch: Dispatch, reason: str) -> None:
    """For a dispatch that has no workunit, and will get none."""
    fail(connection, search, dispatch, reason)
    update(connection, [dispatch.id], settled=True)


def most_in_flight(search: Search) -> int | None:
    """Enough hosts would take a whole budget at once, and no genome would have a trained parent."""
    if (budget := progress(search).budget.genomes) is None:
        return None
    generations = max(search.settings.genomes_per_worker, _FEWEST_GENERATIONS)
    most = max(budget // generations, search.settings.population.size, _ALWAYS_IN_FLIGHT)
    return min(most, budget)


def next_share_start(connection: Connection, search_id: int) -> float:
    """Where the search's next job would start on a clock that counts operations.

    Serving the search with the earliest start gives all of them equal operations (start-time
    fair queueing). One that is new or was paused joins at the present, with nothing to catch up.
    """
    newest = select(workunits.c.share_start).order_by(workunits.c.id.desc()).limit(1)
    own_end = (
        select(workunits.c.share_start + workunits.c.operations)
        .where(workunits.c.search_id == search_id)
        .order_by(workunits.c.number.desc())
        .limit(1)
    )
    starts = connection.execute(select(newest.scalar_subquery(), own_end.scalar_subquery())).one()
    return max(float(start or 0) for start in starts)


def unsettled_tasks(connection: Connection) -> dict[int, set[TaskRecord]]:
    """By dispatch id."""
    found: dict[int, set[TaskRecord]] = {}
    query = select(tasks).join(workunits, workunits.c.id == tasks.c.workunit_id).where(_UNSETTLED)
    for dispatch_id, *columns in connection.execute(query):
        found.setdefault(dispatch_id, set()).add(TaskRecord(*columns))
    return found


def replace_tasks(connection: Connection, records: Mapping[int, Iterable[TaskRecord]]) -> None:
    """By dispatch id. A settled dispatch keeps what it has, since `records` may be older."""
    query = select(workunits.c.id).where(workunits.c.id.in_(records), _UNSETTLED)
    ids = connection.scalars(query).all()
    connection.execute(tasks.delete().where(tasks.c.workunit_id.in_(ids)))
    if rows := [{"workunit_id": each, **task._asdict()} for each in ids for task in records[each]]:
        connection.execute(tasks.insert(), rows)


def _select(connection: Connection, *conditions: ColumnElement[bool]) -> list[Dispatch]:
    query = select(*(workunits.c[name] for name in Dispatch._fields)).where(*conditions)
    return sorted(Dispatch(*row) for row in connection.execute(query))
