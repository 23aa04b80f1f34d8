"""A federation as a study, on SQLite and MariaDB."""

import dataclasses
import random

import pytest
from sqlalchemy import func, select

from exact_boinc.store.tables import blobs
from exact_boinc.studies.federation import records
from exact_boinc.studies.federation.creation import create_federation
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.lifecycle import assimilate, cancel, claim, pause, resume
from exact_boinc.studies.study import ResultError, StudyError
from exact_core.federated.federation import federate
from exact_core.federated.round_files import read_round_result, write_round_result
from exact_core.formats.optimizer import write_optimizer
from tests.support.federations import (
    answer,
    answered,
    finish,
    quick_data,
    quick_federation,
    quick_settings,
    round_jobs,
)


@pytest.fixture
def federation(store, tmp_path):
    return quick_federation(store, tmp_path)


def blob_count(store):
    return store.read(lambda connection: connection.scalar(select(func.count()).select_from(blobs)))


@pytest.mark.parametrize("aggregate", ["fedavg", "pearson"])
def test_any_order_of_arrival_ends_as_the_plain_algorithm_does(store, tmp_path, aggregate):
    settings = quick_settings(aggregate=aggregate, rounds=3)
    data = quick_data(tmp_path, settings)
    federation, draws = create_federation(store, data, settings), random.Random(1)
    while jobs := round_jobs(federation):
        for job in draws.sample(jobs, len(jobs)):
            assert assimilate(federation, job.number, answer(federation, job)) == "accepted"

    expected = list(federate(settings, data.silos))
    assert records.optimizer_file(federation) == write_optimizer(expected[-1].overall)
    own = [records.optimizer_file(federation, silo) for silo in settings.silos]
    assert own == list(map(write_optimizer, expected[-1].optimizers.values()))
    assert (len(set(own)) == 1) == (aggregate == "fedavg")
    for closed, mixed in zip(records.rounds(federation), expected, strict=True):
        assert {silo: part.shares for silo, part in closed.silos.items()} == mixed.shares


def test_a_result_counts_once_and_only_in_its_round(federation):
    jobs = round_jobs(federation)
    results = [answer(federation, job) for job in jobs]
    assert assimilate(federation, jobs[0].number, results[0]) == "accepted"
    assert assimilate(federation, jobs[0].number, results[0]) == "ignored"
    assert answered(federation) == 1
    for job, result in zip(jobs[1:], results[1:], strict=True):
        assimilate(federation, job.number, result)
    assert assimilate(federation, jobs[0].number, results[0]) == "ignored"
    with pytest.raises(ResultError, match="another job"):
        assimilate(federation, round_jobs(federation)[0].number, results[0])
    assert (federation.progress().rounds_done, answered(federation)) == (1, 0)


def test_a_public_silo_cannot_claim_more_rows_than_it_has(federation):
    job = round_jobs(federation)[0]
    inflated = dataclasses.replace(
        read_round_result(answer(federation, job), job.content), rows=9999
    )
    with pytest.raises(ResultError, match="claims 9,999 rows"):
        assimilate(federation, job.number, write_round_result(inflated, job.content))


def test_no_silos_own_weights_outlast_their_round(store, tmp_path):
    # With this seed no silo is screened out, so each has a mixture of its own.
    federation = finish(quick_federation(store, tmp_path, seed=5, aggregate="pearson"))
    files, optimizers = 2 + 3, 1 + 3
    assert blob_count(store) == files + optimizers
    resume(federation, rounds=4)
    job = round_jobs(federation)[0]
    assimilate(federation, job.number, answer(federation, job))
    assert blob_count(store) == files + optimizers + 1
    cancel(federation)
    assert blob_count(store) == files + optimizers


def test_more_rounds_leave_the_jobs_under_way_as_they_are(store, federation):
    jobs = round_jobs(federation)
    results = [answer(federation, job) for job in jobs]
    resume(federation, rounds=3)
    for job, result in zip(jobs, results, strict=True):
        assert assimilate(federation, job.number, result) == "accepted"
    assert round_jobs(federation)[0].spec.position.rounds == 3
    assert finish(federation).progress().rounds_done == 3
    assert Federation.open(store, federation.name).progress().rounds == 3
    with pytest.raises(StudyError, match="has done 3 rounds"):
        resume(federation, rounds=3)


def test_states(federation):
    assert federation.state() == "interrupted"
    with claim(federation):
        assert federation.state() == "running"
        with pytest.raises(StudyError, match="is being run by process"), claim(federation):
            pass
    issued = round_jobs(federation)
    pause(federation)
    for job in issued:
        assimilate(federation, job.number, answer(federation, job))
    assert (federation.state(), federation.progress().rounds_done) == ("paused", 1)

    resume(federation)
    kept, job = records.optimizer_file(federation), round_jobs(federation)[0]
    late = answer(federation, job)
    cancel(federation)
    assert assimilate(federation, job.number, late) == "ignored"
    assert records.optimizer_file(federation) == kept
    for action in pause, resume:
        with pytest.raises(StudyError, match="cancelled"):
            action(federation)
