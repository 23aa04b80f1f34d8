"""Ctrl-C at the worst moments: in a finaliser, whose exceptions Python drops, or a transaction."""

import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from exact_boinc.local.runner import deferred_interrupts, run_study
from exact_boinc.local.workers import ProcessWorkers
from exact_boinc.store.database import Store
from exact_boinc.studies.lifecycle import resume
from exact_boinc.studies.search.search import Search
from tests.support.cli import exact
from tests.support.federations import quick_federation


def ctrl_c_in_a_finaliser():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)


def test_a_search_stops(bars):
    exact("run", bars, "--genomes", 1, "--workers", 1)
    with Store.open() as store, ProcessWorkers(1) as workers:
        search = Search.open(store, "bars")
        resume(search, genomes=5)
        with pytest.raises(KeyboardInterrupt):
            run_study(search, workers, ctrl_c_in_a_finaliser)
        assert search.state() == "interrupted"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_federation_stops():
    with Store.open(create=True) as store, ProcessWorkers(1) as workers:
        federation = quick_federation(store, Path())
        with pytest.raises(KeyboardInterrupt):
            run_study(federation, workers, ctrl_c_in_a_finaliser)
        assert federation.state() == "interrupted"


def test_other_threads_and_ignored_signals_are_left_alone(request):
    def handler_in_force():
        with deferred_interrupts():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor() as thread:
        assert thread.submit(handler_in_force).result() is signal.default_int_handler
    previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    assert handler_in_force() is signal.SIG_IGN


def test_only_a_second_ctrl_c_cuts_into_a_transaction():
    def transaction(_):
        for press in "first", "second":
            signal.raise_signal(signal.SIGINT)
            survived.append(press)

    survived = []
    with Store.open(create=True) as store, pytest.raises(KeyboardInterrupt), deferred_interrupts():
        store.write(transaction)
    assert survived == ["first"]
