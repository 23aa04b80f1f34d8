"""How a federation plugs into the lifecycle."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_boinc.studies.federation import records, rounds
from exact_boinc.studies.federation.diagnosis import diagnosis
from exact_boinc.studies.federation.federation import (
    Federation,
    FederationProgress,
    get_silo,
    list_silos,
    update_silo,
)
from exact_boinc.studies.federation.rounds import participants, update_participant
from exact_boinc.studies.kind import Answer, HasHost, Job, Kind, in_one_transaction
from exact_boinc.studies.study import ResultError, StudyError
from exact_core.federated.cost import SiloSize
from exact_core.federated.settings import MAX_ROUNDS


def _next_job(connection: Connection, federation: Federation, has_host: HasHost) -> Job[Any] | None:
    """Issue a waiting silo's job. There is none until every private silo has its host."""
    silos = list_silos(federation)
    if any(silo.lacks_host for silo in silos):
        return None
    waiting = participants(federation, job=None, result=None)
    # The widest models go first, so that the round does not end with one long job alone.
    for each in sorted(waiting, key=lambda each: silos[each.silo - 1].hidden, reverse=True):
        if rounds.is_abandoned(federation, each):
            continue
        # BOINC would take the workunit, and keep it for ever without a word.
        host = silos[each.silo - 1].host
        if host and not has_host(host, federation.progress().enrolled_at.get(str(each.silo))):
            problem = f"the project has no host {host}"
            update_participant(connection, federation, each, problem=problem)
            continue
        progress = federation.progress()
        progress.issued += 1
        federation.save(connection, progress)
        update_participant(connection, federation, each, job=progress.issued)
        return _rebuild_job(connection, federation, progress.issued)
    return None


def _rebuild_job(connection: Connection, federation: Federation, number: int) -> Job[Any]:
    if not (found := participants(federation, job=number)):
        raise StudyError(f"no round of {federation} waits for job {number}")
    spec, content = rounds.job_of(connection, federation, participant := found[0])
    silo = get_silo(federation, participant.silo)
    return Job(
        number=number,
        title=f"round {participant.round} of silo {silo.number}",
        label=f"r{participant.round}-s{silo.number}",
        spec=spec,
        content=content,
        data=silo.data,
        data_size=SiloSize(silo.data_bytes, federation.schema),
        host=silo.host,
        path=silo.path,
        # Half the round leaves time to replace a volunteer who vanishes. A site has no replacement.
        seconds_allowed=federation.policy.deadline_seconds / (1 if silo.private else 2),
    )


def _in_flight(_: Connection, federation: Federation) -> list[int]:
    return sorted(each.job for each in participants(federation) if each.job)


def _assimilate(federation: Federation, answers: Sequence[Answer], _: bool) -> list[str]:
    """Store a result, and close the round in the same transaction if it is the last."""
    number, content = answers[0].number, answers[0].read()

    def record(connection: Connection) -> str:
        if not (found := participants(federation, job=number)):
            return "ignored"
        result = rounds.read_metrics(connection, federation, participant := found[0], content)
        silo = get_silo(federation, participant.silo)
        if silo.private:
            update_silo(connection, federation, silo.number, row_count=result.rows)
        elif result.rows != silo.rows and silo.number not in federation.noisy:
            raise ResultError(f"the result claims {result.rows:,} rows of {silo.rows:,}")
        stored = blobs.put(connection, content)
        update_participant(
            connection, federation, participant, result=stored, job=None, problem=None
        )
        if not participants(federation, result=None):
            rounds.close_round(connection, federation)
        return "accepted"

    return [federation.store.write(record)]


def _abandon(
    connection: Connection, federation: Federation, number: int, reason: str, failed: bool
) -> bool:
    """Abandon a job. Only a failure uses up one of the silo's attempts."""
    for each in (found := participants(federation, job=number)):
        failure = {"failures": each.failures + 1, "problem": reason} if failed else {}
        update_participant(connection, federation, each, job=None, **failure)
    return bool(found)


def _extend(
    connection: Connection,
    federation: Federation,
    progress: FederationProgress,
    totals: Mapping[str, Any],
) -> None:
    progress.rounds = int(totals.get("rounds", progress.rounds))
    if federation.noise and progress.rounds != federation.settings.rounds:
        raise StudyError(
            f"the epsilon of {federation} is divided among {federation.settings.rounds:,} rounds, "
            "so their number cannot change"
        )
    if not progress.rounds_done < progress.rounds <= MAX_ROUNDS:
        raise StudyError(
            f"{federation} has done {progress.rounds_done:,} rounds; give a "
            f"total of {progress.rounds_done + 1:,} to {MAX_ROUNDS:,} with --rounds"
        )
    if progress.state == "finished":
        rounds.open_round(connection, federation, progress)
    else:
        rounds.renew(connection, federation, progress)


FEDERATION = Kind(
    study_type=Federation,
    budget_units=("rounds",),
    issue=in_one_transaction(_next_job),
    rebuild_job=_rebuild_job,
    in_flight=_in_flight,
    assimilate=_assimilate,
    abandon=_abandon,
    extend=_extend,
    summary=lambda it, quick: records.summary(it, quick) | {"diagnosis": diagnosis(it)},
    failure=records.failure,
    on_sent=rounds.start_deadline,
    on_cancel=rounds.discard_results,
)
