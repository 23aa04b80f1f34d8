"""The meta-learning daemon on MariaDB, with a stand-in for the rest of the server."""

import dataclasses
import time
from array import array

import pytest

from daemons.boinc.files import agreed_file
from daemons.boinc.queue import AppQueue
from daemons.boinc.suite import INIT_HOOK, ROUND_APP
from daemons.meta_learner import MetaLearner
from exact_boinc.reports import views
from exact_boinc.reports.views import describe
from exact_boinc.studies.federation import records
from exact_boinc.studies.federation.creation import enrol
from exact_boinc.studies.lifecycle import cancel, pause, resume, status
from exact_boinc.studies.study import StudyError
from exact_core.federated.round_files import read_round_result, write_round_result
from tests.support.federations import answered

CANCELLED = 16


def reach_deadline(federation):
    assert federation.progress().deadline > time.time()
    overdue = federation.progress()
    overdue.deadline = time.time() - 1
    federation.store.write(lambda connection: federation.save(connection, overdue))


def silo_status(trial, silo):
    found = status(trial.federation)["silos"][silo - 1]
    return found["state"], found["problem"]


def problems(trial):
    return [part.problem for part in records.rounds(trial.federation)[0].silos.values()]


def test_each_silo_gets_one_workunit_and_a_private_one_gets_no_data(backend, submit, tend):
    trial = submit()
    tend()
    tend()
    [public], [private], [other] = map(trial.workunits, (1, 2, 3))
    assert (public.min_quorum, len(backend.unsent(public)), len(backend.inputs(public))) == (
        2,
        2,
        2,
    )
    assert (private.min_quorum, backend.unsent(private), len(backend.inputs(private))) == (1, [], 1)
    assert backend.sql("select workunitid, target_id from assignment order by id") == [
        (private.id, 12),
        (other.id, 13),
    ]
    assert (public.delay_bound, private.delay_bound) == (24 * 3600, 48 * 3600)


def test_status_says_whether_the_daemon_is_at_work(submit, tend):
    trial = submit()
    assert "no meta-learner is at work" in describe(status(trial.federation))
    tend()
    assert status(trial.federation)["silent_daemons"] == []


def test_nothing_goes_out_until_every_private_silo_has_its_host(backend, submit, tend):
    trial = submit(hosts={2: 12})
    tend()
    assert (trial.federation.state(), backend.workunits()) == ("enrolling", [])
    assert trial.federation.progress().deadline is None
    for silo, host, cause in (
        (3, 12, "has silo 2 already"),
        (1, 13, "not private"),
        (4, 13, "no silo"),
    ):
        with pytest.raises(StudyError, match=cause):
            enrol(trial.federation, silo, host)
    enrol(trial.federation, 3, 13)
    tend()
    assert len(backend.workunits()) == 3


def test_a_silo_that_moves_leaves_its_old_host_nothing(backend, submit, tend):
    trial = submit(hosts={2: 12, 3: 14})
    tend()
    enrol(trial.federation, 3, 13)
    tend()
    assert backend.fetch_targeted(14) == []
    trial.work(12, 13)
    tend()
    assert problems(trial) == [None, None, None]


def test_a_host_that_the_project_lacks_is_reported(submit, tend):
    trial = submit(hosts={2: 12, 3: 999})
    tend()
    assert silo_status(trial, 3) == ("waiting", "the project has no host 999")
    assert trial.workunits(3) == []


def falsified(backend, task, honest, **changes):
    job = backend.job_of(backend.workunit(task.workunitid))
    result = read_round_result(honest, job)
    values = {field: change(getattr(result, field)) for field, change in changes.items()}
    return write_round_result(dataclasses.replace(result, **values), job)


def _halved(values):
    return array("f", [value / 2 for value in values])


FORGERIES = {
    "a better curve": {"curve": _halved},
    "a false divergence": {"curve": lambda _: None},
    "other weights": {
        "optimizer": lambda own: dataclasses.replace(own, weights=_halved(own.weights))
    },
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_curve_that_the_optimizer_does_not_give_is_rejected(backend, submit, tend, forgery):
    trial = submit()
    tend()
    [task] = backend.fetch_targeted(12)
    backend.report(task, 12, falsified(backend, task, trial.honest(task), **FORGERIES[forgery]))
    tend()
    assert backend.tasks(f"id = {task.id}")[0].granted_credit == 0
    assert silo_status(trial, 2) == ("issued", "the validator rejected the result of host 12")
    trial.work(12, 13)
    tend()
    assert (problems(trial), len(trial.workunits(2, round=1))) == ([None] * 3, 2)
    cancel(trial.federation)
    for _ in range(3):
        tend()
    assert not backend.output(task).exists()


def test_the_hook_script_accepts_only_a_whole_answer_to_its_own_job(backend, submit, tend):
    trial = submit()
    tend()
    [task], [other] = backend.fetch_targeted(12), backend.fetch_targeted(13)
    honest = trial.honest(task)
    uploads = honest, honest[:-100], honest + trial.sites[12], trial.honest(other), b"x" * 10**6
    statuses = []
    for upload in uploads:
        backend.report(task, 12, upload)
        statuses.append(backend.hook(INIT_HOOK, backend.output(task)))
    assert statuses == [0, 1, 1, 1, 1]


def test_a_fault_of_the_server_costs_a_site_neither_credit_nor_its_place(backend, submit, tend):
    trial = submit()
    tend()
    common = agreed_file(backend.project, trial.federation.agreement.tag)
    common.write_bytes(trial.data.common[:-1])
    trial.work(12, 13)
    tend()
    assert (answered(trial.federation), len(trial.workunits(2))) == (0, 1)
    common.unlink()
    tend()
    tend()
    assert problems(trial) == [None] * 3
    assert backend.tasks("hostid = 12")[0].granted_credit > 0


def test_a_site_that_keeps_failing_is_left_out_with_its_cause(backend, submit, tend):
    trial = submit(attempts=2)
    tend()
    trial.work(13)
    stderr = b"Computing with avx2.\nError: private file 1: its probe set \x1b[2Jdiffers\nfinish\n"
    for _ in range(2):
        assert trial.federation.progress().rounds_done == 0
        [task] = backend.fetch_targeted(12)
        backend.report_error(task, 12, exit_status=6, stderr=stderr)
        tend()
    cause = "host 12 failed with status 6: private file 1: its probe set [2Jdiffers"
    assert problems(trial) == [None, cause, None]
    assert records.rounds(trial.federation)[0].silos[2].shares.keys() == {1, 3}
    assert silo_status(trial, 2) == ("issued", None)


def test_a_round_closes_at_its_deadline_and_a_late_result_is_ignored(backend, submit, tend):
    trial = submit()
    tend()
    trial.work(13)
    [straggler] = backend.fetch_targeted(12)
    late = trial.honest(straggler)
    tend()
    assert trial.federation.progress().rounds_done == 0
    reach_deadline(trial.federation)
    tend()
    assert problems(trial) == [None, "missed the deadline", None]
    assert backend.workunit(straggler.workunitid).error_mask == CANCELLED
    backend.report(straggler, 12, late)
    tend()
    assert answered(trial.federation) == 0
    trial.work(12, 13)
    tend()
    assert records.rounds(trial.federation)[1].silos[2].rows == 60


def test_a_volunteer_who_finished_in_time_gets_credit_for_a_stale_workunit(backend, submit, tend):
    trial = submit()
    tend()
    [public] = trial.workunits(1)
    backend.compute(public, backend.answer(public))
    for host in 12, 13:
        [task] = backend.fetch_targeted(host)
        backend.report(task, host, trial.honest(task))
    reach_deadline(trial.federation)
    tend()
    assert problems(trial) == ["missed the deadline", None, None]
    backend.compute(public, backend.answer(public))
    tend()
    assert [task.granted_credit > 0 for task in backend.tasks_of(public)] == [True, True]
    assert backend.workunit(public.id).file_delete_state == 2
    assert answered(trial.federation) == 0


def test_too_few_silos_get_a_new_deadline_and_new_attempts(backend, submit, tend):
    trial = submit(min_silos=3, attempts=1)
    tend()
    trial.work(13)
    backend.report_error(*backend.fetch_targeted(12), 12)
    tend()
    assert silo_status(trial, 2) == ("given up", "host 12 failed with status 1")
    reach_deadline(trial.federation)
    tend()
    assert trial.federation.progress().deadline > time.time() + 47 * 3600
    trial.work(12)
    tend()
    assert problems(trial) == [None] * 3


def test_colluding_volunteers_cannot_inflate_a_public_silo(backend, submit, tend):
    trial = submit()
    tend()
    [public] = trial.workunits(1)
    [task, _] = backend.unsent(public)
    forged = falsified(backend, task, backend.answer(public), rows=lambda rows: 100 * rows)
    backend.compute(public, forged, forged)
    tend()
    assert silo_status(trial, 1)[1].startswith("the result claims")
    assert (backend.project.root / "exact_set_aside" / str(public.id) / "result").exists()
    assert len(trial.workunits(1)) == 2


def test_a_pause_withdraws_unsent_work_and_stops_the_clock(backend, submit, tend):
    trial = submit(attempts=1)
    tend()
    [task] = backend.fetch_targeted(12)
    pause(trial.federation)
    tend()
    assert (backend.unsent(), backend.fetch_targeted(13)) == ([], [])
    backend.report(task, 12, trial.honest(task))
    tend()
    assert (answered(trial.federation), trial.federation.progress().deadline) == (1, None)
    resume(trial.federation)
    tend()
    trial.work(13)
    tend()
    assert problems(trial) == [None] * 3


def test_cancelling_clears_away_all_but_what_another_federation_needs(backend, submit, tend):
    first, second = submit(), submit()
    tend()
    cancel(first.federation)
    for _ in range(3):
        tend()
    assert {each.error_mask for silo in (1, 2, 3) for each in first.workunits(silo)} == {CANCELLED}
    for _ in range(2):
        second.work(12, 13)
        tend()
    tend()
    assert second.federation.state() == "finished"
    assert backend.staged() == []
    assert not agreed_file(backend.project, first.federation.agreement.tag).exists()


def test_a_workunit_that_an_operator_deleted_is_made_again(backend, submit, tend):
    trial = submit()
    tend()
    backend.sql(f"delete from workunit where id = {trial.workunits(2)[0].id}")
    tend()
    trial.work(12, 13)
    tend()
    assert problems(trial) == [None] * 3


def test_a_failing_create_work_uses_no_attempt_and_no_time(backend, submit, tend, caplog):
    trial = submit(attempts=1)
    (fault := backend.project.root / "create_work.sh").write_text("exit 1")
    tend()
    assert "injected fault" in caplog.text
    assert trial.federation.progress().deadline is None
    fault.unlink()
    tend()
    trial.work(12, 13)
    tend()
    assert problems(trial) == [None] * 3


def test_a_result_that_kills_the_daemon_is_given_up_in_the_end(backend, submit, tend, monkeypatch):
    def die(*_, **__):
        raise SystemExit

    trial = submit()
    tend()
    [task] = backend.fetch_targeted(12)
    backend.report(task, 12, trial.honest(task))
    with monkeypatch.context() as poisoned:
        poisoned.setattr("daemons.assimilator.assimilate_some", die)
        for _ in range(5):
            with pytest.raises(SystemExit):
                tend()
        tend()
    assert silo_status(trial, 2) == ("issued", "the meta-learner died on this result 5 times")
    trial.work(12, 13)
    tend()
    assert problems(trial) == [None] * 3


def test_the_page_names_a_silo_that_missed_an_earlier_round(submit, tend, loop):
    trial = submit(min_silos=2)
    tend()
    trial.work(12)
    progress = trial.federation.progress()
    progress.deadline = 0
    loop.store.write(lambda connection: trial.federation.save(connection, progress))
    tend()
    trial.work(12, 13)
    tend()
    assert trial.federation.state() == "finished"
    assert "left out of round 1: missed the deadline" in views.page(trial.federation)


def test_a_later_host_with_an_enrolled_ones_number_gets_no_job(backend, submit, tend):
    trial = submit()
    backend.sql("update host set create_time = unix_timestamp() + 5 where id = 12")
    tend()
    assert (len(trial.workunits(2)), len(trial.workunits(3))) == (0, 1)


def test_meta_learners_divide_the_federations(backend, loop, submit):
    submit()
    queue = AppQueue(backend.project, ROUND_APP.name)
    MetaLearner(loop, queue, shard=(2, 0)).do_pass()
    assert not backend.workunits()
    MetaLearner(loop, queue, shard=(2, 1)).do_pass()
    backend.compute_all()
    for place, left in (0, 1), (1, 0):
        MetaLearner(loop, queue, shard=(2, place)).do_pass()
        assert len(backend.workunits("assimilate_state = 1")) == left
    queue.close()
