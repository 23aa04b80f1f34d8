"""The hooks as script_validator runs them: exit status 0 accepts, 1 rejects and 3 defers."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from daemons.boinc.suite import COMPARE_HOOK, INIT_HOOK, QUESTIONS, hook_scripts
from exact_boinc.studies.lifecycle import issue, rebuild
from exact_boinc.studies.volunteers import volunteer_work
from tests.support.boinc_client import wait_until
from tests.support.searches import diverged_result, made_up_result, small_search


def uploaded(backend, workunit, content):
    task = backend.unsent(workunit)[0]
    backend.report(task, 1, content)
    return backend.output(task)


def test_only_a_whole_answer_to_its_own_job_is_accepted(backend, loop, search, workunit, capfd):
    job, honest = rebuild(search, 1), backend.answer(workunit)
    twin = issue(small_search(loop.store, seed=1))
    assert twin.spec.genome == job.spec.genome
    output = uploaded(backend, workunit, honest)
    assert backend.hook(INIT_HOOK, output) == 0
    for content, reason in [
        (honest[: len(honest) // 2], "cut short"),
        (honest.replace(b"kept_epoch ", b"kept_epoch 1"), "altered"),
        (honest * 3, "no honest result has over"),
        (made_up_result(twin, 1.0), "another job"),
        (diverged_result(job), "does not diverge at step 7"),
        (job.content, "this is a job file"),
        (b"", "not an exact-boinc file"),
    ]:
        output.write_bytes(content)
        assert backend.hook(INIT_HOOK, output) == 1
        assert reason in capfd.readouterr().err


def test_a_fault_of_the_server_defers(backend, workunit):
    output = uploaded(backend, workunit, backend.answer(workunit))
    job_file = backend.inputs(workunit)[0]
    for needed in job_file, output, backend.project.config_file:
        content = needed.read_bytes()
        needed.unlink()
        assert backend.hook(INIT_HOOK, output) == 3
        needed.write_bytes(content)
    job_file.write_bytes(job_file.read_bytes()[:-9])
    assert backend.hook(INIT_HOOK, output) == 3


@pytest.mark.parametrize("python", [None, "exit 1", "kill -9 $$"])
def test_a_missing_crashing_or_killed_interpreter_defers(backend, tmp_path, python):
    program = tmp_path / "a python"
    if python:
        program.write_text(f"#!/bin/sh\n{python}\n")
        program.chmod(0o755)
    (backend.project.bin / INIT_HOOK).write_text(hook_scripts(str(program))[INIT_HOOK])
    assert backend.hook(INIT_HOOK, "output") == 3


def test_a_hook_that_is_interrupted_defers(tmp_path):
    program, hook = tmp_path / "python", tmp_path / "hook"
    program.write_text("#!/bin/sh\ntouch started\nexec sleep 60\n")
    program.chmod(0o755)
    hook.write_text(hook_scripts(str(program))[INIT_HOOK])
    with subprocess.Popen(["sh", hook, "output"], cwd=tmp_path, start_new_session=True) as process:
        wait_until((tmp_path / "started").exists, "the hook to start")
        os.killpg(process.pid, signal.SIGTERM)
    assert process.returncode == 3


def test_results_agree_only_in_every_byte(backend, tmp_path):
    for name, content in {"a": b"0x1p+0\n", "b": b"0x1p+0\n", "c": b"0x1.0p+0\n"}.items():
        (tmp_path / name).write_bytes(content)
    statuses = [backend.hook(COMPARE_HOOK, tmp_path / "a", tmp_path / name) for name in "bcd"]
    assert statuses == [0, 1, 3]


def test_a_falsified_result_is_outvoted(backend, search, workunit, assimilate):
    honest = backend.answer(workunit)
    backend.compute(workunit, made_up_result(rebuild(search, 1), 0.001), honest)
    assimilate()
    assert (volunteer_work(search).pending, search.progress().evaluated) == (2, 0)
    backend.compute(workunit, honest)
    assimilate()
    credit = workunit.canonical_credit
    hosts = [(h.id, h.valid, h.invalid, h.credit) for h in volunteer_work(search).hosts]
    assert hosts == [(2, 1, 0, credit), (3, 1, 0, credit), (1, 0, 1, 0)]


def test_deferred_results_are_taken_up_again(backend, search, workunit, assimilate):
    honest, job_file = backend.answer(workunit), backend.inputs(workunit)[0]
    away = job_file.rename(job_file.with_name("away"))
    backend.compute(workunit, honest, honest)
    away.rename(job_file)
    backend.run()
    assert not backend.workunit(workunit.id).canonical_resultid, "BOINC never asks again"
    assimilate()
    backend.run()
    assimilate()
    work = volunteer_work(search)
    assert (work.valid, work.unsent, work.credit) == (2, 0, 2 * workunit.canonical_credit)
    assert search.progress().evaluated == 1


def test_a_fault_that_outlasts_all_replicas_costs_no_credit(backend, search, workunit, assimilate):
    honest, job_file = backend.answer(workunit), backend.inputs(workunit)[0]
    away = job_file.rename(job_file.with_name("away"))
    while unsent := backend.unsent(workunit):
        backend.compute(workunit, *[honest] * len(unsent))
        assimilate()
    assert backend.workunit(workunit.id).error_mask
    away.rename(job_file)
    backend.run()
    assimilate()
    assert {task.granted_credit for task in backend.tasks()} == {workunit.canonical_credit}
    assert (search.progress().evaluated, search.progress().abandoned) == (1, 0)


def test_a_deferred_latecomer_gets_its_credit(backend, workunit, assimilate):
    honest, job_file = backend.answer(workunit), backend.inputs(workunit)[0]
    backend.add_task(workunit, f"{workunit.name}_2")
    backend.send(late := backend.unsent(workunit)[-1], host=9)
    backend.compute(workunit)
    assimilate()
    away = job_file.rename(job_file.with_name("away"))
    backend.report(late, 9, honest)
    backend.run()
    away.rename(job_file)
    assimilate()
    backend.run()
    assert [task.granted_credit for task in backend.tasks()] == [workunit.canonical_credit] * 3


def test_results_that_differ_are_not_offered_again_and_again(backend, search, workunit, assimilate):
    backend.compute(workunit, made_up_result(rebuild(search, 1), 1), backend.answer(workunit))
    assimilate()
    assert not backend.workunit(workunit.id).need_validate


def test_a_warm_validator_gives_the_same_verdicts_and_starts_no_python(backend, workunit):
    honest = backend.answer(workunit)
    output, hook = uploaded(backend, workunit, honest), backend.project.bin / INIT_HOOK
    hook.write_text(hook_scripts("/no/python")[INIT_HOOK])
    with backend.warm_validator():
        assert backend.hook(INIT_HOOK, output) == 0
        output.write_bytes(honest[:-9])
        assert backend.hook(INIT_HOOK, output) == 1
        output.unlink()
        assert backend.hook(INIT_HOOK, output) == 3


def test_a_hook_takes_no_other_hooks_answer_and_outlives_the_warm_validator(backend, workunit):
    output = uploaded(backend, workunit, b"garbage")
    with backend.warm_validator() as process:
        Path(backend.pipes[QUESTIONS]).write_text(f"1 {output} {output}\n")
        assert backend.hook(INIT_HOOK, output) == 1
        [helper] = psutil.Process(process.pid).children()
        helper.kill()
        wait_until(lambda: helper.status() == psutil.STATUS_ZOMBIE, "its end")
        assert backend.hook(INIT_HOOK, output) == 1
