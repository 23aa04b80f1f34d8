"""A search goes by the pace of its own hosts, and waits for none of them."""

import pytest

from exact_boinc.studies.lifecycle import issue, status
from exact_boinc.studies.search import records
from exact_boinc.studies.search.request import SearchRequest
from exact_core.search.budget import Budget
from exact_core.search.problem import JobLength
from tests.support.cli import exact
from tests.support.searches import small_request, small_search

USUAL_SECONDS = 600
ALIKE = dict.fromkeys(["disable_edge", "split_edge", "add_edge", "add_node"], 0)


@pytest.fixture
def passes(backend, generate, assimilate):
    def run():
        backend.run()
        assimilate()
        generate()
        backend.transition()

    return run


def compute(backend, workunit, run_seconds=USUAL_SECONDS):
    for host, task in enumerate(backend.unsent(workunit), 1):
        backend.send(task, host, seconds_ago=USUAL_SECONDS)
        backend.update("result", task.id, elapsed_time=run_seconds)
        backend.report(task, host, backend.answer(workunit))


@pytest.fixture
def held_up(backend, submit, passes):
    """A search of three genomes. Host 9 has had a task of the last for as long as usual."""
    search = submit(genomes=3, mutation={"weights": ALIKE})
    passes()
    *quick, slow = backend.workunits()
    backend.send(task := backend.unsent(slow)[0], host=9, seconds_ago=USUAL_SECONDS)
    for workunit in *quick, slow:
        compute(backend, workunit)
    passes()
    return search, slow, task


def test_a_late_job_is_replaced_and_its_volunteer_still_gets_credit(backend, held_up, passes):
    search, slow, task = held_up
    assert len(backend.workunits()) == 3
    assert "for host 9 (0:10:" in exact("status", search.name, "--db", backend.project.store_url)

    backend.send(task, host=9, seconds_ago=3 * USUAL_SECONDS)
    passes()
    [wait] = status(search)["tasks"]["waiting_for"]
    assert (wait["host"], wait["genome"], wait["late"]) == (9, 3, True)
    assert (status(search)["genomes_late"], len(backend.workunits())) == (1, 4)
    compute(backend, backend.workunits()[3])
    passes()
    assert search.state() == "finished"

    best = records.best(search)
    backend.report(task, 9, backend.answer(slow))
    for _ in range(3):
        passes()
    assert [each.granted_credit > 0 for each in backend.tasks_of(slow)] == [True, True]
    assert (records.best(search), search.progress().evaluated) == (best, 3)
    assert (search.progress().late, backend.staged()) == (0, [])


def test_a_late_result_still_counts_if_it_beats_its_replacement(backend, held_up, passes):
    search, slow, task = held_up
    backend.send(task, host=9, seconds_ago=3 * USUAL_SECONDS)
    passes()
    replacement = backend.workunits()[3]
    backend.send(started := backend.unsent(replacement)[0], host=5)
    backend.report(task, 9, backend.answer(slow))
    passes()
    assert (search.state(), records.record(search, 3).state) == ("finished", "trained")
    assert not backend.workunit(replacement.id).error_mask, "host 5 is at work on it"
    backend.report_error(started, host=5)
    passes()
    assert backend.workunit(replacement.id).error_mask == 16


def test_a_first_job_is_replaced_before_any_host_has_set_a_standard(
    backend, search, workunit, passes
):
    for hours, workunits in (0.5, 1), (2, 2):
        backend.send(backend.tasks_of(workunit)[0], host=9, seconds_ago=int(3600 * hours))
        passes()
        assert len(backend.workunits()) == workunits


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_jobs_are_cut_to_the_measured_speed_of_the_hosts(
    backend, loop, passes, preset, monkeypatch
):
    length = JobLength(seconds=0.01, most_passes=10_000)
    monkeypatch.setattr(SearchRequest, "job_length", lambda _: length)
    search = small_search(loop.store, small_request(preset), engine="boinc", budget=Budget(100))
    passes()
    for workunit in backend.workunits()[:2]:
        compute(backend, workunit, run_seconds=workunit.rsc_fpops_est / 75e9)
    passes()
    assert issue(search).cost.operations == pytest.approx(0.01 * 75e9, rel=0.1)


def test_the_many_tasks_of_one_gpu_do_not_size_the_jobs(backend, submit, passes):
    search = submit(genomes=100, mutation={"weights": ALIKE})
    speeds = [(1, 50e9), (2, 50e9), (3, 50e9), (4, 50e9), *[(5, 2e12)] * 8]
    while speeds:
        passes()
        for workunit in backend.workunits():
            for task in backend.unsent(workunit)[: len(speeds)]:
                host, speed = speeds.pop(0)
                backend.send(task, host, seconds_ago=USUAL_SECONDS)
                backend.update("result", task.id, elapsed_time=workunit.rsc_fpops_est / speed)
                backend.report(task, host, backend.answer(workunit))
    passes()
    assert search.progress().host_speed == pytest.approx(50e9)
