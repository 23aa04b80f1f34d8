"""The master of a federation, on SQLite and MariaDB."""

import dataclasses
import random

import pytest
from sqlalchemy import func, select

from daemons.master.errors import ResultError
from daemons.master.federation import records
from daemons.master.federation.claim import claim
from daemons.master.federation.control import cancel, pause, progress, resume
from daemons.master.federation.creation import create_federation
from daemons.master.federation.federation import FederationError, open_federation
from daemons.master.federation.rounds import job_of, take_in
from daemons.master.federation.turns import open_turns
from daemons.store.tables.common import blobs
from exact_core.federated.federation import federate
from exact_core.federated.round_files import read_round_job, read_round_result, write_round_result
from exact_core.formats.optimizer import write_optimizer
from tests.support.federations import answer, finish, quick_data, quick_federation, quick_settings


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
    while turns := open_turns(federation):
        for turn in draws.sample(turns, len(turns)):
            assert take_in(federation, turn, answer(federation, turn)) == "accepted"

    expected = list(federate(settings, data.silos))
    assert records.optimizer_file(federation) == write_optimizer(expected[-1].overall)
    own = [records.optimizer_file(federation, silo) for silo in settings.silos]
    assert own == list(map(write_optimizer, expected[-1].optimizers.values()))
    assert (len(set(own)) == 1) == (aggregate == "fedavg")
    for closed, outcome in zip(records.rounds(federation), expected, strict=True):
        assert {silo: turn.shares for silo, turn in closed.silos.items()} == outcome.shares


def test_a_result_counts_once_and_only_in_its_round(federation):
    turns = open_turns(federation)
    results = [answer(federation, turn) for turn in turns]
    assert take_in(federation, turns[0], results[0]) == "accepted"
    assert take_in(federation, turns[0], results[0]) == "duplicate"
    assert progress(federation).answered == 1
    for turn, result in zip(turns[1:], results[1:], strict=True):
        take_in(federation, turn, result)
    assert take_in(federation, turns[0], results[0]) == "stale"
    with pytest.raises(ResultError, match="another job"):
        take_in(federation, open_turns(federation)[0], results[0])
    assert (progress(federation).rounds_done, progress(federation).answered) == (1, 0)


def test_a_public_silo_cannot_claim_more_rows_than_it_has(federation):
    turn = open_turns(federation)[0]
    job = job_of(federation, turn)
    inflated = dataclasses.replace(read_round_result(answer(federation, turn), job), rows=9999)
    with pytest.raises(ResultError, match="claims 9,999 rows"):
        take_in(federation, turn, write_round_result(inflated, job))


def test_no_silos_own_weights_outlast_their_round(store, federation):
    finish(federation)
    files, optimizers = 2 + 3, 1 + 3
    assert blob_count(store) == files + optimizers
    resume(federation, rounds=4)
    turn = open_turns(federation)[0]
    take_in(federation, turn, answer(federation, turn))
    assert blob_count(store) == files + optimizers + 1
    cancel(federation)
    assert blob_count(store) == files + optimizers


def test_more_rounds_leave_the_jobs_under_way_as_they_are(store, federation):
    turns = open_turns(federation)
    results = [answer(federation, turn) for turn in turns]
    resume(federation, rounds=3)
    for turn, result in zip(turns, results, strict=True):
        assert take_in(federation, turn, result) == "accepted"
    assert read_round_job(job_of(federation, open_turns(federation)[0])).position.rounds == 3
    assert progress(finish(federation)).rounds_done == 3
    assert open_federation(store, federation.name).settings.rounds == 3
    with pytest.raises(FederationError, match="has done 3 rounds"):
        resume(federation, rounds=3)


def test_states(federation):
    assert progress(federation).state == "interrupted"
    with claim(federation):
        assert progress(federation).state == "running"
        with pytest.raises(FederationError, match="is being run by process"), claim(federation):
            pass
    pause(federation)
    for turn in open_turns(federation):
        take_in(federation, turn, answer(federation, turn))
    assert (progress(federation).state, progress(federation).rounds_done) == ("paused", 1)

    kept, turn = records.optimizer_file(federation), open_turns(federation)[0]
    late = answer(federation, turn)
    cancel(federation)
    assert take_in(federation, turn, late) == "stale"
    assert records.optimizer_file(federation) == kept
    for action in pause, resume:
        with pytest.raises(FederationError, match="cancelled"):
            action(federation)
