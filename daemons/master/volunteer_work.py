"""How a search's work on BOINC stands, from the store alone."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from sqlalchemy import Connection, exists, func, select

from daemons.boinc.suite import QUORUM
from daemons.master.heartbeats import Daemon, silent_daemons
from daemons.master.search import Search
from daemons.store.tables.workunits import tasks, workunits

_PROBLEMS_SHOWN = 20


@dataclass(frozen=True)
class Host:
    """`id` is the host's number on the project's web site."""

    id: int
    in_progress: int
    valid: int
    invalid: int
    failed: int
    credit: float


@dataclass(frozen=True)
class Problem:
    """Why a genome's workunit failed or was set aside."""

    genome: int
    workunit: str
    reason: str


@dataclass(frozen=True)
class VolunteerWork:
    """Counts of tasks, of which a genome takes at least two.

    `pending` ones are back and wait for a second opinion; `failed` ones crashed or missed their
    deadline. `hosts` come by credit, and `problems` are the latest few, newest first. While there
    are `silent_daemons` the search stands still, and the counts may be old.
    """

    unsent: int
    in_progress: int
    pending: int
    valid: int
    invalid: int
    failed: int
    credit: float
    hosts: list[Host]
    problems: list[Problem]
    silent_daemons: list[Daemon]


def volunteer_work(search: Search) -> VolunteerWork:
    """As of the assimilator's last look, which is seconds old while the daemons run."""
    return search.store.read(lambda connection: _read(connection, search.id))


def _read(connection: Connection, search_id: int) -> VolunteerWork:
    ours = workunits.c.search_id == search_id
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    credit: dict[int, float] = defaultdict(float)
    for host, state, count, earned in connection.execute(
        select(tasks.c.host_id, tasks.c.state, func.count(), func.sum(tasks.c.credit))
        .join_from(workunits, tasks, workunits.c.id == tasks.c.workunit_id)
        .where(ours)
        .group_by(tasks.c.host_id, tasks.c.state)
    ):
        counts[host][state] = count
        credit[host] += earned
    total = sum(counts.values(), Counter[str]())
    not_yet_seen = connection.scalar(
        select(func.count()).where(
            ours, ~workunits.c.settled, ~exists().where(tasks.c.workunit_id == workunits.c.id)
        )
    )
    hosts = [
        Host(host, own["in_progress"], own["valid"], own["invalid"], own["failed"], credit[host])
        for host, own in counts.items()
        if host
    ]
    problems = connection.execute(
        select(workunits.c.number, workunits.c.name, workunits.c.problem)
        .where(ours, workunits.c.problem.is_not(None))
        .order_by(workunits.c.number.desc())
        .limit(_PROBLEMS_SHOWN)
    )
    return VolunteerWork(
        unsent=total["unsent"] + QUORUM * (not_yet_seen or 0),
        in_progress=total["in_progress"],
        pending=total["pending"],
        valid=total["valid"],
        invalid=total["invalid"],
        failed=total["failed"],
        credit=math.fsum(credit.values()),
        hosts=sorted(hosts, key=lambda host: (-host.credit, host.id)),
        problems=[Problem(*row) for row in problems],
        silent_daemons=silent_daemons(connection),
    )
