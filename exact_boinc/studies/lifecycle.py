"""All that happens to a study of any kind, whether local workers, MPI or BOINC do its jobs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Connection

from exact_boinc.store.database import Store
from exact_boinc.store.engines import StoreError
from exact_boinc.studies.federation.plugin import FEDERATION
from exact_boinc.studies.kind import Answer, HasHost, Job, Kind, OnIssue
from exact_boinc.studies.progress import TICK_SECONDS, Runner
from exact_boinc.studies.search.plugin import SEARCH
from exact_boinc.studies.study import Study, StudyError, kind_named

KINDS: dict[str, Kind[Any]] = {kind.study_type.kind: kind for kind in (SEARCH, FEDERATION)}

AnyStudy = Study[Any]

_LONGEST_REASON = 1000


def open_study(store: Store, name: str) -> AnyStudy:
    study: AnyStudy = KINDS[kind_named(store, name)].study_type.open(store, name)
    return study


def list_studies(store: Store, **conditions: Any) -> list[AnyStudy]:
    """Lists them kind by kind, and the oldest first."""
    return [it for kind in KINDS.values() for it in kind.study_type.find(store, **conditions)]


def status(study: AnyStudy, *, quick: bool = False) -> dict[str, Any]:
    """Returns the status, ready for JSON. A `quick` one leaves out what is slow to find."""
    shared = {
        "name": study.name,
        "kind": study.kind,
        "state": study.state(),
        "engine": study.engine,
        "data": study.source,
        "owner": study.owner,
        "failure": failure(study),
    }
    return shared | KINDS[study.kind].summary(study, quick)


def failure(study: AnyStudy) -> str | None:
    """Says why a study has no model or optimizer, though it has done its work."""
    return KINDS[study.kind].failure(study)


def issue(
    study: AnyStudy,
    has_host: HasHost = lambda host, since: False,
    on_issue: OnIssue = lambda connection, job: None,
) -> Job[Any] | None:
    """Returns a new job, if the study is running and has one. A job for a host needs `has_host`."""
    return KINDS[study.kind].issue(study, has_host, on_issue)


def rebuild(study: AnyStudy, number: int) -> Job[Any]:
    """Returns a job that was issued, byte for byte."""
    return study.store.read(
        lambda connection: KINDS[study.kind].rebuild_job(connection, study, number)
    )


def in_flight(study: AnyStudy) -> list[int]:
    return study.store.read(lambda connection: KINDS[study.kind].in_flight(connection, study))


def to_confirm(study: AnyStudy) -> int | None:
    return study.store.read(lambda connection: KINDS[study.kind].to_confirm(connection, study))


def assimilate(study: AnyStudy, number: int, result: bytes, *, trusted: bool = True) -> str:
    """Counts a result once; one for a job that is not in flight is `ignored`."""
    return assimilate_some(study, [Answer(number, lambda: result)], trusted=trusted)[0]


def assimilate_some(study: AnyStudy, answers: Sequence[Answer], *, trusted: bool) -> list[str]:
    """Counts the first answer, and as many of the next as can share its transaction."""
    return KINDS[study.kind].assimilate(study, answers, trusted)


def abandon(study: AnyStudy, number: int, reason: str, *, failed: bool = True) -> bool:
    """Stops awaiting a job, and says if it was in flight. A withdrawn one has not `failed`."""
    text, kind = storable(reason), KINDS[study.kind]
    return study.store.write(
        lambda connection: kind.abandon(connection, study, number, text, failed)
    )


def storable(reason: str) -> str:
    """Makes a reason fit for the store, since it may quote a volunteer."""
    return reason[:_LONGEST_REASON].encode(errors="replace").decode()


def pause(study: AnyStudy) -> None:
    """Stops the clock and the issuing of jobs. Results are still assimilated."""

    def stop(connection: Connection) -> None:
        progress = study.progress()
        if progress.has_ended:
            raise StudyError(f"{study} is {progress.state}, so there is nothing to pause")
        progress.state = "paused"
        study.save(connection, progress)

    study.store.write(stop)


def cancel(study: AnyStudy) -> None:
    """Ends the study for good and abandons its jobs in flight. What it has found stays."""

    def end(connection: Connection) -> None:
        for number in in_flight(study):
            abandon(study, number, f"the {study.kind} was cancelled", failed=False)
        KINDS[study.kind].on_cancel(connection, study)
        progress = study.progress()
        progress.state = "cancelled"
        study.save(connection, progress)

    study.store.write(end)


def resume(study: AnyStudy, **totals: float | None) -> None:
    """Lets the study go on. Each of the `totals` that is given replaces that of its budget."""
    kind = KINDS[study.kind]
    given = {unit: total for unit, total in totals.items() if total is not None}
    if given.keys() - set(kind.budget_units):
        raise StudyError(f"{study.name} is a {study.kind}, whose budget is {budget_options(study)}")

    def go_on(connection: Connection) -> None:
        progress = study.progress()
        if progress.state == "cancelled":
            raise StudyError(f"{study} was cancelled, and cannot be resumed")
        kind.extend(connection, study, progress, given)
        progress.state = "running"
        if study.engine == "boinc" or progress.runner:
            progress.clock_at = time.time()
        study.save(connection, progress)

    study.store.write(go_on)


def budget_options(study: AnyStudy) -> str:
    return " or ".join(f"--{unit}" for unit in KINDS[study.kind].budget_units)


@contextmanager
def claim(study: AnyStudy) -> Iterator[Callable[[], None]]:
    """Makes this process the one runner of a local study, and runs its clock.

    Call the function that it yields at least once a second: that saves the clock, and shows other
    machines that the runner lives.
    """
    if study.engine != "local":
        raise StudyError(f"{study} runs on BOINC, not on this machine")
    me, ticked_at = Runner.this_process(), time.monotonic()

    def hold(connection: Connection) -> None:
        progress = study.progress()
        if progress.runner not in (None, me):
            raise StudyError(f"{study} is being run by {progress.runner}")
        progress.runner, progress.clock_at = me, time.time()
        study.save(connection, progress)

    def let_go(connection: Connection) -> None:
        progress = study.progress()
        if progress.runner == me:
            progress.runner = progress.clock_at = None
            study.save(connection, progress)

    def tick() -> None:
        nonlocal ticked_at
        if time.monotonic() - ticked_at >= TICK_SECONDS:
            study.store.write(hold)
            ticked_at = time.monotonic()

    study.store.write(hold)
    try:
        yield tick
    finally:
        # If the store has failed, the claim ends with this process.
        with suppress(StoreError):
            study.store.write(let_go, is_patient=False)
