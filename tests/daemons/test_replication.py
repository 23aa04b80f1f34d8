"""One task for each genome, and the checks that make up for the second."""

import gzip

import pytest

from daemons import divergence
from daemons.boinc import queue
from daemons.boinc.suite import COMPARE_HOOK, INIT_HOOK
from exact_boinc.studies.lifecycle import rebuild, status
from exact_boinc.studies.search import records
from exact_core.formats.result import Diverged, read_result, write_result
from tests.support.cli import exact
from tests.support.searches import diverged_result, made_up_result


@pytest.fixture
def adaptive(backend, monkeypatch):
    """Every host is trusted, and no spot check falls due."""
    backend.sql("update app set target_nresults = 2")
    backend.sql("insert into host_app_version select host.id, app.id * 1e6, 50, 9 from host, app")
    monkeypatch.setattr(queue, "JOBS_PER_SPOT_CHECK", 1 << 60)


@pytest.fixture
def settle(backend, generate, assimilate):
    def passes():
        for _ in range(3):
            assimilate()
            backend.run()
        generate()
        backend.transition()

    return passes


def quorums(backend):
    return [(each.min_quorum, each.target_nresults) for each in backend.workunits()]


def distrusted(backend):
    rows = backend.sql("select host_id from host_app_version where not consecutive_valid")
    return [row.host_id for row in rows]


def test_one_replica_only_if_both_the_project_and_the_search_allow_it(
    backend, adaptive, submit, generate
):
    for setting, replicas in (2, 1), (2, 2), (1, 1), (0, 1):
        backend.sql(f"update app set target_nresults = {setting}")
        submit(genomes=1, replicas=replicas)
        generate()
    assert quorums(backend) == [(2, 1), (2, 2), (2, 2), (2, 2)]


def test_a_check_is_decided_after_the_result_is_back(
    backend, adaptive, submit, generate, assimilate, monkeypatch
):
    monkeypatch.setattr(queue, "JOBS_PER_SPOT_CHECK", 2)
    search = submit(genomes=200, population=40)
    generate()
    backend.transition()
    assimilate()
    assert (set(quorums(backend)), len(backend.tasks())) == ({(2, 1)}, 40)
    for task in backend.tasks():
        number = int(task.name.split("-")[2].removeprefix("g"))
        backend.report(task, 1, made_up_result(rebuild(search, number), 1.0))
    backend.run()
    assert not any(task.granted_credit for task in backend.tasks())
    assimilate()
    backend.run()
    outcomes = {
        (len(tasks), tasks[0].granted_credit > 0)
        for tasks in map(backend.tasks_of, backend.workunits())
    }
    assert outcomes == {(1, True), (2, False)}
    assert all(task.validate_state != 2 for task in backend.tasks())


def test_the_final_network_is_confirmed_by_other_tasks(backend, adaptive, search, generate, settle):
    generate()
    [first] = backend.workunits()
    backend.compute(first, backend.answer(first))
    settle()
    assert (search.state(), status(search)["best_confirmed"]) == ("finished", False)
    assert "only one volunteer" in exact("status", search.name, "--db", backend.project.store_url)
    settle()
    assert quorums(backend) == [(1, 1), (2, 2)]
    backend.compute(backend.workunits()[1])
    settle()
    assert status(search)["best_confirmed"]
    assert (len(backend.workunits()), backend.staged()) == (2, [])


def test_a_final_network_that_others_cannot_reproduce_gives_way(
    backend, adaptive, submit, generate, settle
):
    search = submit(genomes=2)
    generate()
    backend.compute_all()
    backend.sql("update result set hostid = 6 + id")
    settle()
    best = records.best(search).number
    other_result = made_up_result(rebuild(search, best), 1.0)
    backend.compute(backend.workunits()[-1], other_result, other_result)
    settle()
    assert records.record(search, best).state == "refuted"
    assert records.best(search).number == 3 - best
    assert distrusted(backend) == [6 + best]
    assert f"-g{3 - best}-" in backend.workunits()[-1].name, "the next best is confirmed in turn"
    assert quorums(backend)[-1] == (2, 2)


def test_a_false_score_costs_a_host_its_trust(backend, adaptive, search, generate, settle):
    generate()
    backend.compute(backend.workunits()[0], made_up_result(rebuild(search, 1), 0.001))
    settle()
    assert (search.progress().evaluated, distrusted(backend)) == (0, [1])


def test_a_made_up_divergence_earns_nothing_whoever_agrees(backend, search, workunit, assimilate):
    job = rebuild(search, 1)
    early = write_result(Diverged(1), job.digest, job.spec.genome)
    backend.compute(workunit, early, early)
    backend.compute(workunit, diverged_result(job), diverged_result(job))
    backend.compute(workunit)
    assimilate()
    assert [task.granted_credit > 0 for task in backend.tasks()] == [False] * 4 + [True] * 2
    assert records.record(search, 1).state == "trained"


def test_a_true_divergence_is_replayed_slice_by_slice_and_paid(
    backend, submit, generate, settle, monkeypatch
):
    monkeypatch.setattr(divergence, "SLICE_SECONDS", 0)
    recipe = {"learning_rate": 1e30, "batch_size": 5}
    search = submit(genomes=1, preset="fast", layers={"width": 2}, hyperparameters=recipe)
    generate()
    [workunit], job = backend.workunits(), rebuild(search, 1)
    steps = read_result(backend.answer(workunit), job.digest, job.spec.genome).step
    assert steps > 1
    backend.compute(workunit)
    assert not any(task.granted_credit for task in backend.tasks())
    for _ in range(steps + 2):
        settle()
    assert records.record(search, 1).state == "diverged"
    assert sum(task.granted_credit > 0 for task in backend.tasks()) == 2
    assert not list(backend.project.root.glob("exact_replays/*"))


def test_files_travel_compressed(backend, search, workunit, assimilate):
    job_file, honest = backend.inputs(workunit)[0], backend.answer(workunit)
    assert gzip.decompress(job_file.read_bytes()) == rebuild(search, 1).content
    assert sum(name.startswith(workunit.name) for name in backend.staged()) == 1
    backend.compute(workunit, gzip.compress(honest, 1), gzip.compress(honest, 9))
    assimilate()
    assert search.progress().evaluated == 1


def test_compressed_uploads_are_judged_by_their_content(backend, workunit, tmp_path, capfd):
    honest, task = backend.answer(workunit), backend.unsent(workunit)[0]
    packed = gzip.compress(honest)
    for content, reason in [
        (packed[:-20], "is damaged"),
        (packed + b"more", "is damaged"),
        (gzip.compress(bytes(20 * len(honest)))[:-4] + packed[-4:], "is damaged"),
        (gzip.compress(bytes(20 * len(honest))), "unpacks to over"),
    ]:
        backend.report(task, 1, content)
        assert backend.hook(INIT_HOOK, backend.output(task)) == 1
        assert reason in capfd.readouterr().err
    files = {"packed": packed, "plain": honest, "other": gzip.compress(honest + b"\n")}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert [backend.hook(COMPARE_HOOK, tmp_path / "packed", tmp_path / it) for it in files] == [
        0,
        0,
        1,
    ]
