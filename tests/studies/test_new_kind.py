"""A kind of study supplies only what is its own, and gets the whole lifecycle."""

from dataclasses import dataclass, replace

import pytest

from boinc_app.sample_jobs import sample_training
from exact_boinc.local.runner import run_study
from exact_boinc.local.workers import ProcessWorkers
from exact_boinc.store import blobs
from exact_boinc.studies import lifecycle
from exact_boinc.studies.kind import Job, Kind, in_one_transaction
from exact_boinc.studies.progress import Progress
from exact_boinc.studies.study import Study, StudyError
from exact_core.formats.document import digest_of
from exact_core.formats.job import read_job, write_job
from exact_core.jobs import run_job
from exact_core.training.cost import PackSize

JOB, DATA = sample_training()


def with_seed(seed):
    return write_job(replace(read_job(JOB), seed=seed))


class Tally(Progress, kw_only=True):
    seeds: int
    waiting: list[int] = []  # noqa: RUF012 (msgspec copies it)
    digests: dict[int, str] = {}  # noqa: RUF012

    @property
    def is_spent(self):
        return len(self.digests) >= self.seeds


@dataclass(frozen=True, eq=False)
class Repeats(Study[Tally]):
    """Trains one network with the seeds 1, 2, 3..."""

    kind = "repeats"
    progress_type = Tally

    data: str


def rebuild_job(connection, study, seed):
    content, size = with_seed(seed), PackSize(0, 70, 70)
    files = {"content": content, "data": study.data, "data_size": size, "spec": read_job(content)}
    return Job(number=seed, title=f"seed {seed}", label=f"n{seed}", **files)


def next_job(connection, study, has_host):
    tally = study.progress()
    if (seed := len(tally.digests) + len(tally.waiting) + 1) > tally.seeds:
        return None
    tally.waiting.append(seed)
    study.save(connection, tally)
    return rebuild_job(connection, study, seed)


def end_job(connection, study, seed, digest, *_):
    tally = study.progress()
    tally.waiting.remove(seed)
    tally.digests[seed] = digest
    study.save(connection, tally)


REPEATS = Kind(
    study_type=Repeats,
    budget_units=("seeds",),
    issue=in_one_transaction(next_job),
    rebuild_job=rebuild_job,
    in_flight=lambda connection, study: study.progress().waiting,
    assimilate=lambda study, answers, trusted: study.store.write(
        lambda it: [end_job(it, study, answers[0].number, digest_of(answers[0].read()))]
    ),
    abandon=end_job,
    extend=lambda connection, study, tally, totals: setattr(tally, "seeds", totals["seeds"]),
    summary=lambda study, quick: {"digests": study.progress().digests},
)


def test_a_new_kind_is_created_run_paused_resumed_and_cancelled(store, monkeypatch):
    def define(connection):
        return {"data": blobs.put(connection, DATA)}, Tally(seeds=2)

    monkeypatch.setitem(lifecycle.KINDS, "repeats", REPEATS)
    Repeats.create(store, define, name="again", source="sample", engine="local", arithmetic=1)
    [study] = lifecycle.list_studies(store)
    assert lifecycle.issue(study).number == 1
    lifecycle.pause(study)
    assert lifecycle.issue(study) is None
    lifecycle.resume(study, seeds=3)
    with ProcessWorkers(1) as workers:
        run_study(lifecycle.open_study(store, "again"), workers)

    found = lifecycle.status(study)
    assert (found["kind"], found["state"]) == ("repeats", "finished")
    assert found["digests"] == {n: digest_of(run_job(with_seed(n), DATA)) for n in (1, 2, 3)}
    lifecycle.cancel(study)
    with pytest.raises(StudyError, match="repeats 'again' was cancelled"):
        lifecycle.resume(study, seeds=4)
