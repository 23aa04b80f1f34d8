import os
import socket
import time

import pytest

from daemons.master import records
from daemons.master.assignments import hand_out
from daemons.master.claim import claim
from daemons.master.control import cancel, pause, progress, resume
from daemons.master.errors import SearchError
from daemons.master.ledger import Budget
from daemons.master.results import take_in
from daemons.master.runners import SILENCE_SECONDS, Runner
from daemons.store.database import Store
from tests.support.searches import made_up_result, play, small_search


@pytest.fixture
def wait(monkeypatch):
    """The clock moves only by this function."""
    now = [float(round(time.time()))]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return lambda seconds: now.insert(0, now[0] + seconds)


def test_a_pause_stops_the_clock_and_new_jobs_but_not_results(store, wait):
    search = small_search(store, engine="boinc", budget=Budget(minutes=1))
    job = hand_out(search)
    wait(40)
    pause(search)
    wait(1000)
    assert hand_out(search) is None
    assert take_in(search, 1, made_up_result(job, 1)) == "inserted"
    assert (progress(search).state, progress(search).seconds) == ("paused", 40)
    resume(search)
    wait(19)
    assert hand_out(search).number == 2
    wait(5)
    assert hand_out(search) is None
    assert (progress(search).state, progress(search).seconds) == ("finished", 60)


def test_a_cancelled_search_keeps_what_it_found_and_cannot_go_on(store):
    search = small_search(store)
    play(search, [5])
    job = hand_out(search)
    cancel(search)
    assert take_in(search, job.number, made_up_result(job, 1)) == "ignored"
    assert (records.best(search).number, progress(search).in_flight) == (1, 0)
    for request in pause, resume:
        with pytest.raises(SearchError, match="cancelled"):
            request(search)


def test_a_finished_search_goes_on_with_a_larger_budget_of_either_kind(store, wait):
    search = small_search(store, engine="boinc", budget=Budget(genomes=1))
    play(search, [5])
    for same in Budget(), Budget(genomes=1):
        with pytest.raises(SearchError, match="give a larger total with --genomes"):
            resume(search, same)
    resume(search, Budget(minutes=1))
    play(search, [4, 3])
    wait(60)
    resume(search, Budget(genomes=4))
    resume(search, Budget(minutes=9))
    assert (progress(search).state, progress(search).budget) == ("running", Budget(4, 9))


@pytest.mark.parametrize(
    "limit", [{"genomes": 0}, {"genomes": 1 << 40}, {"minutes": 0}, {"minutes": float("nan")}]
)
def test_an_impossible_budget_is_refused(limit):
    with pytest.raises(SearchError, match="the budget must be"):
        Budget(**limit)


def test_a_local_search_has_one_runner_whose_time_alone_counts(store, wait):
    search = small_search(store)
    wait(100)
    with claim(search):
        wait(7)
        with pytest.raises(SearchError, match=f"run by process {os.getpid()}"), claim(search):
            pass
        assert progress(search).state == "running"
    wait(100)
    assert (progress(search).state, progress(search).seconds) == ("interrupted", 7)


def test_a_runner_may_wait_for_its_first_result_but_not_sleep_the_budget_away(tmp_path, wait):
    with Store.open(tmp_path / "exact.db", create=True) as store:
        short, long = (
            small_search(store, source=str(m), budget=Budget(minutes=m)) for m in (0.01, 10)
        )
        with claim(short), claim(long):
            wait(8 * 3600)
            play(short, [1])
            assert (progress(short).state, progress(long).seconds) == ("finished", SILENCE_SECONDS)


def test_a_runner_is_gone_when_its_number_is_reused_or_it_is_silent_elsewhere():
    now = time.time()
    assert Runner.this_process().is_alive(None)
    assert not Runner(socket.gethostname(), os.getpid(), claimed_at=0).is_alive(now)
    elsewhere = Runner(f"not {socket.gethostname()}", 1, 0)
    assert elsewhere.is_alive(now)
    assert not elsewhere.is_alive(now - SILENCE_SECONDS)
