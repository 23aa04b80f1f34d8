"""How the work on a BOINC project stands, for those who can see only the store."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, exists, func, select

from exact_boinc.store.tables import AWAITED, genomes, heartbeats, tasks, workunits
from exact_boinc.studies.study import Study

DaemonName = Literal["work generator", "assimilator", "meta-learner", "housekeeper", "service"]
SEARCH_DAEMONS: tuple[DaemonName, ...] = "work generator", "assimilator"
FEDERATION_DAEMONS: tuple[DaemonName, ...] = ("meta-learner",)

# Long enough for a slow pass, and for two machines' clocks to differ.
_SILENCE_SECONDS = 300


def beat(connection: Connection, daemon: DaemonName) -> None:
    connection.execute(heartbeats.delete().filter_by(daemon=daemon))
    connection.execute(heartbeats.insert().values(daemon=daemon, heard_at=time.time()))


def silent_daemons(
    connection: Connection, wanted: Iterable[DaemonName] = SEARCH_DAEMONS
) -> list[DaemonName]:
    lately = heartbeats.c.heard_at > time.time() - _SILENCE_SECONDS
    heard = set(connection.scalars(select(heartbeats.c.daemon).where(lately)))
    return [daemon for daemon in wanted if daemon not in heard]


_MOST_SHOWN = 20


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
class Wait:
    """A host has had a genome's task for so long. A `late` one has been replaced."""

    host: int
    genome: int
    seconds: float
    late: bool


@dataclass(frozen=True)
class VolunteerWork:
    """Counts of tasks, of which a genome takes at least one. `waiting_for` has the longest waits.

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
    waiting_for: list[Wait]
    silent_daemons: list[DaemonName]


def volunteer_work(study: Study[Any]) -> VolunteerWork:
    """Counts a study's tasks as of the assimilator's last look, which is seconds old."""
    return study.store.read(lambda connection: _read(connection, study.id))


def _read(connection: Connection, study_id: int) -> VolunteerWork:
    ours = workunits.c.study_id == study_id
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
        select(func.sum(workunits.c.replicas)).where(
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
        .limit(_MOST_SHOWN)
    )
    return VolunteerWork(
        unsent=total["unsent"] + int(not_yet_seen or 0),
        in_progress=total["in_progress"],
        pending=total["pending"],
        valid=total["valid"],
        invalid=total["invalid"],
        failed=total["failed"],
        credit=math.fsum(credit.values()),
        hosts=sorted(hosts, key=lambda host: (-host.credit, host.id)),
        problems=[Problem(*row) for row in problems],
        waiting_for=_waits(connection, study_id),
        silent_daemons=silent_daemons(connection),
    )


def _waits(connection: Connection, study_id: int) -> list[Wait]:
    its_genome = (genomes.c.search_id == study_id) & (genomes.c.number == workunits.c.number)
    rows = connection.execute(
        select(tasks.c.host_id, genomes.c.number, tasks.c.sent_at, genomes.c.state)
        .join_from(workunits, tasks, workunits.c.id == tasks.c.workunit_id)
        .join(genomes, its_genome)
        .where(workunits.c.study_id == study_id, ~workunits.c.settled, tasks.c.sent_at > 0)
        .where(tasks.c.state == "in_progress", genomes.c.state.in_(AWAITED))
        .order_by(tasks.c.sent_at)
        .limit(_MOST_SHOWN)
    )
    return [
        Wait(host, number, max(time.time() - sent_at, 0), state == "late")
        for host, number, sent_at, state in rows
    ]
