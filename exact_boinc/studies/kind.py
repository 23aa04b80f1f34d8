"""What a kind of study supplies. `lifecycle.KINDS` lists the kinds, and does the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from sqlalchemy import Connection

from exact_boinc.studies.study import Study
from exact_core import jobs
from exact_core.formats.document import digest_of
from exact_core.job_kind import JobCost

StudyT = TypeVar("StudyT", bound=Study[Any])
SpecT = TypeVar("SpecT")

HasHost = Callable[[int, float | None], bool]
"""Says whether the project has a host, and has had it since the time when it was enrolled."""


@dataclass(frozen=True, kw_only=True)
class Job(Generic[SpecT]):
    """A job in flight. Its `number` is never used again in its study.

    title, label: what it is, for people and for the name of its workunit.
    content: the job file, which holds `spec`.
    data: the blob that it works on; None if that is a private file, at `host` or `path`.
    data_size: what its kind of job needs to know of that data to tell the cost.
    seconds_allowed: for a host to answer; by default that suits the cost.
    """

    number: int
    title: str
    label: str
    spec: SpecT = field(repr=False)
    content: bytes = field(repr=False)
    data: str | None
    data_size: object = field(repr=False)
    host: int | None = None
    path: str | None = None
    seconds_allowed: float | None = None

    @property
    def digest(self) -> str:
        return digest_of(self.content)

    @property
    def cost(self) -> JobCost:
        return jobs.kind_of(self.content).cost(self.spec, self.data_size)


class Answer(NamedTuple):
    """The result of job `number`, which is read only when its turn comes."""

    number: int
    read: Callable[[], bytes]


OnIssue = Callable[[Connection, Job[Any]], None]
Issue = Callable[[StudyT, HasHost, OnIssue], Job[Any] | None]


def in_one_transaction(
    next_job: Callable[[Connection, StudyT, HasHost], Job[Any] | None],
) -> Issue[StudyT]:
    """Returns the `issue` of a kind that makes its jobs quickly enough to hold the write lock."""

    def issue(study: StudyT, has_host: HasHost, on_issue: OnIssue) -> Job[Any] | None:
        def make(connection: Connection) -> Job[Any] | None:
            is_running = study.progress().state == "running"
            job = next_job(connection, study, has_host) if is_running else None
            if job:
                on_issue(connection, job)
            return job

        return study.store.write(make)

    return issue


@dataclass(frozen=True, kw_only=True)
class Kind(Generic[StudyT]):
    """The functions of a kind of study. One that takes a connection changes only the store.

    budget_units: what `extend` takes totals of.
    issue: makes a running study's next job, or gives None. The transaction that records it as in
        flight also calls the `OnIssue`.
    rebuild_job: the same bytes again, by number, from what the store has of the job.
    in_flight: the numbers of the jobs whose results are awaited, in order.
    assimilate: applies the first answer once, and as many of the next as share its transaction. It
        says in a word what became of each. Unless the workers are trusted, it checks what it can
        first. An error is the first answer's, and `ResultError` leaves its job in flight.
    abandon: stops awaiting a job, for a reason that may be a failure of the job itself. False if
        it was not in flight.
    extend: takes new totals into the progress of a study that is about to go on.
    summary: its own keys of the status; less whatever is slow to find, if that is asked for.
    failure: why it has nothing to export, though it has done its work.
    to_confirm: the job of an ended study whose result rests on one volunteer's word, and must not.
    on_sent, on_cancel: a job has reached BOINC's queue; the study is about to be cancelled.
    """

    study_type: type[StudyT]
    budget_units: tuple[str, ...]
    issue: Issue[StudyT]
    rebuild_job: Callable[[Connection, StudyT, int], Job[Any]]
    in_flight: Callable[[Connection, StudyT], list[int]]
    assimilate: Callable[[StudyT, Sequence[Answer], bool], list[str]]
    abandon: Callable[[Connection, StudyT, int, str, bool], bool]
    extend: Callable[[Connection, StudyT, Any, Mapping[str, Any]], None]
    summary: Callable[[StudyT, bool], dict[str, Any]]
    failure: Callable[[StudyT], str | None] = lambda study: None
    to_confirm: Callable[[Connection, StudyT], int | None] = lambda connection, study: None
    on_sent: Callable[[Connection, StudyT], None] = lambda connection, study: None
    on_cancel: Callable[[Connection, StudyT], None] = lambda connection, study: None
