"""The work generator on MariaDB, with a stand-in for the rest of the server."""

import gzip
import os
import re
import time
from collections import Counter

import pytest

from daemons.boinc.project import ProjectError
from exact_boinc.store.tables import blob_chunks, genomes
from exact_boinc.studies.lifecycle import cancel, pause, rebuild, resume
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.volunteers import volunteer_work
from exact_core.formats.job import read_job
from exact_core.training.cost import job_operations
from tests.support.searches import small_request, small_search, stripes


def of(search):
    return f"name like 'exact-s{search.id}-%'"


def send_all(backend):
    backend.transition()
    for task in backend.unsent():
        backend.send(task, host=1)


def test_a_workunit_carries_its_job_and_allows_retries(backend, search, workunit):
    job_file, data_file = backend.inputs(workunit)
    assert gzip.decompress(job_file.read_bytes()) == rebuild(search, 1).content
    assert gzip.decompress(data_file.read_bytes()) == search.pack()
    assert search.data.digest[:32] in data_file.name
    assert (workunit.min_quorum, workunit.target_nresults) == (2, 2)
    assert min(workunit.max_error_results, workunit.max_success_results) > 2
    assert workunit.max_total_results > workunit.max_success_results


def test_estimate_and_credit_follow_each_jobs_cost(backend, submit, generate):
    submit(genomes=1, training={"epochs": 20_000})
    submit(genomes=1, training={"epochs": 80_000})
    generate()
    for workunit in backend.workunits():
        job = read_job(backend.job_of(workunit))
        assert workunit.rsc_fpops_est == job_operations(job.genome, job.plan, 90, 8)
        assert workunit.rsc_fpops_bound >= 100 * workunit.rsc_fpops_est
        days_at_a_gigaflop = workunit.rsc_fpops_est / 86_400e9
        assert workunit.canonical_credit == pytest.approx(200 * days_at_a_gigaflop, rel=0.05)
    assert len({workunit.canonical_credit for workunit in backend.workunits()}) == 2


def test_a_searchs_name_never_reaches_a_shell(backend, loop, generate):
    small_search(loop.store, engine="boinc", name="a b; $(c) <d>_é")
    generate()
    assert backend.workunits()
    assert all(re.fullmatch(r"[a-z0-9-]+(\.gz)?", name) for name in backend.staged())


def test_staged_files_are_readable_by_the_web_server(backend, search, generate):
    (backend.project.root / "download").chmod(0o755)
    usual = os.umask(0o077)
    try:
        generate()
    finally:
        os.umask(usual)
    for path in backend.inputs(backend.workunits()[0]):
        assert path.stat().st_mode & 0o044 == 0o044
        assert path.parent.stat().st_mode & 0o055 == 0o055


def test_the_cushion_is_filled_without_overshoot(backend, submit, generate):
    submit(population=50)
    for _ in range(3):
        generate(cushion=11)
    assert len(backend.workunits()) == 5, "workunits count before they have tasks"
    backend.transition()
    generate(cushion=11)
    assert len(backend.unsent()) == 10
    for task in backend.unsent()[:4]:
        backend.send(task, host=1)
    generate(cushion=11)
    backend.transition()
    assert len(backend.unsent()) == 10


def test_other_apps_and_local_searches_are_left_alone(backend, loop, submit, generate):
    first = submit()
    generate(cushion=4)
    backend.transition()
    backend.sql("update workunit set appid = 1")
    backend.sql("update result set appid = 1")
    cancel(first)
    local = small_search(loop.store)
    second = submit()
    generate(cushion=4)
    assert [workunit.error_mask for workunit in backend.workunits("appid = 1")] == [0, 0]
    assert len(backend.workunits(of(second))) == 2
    assert local.progress().in_flight == 0


def test_a_search_queues_more_only_as_hosts_take_its_work(backend, submit, generate):
    submit(population=3, genomes=60)
    totals = []
    for _ in range(10):
        generate()
        generate()
        totals.append(len(backend.workunits()))
        send_all(backend)
    assert totals == [3, 6, 9, 12, 15, 18, 22, 27, 30, 30], (
        "half of the budget waits for trained parents"
    )


def test_the_budget_counts_genomes_in_flight(backend, submit, generate):
    submit(genomes=6)
    for _ in range(3):
        generate()
        send_all(backend)
    assert len(backend.workunits()) == 6


def test_searches_get_equal_operations_and_a_newcomer_no_more(backend, submit, generate):
    def shares(since):
        operations = Counter()
        for workunit in backend.workunits(f"id > {since}"):
            operations[workunit.name.split("-")[1]] += workunit.rsc_fpops_est
        return sorted(operations.values())

    # Genomes that keep their size, so that a share is not one huge job.
    operators = ["disable_edge", "split_edge", "add_edge", "add_node"]
    alike = {"population": 100, "mutation": {"weights": dict.fromkeys(operators, 0)}}
    submit(training={"epochs": 2}, **alike)
    submit(training={"epochs": 8}, **alike)
    generate(cushion=80)
    least, most = shares(since=0)
    assert most / least < 1.2
    send_all(backend)
    submit(training={"epochs": 2}, **alike)
    generate(cushion=120)
    least, _, most = shares(since=40)
    assert most / least < 1.3


def test_pause_holds_unstarted_work_until_resume(backend, submit, generate):
    search = submit()
    generate()
    backend.transition()
    started = backend.workunits()[0]
    backend.send(backend.unsent(started)[0], host=1)
    pause(search)
    generate()
    assert [task.workunitid for task in backend.unsent()] == [started.id]
    assert len(backend.workunits()) == 4
    resume(search)
    generate(cushion=2)
    assert len(backend.unsent()) == 7


def test_cancel_withdraws_work_but_costs_no_earned_credit(backend, submit, generate, assimilate):
    search = submit()
    generate()
    half_done, running, *_ = backend.workunits()
    backend.compute(half_done, backend.answer(half_done))
    aborted = backend.unsent(running)[0]
    backend.send(aborted, host=3)
    cancel(search)
    generate()
    assert [workunit.error_mask for workunit in backend.workunits()] == [0, 16, 16, 16]

    backend.report_error(aborted, host=3, exit_status=202)
    backend.compute_all()
    assimilate()
    backend.run()
    assimilate()
    generate()
    work = volunteer_work(search)
    assert (work.valid, work.unsent, work.failed, work.problems) == (2, 0, 0, [])
    assert work.credit == 2 * half_done.canonical_credit
    assert search.progress().evaluated == 0
    assert backend.staged() == []


def test_the_end_of_a_time_budget_cancels_leftovers(
    backend, submit, generate, assimilate, monkeypatch
):
    search = submit(minutes=10)
    generate()
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    generate()
    backend.run()
    assimilate()
    assert [workunit.error_mask for workunit in backend.workunits()] == [16] * 4
    assert (search.state(), search.progress().in_flight) == ("finished", 0)


def test_data_stays_while_any_search_needs_it(backend, submit, generate, assimilate):
    def settle():
        backend.compute_all()
        assimilate()
        backend.run()
        assimilate()
        generate()

    first, second = submit(genomes=1), submit(genomes=1)
    pause(second)
    generate()
    data_file = backend.inputs(backend.workunits()[0])[1]
    settle()
    assert backend.staged() == [data_file.name]
    cancel(second)
    generate()
    assert backend.staged() == []
    resume(first, genomes=2)
    generate()
    settle()
    assert first.progress().evaluated == 2


def test_jobs_wait_out_a_broken_create_work(backend, submit, generate):
    search = submit()
    fault = backend.project.root / "create_work.sh"
    fault.write_text("exit 1")
    for _ in range(2):
        with pytest.raises(ProjectError, match="injected fault"):
            generate()
    fault.unlink()
    generate()
    assert len(backend.workunits()) == search.progress().in_flight == 4
    assert search.progress().abandoned == 0


def test_create_work_that_makes_nothing_is_noticed(backend, search, generate):
    (backend.project.templates / "exact_cnn_out").unlink()
    with pytest.raises(ProjectError, match="exact project check"):
        generate()


def test_a_job_that_cannot_be_rebuilt_is_abandoned(backend, loop, search, generate):
    fault = backend.project.root / "create_work.sh"
    fault.write_text("rm create_work.sh; exit 1")
    with pytest.raises(ProjectError):
        generate()
    loop.store.write(lambda connection: connection.execute(genomes.update(), {"job_digest": "0"}))
    generate()
    [problem] = volunteer_work(search).problems
    assert "could not be made again" in problem.reason
    assert ["-g2-" in workunit.name for workunit in backend.workunits()] == [True]


def test_a_damaged_search_does_not_stop_the_others(backend, loop, generate, caplog):
    damaged = small_search(loop.store, engine="boinc")
    lose_data = blob_chunks.delete().filter_by(digest=damaged.data.digest)
    loop.store.write(lambda connection: connection.execute(lose_data))
    sound = create_search(loop.store, small_request(), stripes(side=9), engine="boinc")
    for _ in range(3):
        generate()
    assert len(backend.workunits(of(sound))) == len(backend.workunits()) == 4
    assert damaged.progress().in_flight == 1
    assert "the store is damaged" in caplog.text
