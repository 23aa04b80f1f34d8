"""Python drops the exception of a signal that arrives while a finaliser runs."""

import signal
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from daemons.master import control
from daemons.master.federation import control as federation_control
from daemons.master.search import open_search
from daemons.store.database import Store
from exact_cli.local.interrupts import remembering_interrupts
from exact_cli.local.processes import ProcessWorkers
from exact_cli.local.rounds import run_federation
from exact_cli.local.runner import run_search
from tests.support.cli import exact
from tests.support.federations import quick_federation

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell's background job would ignore it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def ctrl_c_in_a_finaliser():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)


def test_a_search_stops(bars):
    exact("run", bars, "--genomes", 1, "--workers", 1)
    with Store.open() as store, ProcessWorkers(1) as workers:
        search = open_search(store, "bars")
        control.resume(search, control.Budget(5))
        with pytest.raises(KeyboardInterrupt):
            run_search(search, workers, ctrl_c_in_a_finaliser)
        assert control.progress(search).state == "interrupted"
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_federation_stops():
    with Store.open(create=True) as store, ProcessWorkers(1) as workers:
        federation = quick_federation(store, Path())
        with pytest.raises(KeyboardInterrupt):
            run_federation(federation, workers, ctrl_c_in_a_finaliser)
        assert federation_control.progress(federation).state == "interrupted"


def test_other_threads_and_ignored_signals_are_left_alone():
    def handler_in_force():
        with remembering_interrupts():
            return signal.getsignal(signal.SIGINT)

    with ThreadPoolExecutor() as thread:
        assert thread.submit(handler_in_force).result() is signal.default_int_handler
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    assert handler_in_force() is signal.SIG_IGN
