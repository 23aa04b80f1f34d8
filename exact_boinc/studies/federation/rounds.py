"""A federation's rounds: opening one, its participants, its deadline, and closing it."""

import time
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, select

from exact_boinc.store import blobs, tables
from exact_boinc.store.tables import from_json, to_json
from exact_boinc.studies.federation.federation import (
    Federation,
    FederationProgress,
    Silo,
    get_silo,
    list_silos,
    update_silo,
)
from exact_boinc.studies.study import ResultError
from exact_core.errors import FormatError
from exact_core.federated.models.files import ModelJob
from exact_core.federated.payloads import Aggregated, JobInputs, Metrics
from exact_core.federated.privacy.terms import Terms
from exact_core.federated.round_files import RoundJob


class Participant(NamedTuple):
    """A silo in the open round.

    job: the number of its job in flight. A job that is abandoned is followed by a new one.
    failures, problem: how many jobs failed since the deadline was set, and the last cause.
    result: the blob that holds its answer.
    """

    round: int
    silo: int
    job: int | None
    failures: int
    problem: str | None
    result: str | None


class Contribution(msgspec.Struct, frozen=True, kw_only=True):
    """What is kept of a participant once its round has closed.

    curve: the loss on the probe set at each step; None if it diverged or no result came.
    loss: a shared model's on the silo's training rows, unless noise protects those.
    shares: how much of each silo's result went into this silo's next payload.
    problem: why this silo's result did not count.
    """

    curve: list[float] | None = None
    loss: float | None = None
    rows: int | None = None
    restarts: int = 0
    shares: dict[int, float]
    problem: str | None


def participants(federation: Federation, **conditions: Any) -> list[Participant]:
    """Return the open round's participants in the silos' order; none once the rounds have ended."""

    def find(connection: Connection) -> list[Participant]:
        query = select(*tables.participants.c[*Participant._fields]).order_by("silo")
        of_round = {"federation_id": federation.id, "round": federation.progress().open_round}
        return [
            Participant(*row)
            for row in connection.execute(query.filter_by(**of_round, **conditions))
        ]

    return federation.store.read(find)


def update_participant(
    connection: Connection, federation: Federation, participant: Participant, **values: Any
) -> None:
    key = {"federation_id": federation.id, "round": participant.round, "silo": participant.silo}
    connection.execute(tables.participants.update().filter_by(**key), values)


def is_abandoned(federation: Federation, participant: Participant) -> bool:
    """Tell whether a silo has used up its attempts. A local job gets one: it would fail again."""
    return participant.failures >= (
        federation.policy.attempts if federation.engine == "boinc" else 1
    )


def job_of(
    connection: Connection, federation: Federation, participant: Participant
) -> tuple[RoundJob | ModelJob, bytes]:
    """Return a participant's job and its file, which stay the same throughout a round."""
    silo = get_silo(federation, participant.silo)
    query = select(tables.rounds.c.planned).filter_by(
        federation_id=federation.id, number=participant.round
    )
    inputs = _inputs(federation, silo, participant.round, connection.scalars(query).one())
    if inputs.token and inputs.noise:
        own = select(tables.participants.c.contribution).filter_by(
            federation_id=federation.id, silo=silo.number
        )
        closed = connection.scalars(own.where(tables.participants.c.round < participant.round))
        answered = sum(from_json(it, Contribution).rows is not None for it in closed)
        inputs = inputs._replace(answered=answered)
    return federation.payload.job(inputs)


def terms_of(federation: Federation) -> Terms | None:
    """Return what a site that joins now agrees to."""
    if not federation.token:
        return None
    inputs = _inputs(federation, get_silo(federation, 1), 1, federation.progress().rounds)
    return Terms(
        token=federation.token,
        name=federation.name,
        silos=len(federation.settings.silos),
        work=federation.payload.job(inputs)[0].work,
        noise=federation.noise,
    )


def _inputs(federation: Federation, silo: Silo, round: int, rounds: int) -> JobInputs:
    return JobInputs(
        msgspec.structs.replace(federation.settings, rounds=rounds),
        federation.schema,
        federation.agreement,
        round,
        silo.number,
        silo.data,
        federation.noise if silo.number in federation.noisy else None,
        federation.file(silo.payload),
        federation.arithmetic,
        federation.token if silo.private else "",
    )


def read_metrics(
    connection: Connection, federation: Federation, participant: Participant, content: bytes
) -> Metrics:
    try:
        return federation.payload.metrics(content, job_of(connection, federation, participant)[1])
    except FormatError as error:
        raise ResultError(str(error)) from None


def open_round(
    connection: Connection, federation: Federation, progress: FederationProgress
) -> None:
    number, owner = progress.rounds_done + 1, {"federation_id": federation.id}
    opened = {"number": number, "planned": progress.rounds, "opened_at": time.time()}
    connection.execute(tables.rounds.insert().values(**owner, **opened))
    connection.execute(
        tables.participants.insert().values(**owner, round=number, failures=0),
        [{"silo": silo} for silo in federation.settings.silos],
    )


def start_deadline(connection: Connection, federation: Federation) -> None:
    progress = federation.progress()
    if progress.deadline is None and any(each.job for each in participants(federation)):
        progress.deadline = time.time() + federation.policy.deadline_seconds
        federation.save(connection, progress)


def renew(connection: Connection, federation: Federation, progress: FederationProgress) -> None:
    """Give the open round's silos new attempts and, if it is under way, a new deadline."""
    present = participants(federation)
    for each in present:
        update_participant(connection, federation, each, failures=0)
    under_way = federation.engine == "boinc" and any(each.job or each.result for each in present)
    progress.deadline = time.time() + federation.policy.deadline_seconds if under_way else None


def keep_deadline(federation: Federation) -> str | None:
    """Close or extend the open round if it has waited enough, and say what was done.

    It has waited enough at its deadline, or once every silo has answered or been abandoned.
    """

    def decide(connection: Connection) -> str | None:
        progress, present = federation.progress(), participants(federation)
        if progress.deadline is None:
            return None
        answered = sum(each.result is not None for each in present)
        tally = f"{answered} of {len(present)} silos"
        overdue = time.time() >= progress.deadline
        awaited = any(not each.result and not is_abandoned(federation, each) for each in present)
        if answered >= federation.policy.min_silos and (overdue or not awaited):
            close_round(connection, federation)
            return f"round {progress.open_round} closed with {tally}"
        if not overdue:
            return None
        renew(connection, federation, progress)
        federation.save(connection, progress)
        return f"round {progress.open_round} has only {tally}, so it gets a new deadline"

    return federation.store.write(decide)


def close_round(connection: Connection, federation: Federation) -> None:
    """Aggregate the results that are in, of which there must be one, and open the next round."""
    closing = participants(federation)
    answered = {
        each.silo: (federation.file(each.result), job_of(connection, federation, each)[1])
        for each in closing
        if each.result
    }
    last = federation.file(federation.progress().optimizer)
    aggregated = federation.payload.aggregate(federation.settings, answered, last)
    for each, silo in zip(closing, list_silos(federation), strict=True):
        metrics = federation.payload.metrics(*answered[each.silo]) if each.result else None
        contribution = to_json(_contribution(each, metrics, aggregated))
        update_participant(connection, federation, each, contribution=contribution)
        payload = replace_blob(connection, silo.payload, aggregated.payloads[silo.number])
        update_silo(connection, federation, silo.number, optimizer=payload)
    discard_results(connection, federation)

    progress = federation.progress()
    progress.optimizer = replace_blob(connection, progress.optimizer, aggregated.overall)
    progress.rounds_done += 1
    progress.deadline = None
    closed = {"federation_id": federation.id, "number": progress.rounds_done}
    connection.execute(tables.rounds.update().filter_by(**closed).values(closed_at=time.time()))
    if not progress.is_spent:
        open_round(connection, federation, progress)
    federation.save(connection, progress)


def discard_results(connection: Connection, federation: Federation) -> None:
    """Delete the open round's results, since a silo's own weights say the most about its data."""
    for each in participants(federation):
        update_participant(connection, federation, each, result=None, job=None)
        if each.result:
            blobs.release(connection, each.result)


def _contribution(
    participant: Participant, metrics: Metrics | None, aggregated: Aggregated
) -> Contribution:
    shares = aggregated.shares[participant.silo]
    if metrics is None:
        return Contribution(shares=shares, problem=participant.problem or "missed the deadline")
    problem = aggregated.screened.get(participant.silo)
    return Contribution(**metrics._asdict(), shares=shares, problem=problem)


def replace_blob(connection: Connection, old: str | None, new: bytes) -> str:
    """Put one blob in the place of another, and return its digest."""
    digest = blobs.put(connection, new)
    if old:
        blobs.release(connection, old)
    return digest
