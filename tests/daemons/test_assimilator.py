"""The assimilator on MariaDB, with a stand-in for the rest of the server."""

import errno
from pathlib import Path

import pytest

from daemons import assimilator, quarantine
from exact_boinc.studies.lifecycle import rebuild
from exact_boinc.studies.search import records
from exact_boinc.studies.volunteers import volunteer_work
from exact_core.formats.document import digest_of
from tests.support.searches import made_up_result


def counts(search):
    now = search.progress()
    return now.evaluated, now.in_flight, now.abandoned


def states(backend):
    return [workunit.assimilate_state for workunit in backend.workunits()]


def evidence(backend, workunit):
    return backend.project.quarantine / str(workunit.id)


def test_a_result_enters_once_however_often_it_is_offered(backend, search, workunit, assimilate):
    backend.compute(workunit)
    assert assimilate()
    first = records.genomes(search), volunteer_work(search)
    assert first[0][0].result_digest == digest_of(backend.answer(workunit))
    backend.update("workunit", workunit.id, assimilate_state=1)
    assert assimilate()
    assert not assimilate()
    assert (records.genomes(search), volunteer_work(search)) == first
    assert counts(search) == (1, 0, 0)


def test_a_failed_workunit_frees_its_place(backend, search, workunit, generate, assimilate):
    while unsent := backend.unsent(workunit):
        backend.report_error(unsent[0], host=1)
        backend.run()
    assimilate()
    assert counts(search) == (0, 0, 1)
    work = volunteer_work(search)
    assert (work.failed, work.problems[0].reason) == (5, "too many errors")
    generate()
    backend.compute_all()
    assimilate()
    assert (search.state(), counts(search)) == ("finished", (1, 0, 1))


def test_colluding_hosts_cannot_plant_a_score(backend, submit, generate, assimilate):
    search = submit(genomes=2)
    generate()
    planted, honest = backend.workunits()
    forgery = made_up_result(rebuild(search, 1), 0.001)
    backend.compute(planted, forgery, forgery)
    backend.compute(honest)
    assimilate()
    assert (records.best(search).number, counts(search)) == (2, (1, 0, 1))
    assert "but its weights get" in volunteer_work(search).problems[0].reason
    assert (evidence(backend, planted) / "result").read_bytes() == forgery
    assert "returned the result: 1, 2" in (evidence(backend, planted) / "reason").read_text()


def test_a_poisonous_result_is_quarantined(backend, submit, generate, assimilate, monkeypatch):
    def choke_on_the_first(search, answers, **options):
        return 1 / 0 if answers[0].number == 1 else original(search, answers, **options)

    original = assimilator.assimilate_some
    monkeypatch.setattr(assimilator, "assimilate_some", choke_on_the_first)
    search = submit(genomes=2)
    generate()
    backend.compute_all()
    assimilate()
    assert (states(backend), counts(search)) == ([2, 2], (1, 0, 1))
    assert "division by zero" in volunteer_work(search).problems[0].reason


def test_a_result_that_kills_the_daemon_is_abandoned_in_the_end(
    backend, search, workunit, assimilate, monkeypatch
):
    def die(*_, **__):
        raise SystemExit

    monkeypatch.setattr(assimilator, "assimilate_some", die)
    backend.compute(workunit)
    for _ in range(5):
        with pytest.raises(SystemExit):
            assimilate()
    assimilate()
    assert "died on this result 5 times" in volunteer_work(search).problems[0].reason


def test_an_unreadable_upload_waits_and_blocks_nothing(
    backend, submit, generate, assimilate, monkeypatch
):
    def open_file(path, *arguments, **options):
        if "-g1-" in path.name:
            raise OSError(errno.EIO, "Input/output error")
        return really_open(path, *arguments, **options)

    search = submit(genomes=2)
    generate()
    backend.compute_all()
    really_open = Path.open
    with monkeypatch.context() as outage:
        outage.setattr(Path, "open", open_file)
        for _ in range(7):
            assimilate()
    assert states(backend) == [1, 2]
    assimilate()
    assert counts(search) == (2, 0, 0)


def test_a_lost_upload_frees_its_place(backend, search, workunit, assimilate):
    backend.compute(workunit)
    for task in backend.tasks():
        backend.output(task).unlink()
    assimilate()
    assert counts(search) == (0, 0, 1)
    assert "is lost" in volunteer_work(search).problems[0].reason


def test_a_deleted_workunit_frees_its_place(backend, search, workunit, assimilate):
    backend.sql("delete from workunit")
    assimilate()
    assert counts(search) == (0, 0, 1)
    assert volunteer_work(search).unsent == 0
    assert workunit.name not in backend.staged()


def test_unknown_workunits_are_closed_and_ignored(backend, submit, generate, assimilate):
    submit()
    generate()
    backend.sql("update workunit set name = concat('orphan', id), assimilate_state = 1")
    assimilate()
    assert states(backend) == [2] * 4
    assert not backend.project.quarantine.exists()


def test_results_are_quarantined_but_not_without_end(
    backend, submit, generate, assimilate, monkeypatch
):
    def choke(*_, **__):
        raise ValueError("a bug")

    monkeypatch.setattr(quarantine, "_MOST_QUARANTINED", 2)
    monkeypatch.setattr(assimilator, "assimilate_some", choke)
    submit()
    generate()
    backend.compute_all()
    assimilate()
    assert states(backend) == [2] * 4
    notes = [path.read_text() for path in backend.project.quarantine.glob("*/reason")]
    assert ["a bug" in note for note in notes] == [True, True]


def test_files_go_and_records_outlast_a_purge(backend, search, workunit, generate, assimilate):
    honest = backend.answer(workunit)
    backend.compute(workunit, b"garbage", honest)
    backend.compute(workunit, honest)
    assimilate()
    backend.run()
    assimilate()
    generate()
    assert backend.staged() == []
    before = volunteer_work(search)
    assert (before.valid, before.invalid) == (2, 1)
    backend.sql("delete from result")
    backend.sql("delete from workunit")
    assimilate()
    assert (volunteer_work(search), counts(search)) == (before, (1, 0, 0))


def test_shards_divide_the_workunits(backend, submit, generate, assimilate):
    search = submit()
    generate()
    backend.compute_all()
    assimilate(shard=(2, 1))
    assert states(backend) == [2, 1, 2, 1]
    assimilate(shard=(2, 0))
    assert counts(search) == (4, 0, 0)


def test_volunteer_work_counts_tasks_and_hosts(backend, submit, generate, assimilate):
    search, other = submit(), submit()
    assert volunteer_work(search).silent_daemons == ["work generator", "assimilator"]
    generate()
    assert volunteer_work(search).unsent == 8
    backend.transition()
    valid, rejected, running, _ = backend.workunits(f"name like 'exact-s{search.id}-%'")
    backend.compute(valid)
    backend.compute(rejected, backend.answer(rejected), b"garbage")
    backend.send(backend.unsent(running)[0], host=1)
    backend.report_error(backend.unsent(running)[0], host=3)
    backend.run()
    assimilate()
    work = volunteer_work(search)
    tasks = work.unsent, work.in_progress, work.pending, work.valid, work.invalid, work.failed
    assert tasks == (4, 1, 1, 2, 1, 1)
    hosts = [(h.id, h.in_progress, h.valid, h.invalid, h.failed) for h in work.hosts]
    assert hosts == [(1, 1, 1, 0, 0), (2, 0, 1, 1, 0), (3, 0, 0, 0, 1)]
    assert work.silent_daemons == []
    assert (volunteer_work(other).unsent, volunteer_work(other).hosts) == (8, [])
