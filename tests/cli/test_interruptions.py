"""Real processes under real signals. Each search must end as the undisturbed one does."""

import json
import os
import resource
import signal
import time
from contextlib import suppress

import psutil
import pytest

from exact_boinc.store.database import Store
from exact_boinc.studies.search import records
from exact_boinc.studies.search.search import Search
from exact_core.errors import ExactError
from tests.support.cli import exact, refusal, start_exact
from tests.support.system import require_module, require_program

GENOMES = 12


@pytest.fixture(scope="module")
def options(bars, tmp_path_factory):
    """Jobs that last long enough to be interrupted."""
    config = tmp_path_factory.mktemp("config") / "slow.toml"
    config.write_text("training.epochs = 12\n")
    return [bars, "--genomes", GENOMES, "--seed", 3, "--config", config]


@pytest.fixture(scope="module")
def undisturbed(options, tmp_path_factory):
    db = tmp_path_factory.mktemp("undisturbed") / "exact.db"
    exact("run", *options, "--workers", 1, "--db", db)
    return results(db)


@pytest.fixture
def start():
    started = []

    def start(*arguments, **options):
        started.append(start_exact(*arguments, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def results(db="exact.db"):
    with Store.open(db, read_only=True) as store:
        found = records.genomes(Search.open(store, "bars"))
    return {genome.number: genome.result_digest for genome in found if genome.result_digest}


def state():
    return json.loads(exact("status", "bars", "--json"))["state"]


def wait_for_genomes(runner, count):
    """Returns the runner's descendants at that moment."""
    while runner.poll() is None:
        with suppress(ExactError), Store.open(read_only=True) as store:
            is_due = Search.open(store, "bars").progress().evaluated >= count
            # A search may be past the count when it is resumed, and have no worker yet.
            if is_due and (workers := psutil.Process(runner.pid).children(recursive=True)):
                return workers
        time.sleep(0.01)
    pytest.fail(f"the search ended too soon: {runner.communicate()}")


def assert_all_end(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    assert processes
    deadline = time.monotonic() + 30
    while any(map(lives, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_search_resumes_to_the_same_results(how, options, undisturbed, start):
    for command, count in (["run", *options], 2), (["resume", "bars"], 6):
        runner = start(*command, "--workers", 1)
        workers = wait_for_genomes(runner, count)
        os.killpg(runner.pid, how)
        _, errors = runner.communicate()
        assert_all_end(workers)
        if how != signal.SIGKILL:
            assert runner.returncode == 130
            assert errors.endswith("To go on: exact resume bars\n")
        assert state() == "interrupted"
        assert count <= len(results()) < GENOMES
    exact("resume", "bars", "--workers", 1)
    assert results() == undisturbed


def test_a_dead_worker_is_replaced(options, undisturbed, start):
    runner = start("run", *options, "--workers", 1)
    for count in 2, 6:
        [worker] = wait_for_genomes(runner, count)
        worker.kill()
    assert runner.wait() == 0
    assert results() == undisturbed


def test_a_full_disk_stops_the_search_and_loses_nothing(options, undisturbed, start):
    runner = start("run", *options, "--workers", 1)
    workers = wait_for_genomes(runner, 3)
    psutil.Process(runner.pid).rlimit(resource.RLIMIT_FSIZE, (4096, 4096))
    _, errors = runner.communicate()
    assert runner.returncode == 1
    assert "full" in errors.splitlines()[-1]
    assert "Traceback" not in errors
    assert_all_end(workers)
    assert len(results()) >= 3
    exact("resume", "bars", "--workers", 1)
    assert results() == undisturbed


def test_pause_ends_the_runner_and_cancel_is_final(options, start):
    runner = start("run", *options, "--genomes", 10_000)
    workers = wait_for_genomes(runner, 1)
    assert "in the process that has it" in exact("resume", "bars")
    exact("pause", "bars")
    assert "Search bars: paused" in runner.communicate()[0]
    assert_all_end(workers)
    exact("cancel", "bars")
    assert "cancelled" in refusal("resume", "bars")
    assert "verified" in exact("verify", "bars")


@pytest.fixture
def mpiexec():
    require_module("mpi4py", "pip install mpi4py")
    program = require_program("mpiexec", "openmpi-bin")
    on_this_machine = ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    return [program, "--allow-run-as-root", "--oversubscribe", *on_this_machine]


def test_one_mpi_worker_gives_the_local_results(options, undisturbed, start, mpiexec):
    runner = start("run", *options, "--mpi", under=[*mpiexec, "-n", "2"])
    output, errors = runner.communicate()
    assert (runner.returncode, output.count("Search bars: finished")) == (0, 1), errors
    assert results() == undisturbed


def test_an_mpi_search_is_stopped_and_resumed(options, start, mpiexec):
    three_ranks = [*mpiexec, "-n", "3"]
    # mpiexec passes a signal on after a second, in which a short search would finish.
    runner = start("run", *options, "--genomes", 10_000, "--mpi", under=three_ranks)
    ranks = wait_for_genomes(runner, 2)
    runner.send_signal(signal.SIGINT)
    # Open MPI's own process sometimes hangs after that, so only the ranks are awaited.
    assert_all_end(ranks)
    assert state() == "interrupted"
    finished = results()
    total = len(finished) + 4
    assert start("resume", "bars", "--genomes", total, "--mpi", under=three_ranks).wait() == 0
    assert len(results()) == total
    assert finished.items() <= results().items()
    assert "verified" in exact("verify", "bars")


def test_bad_input_ends_every_rank(start, mpiexec):
    runner = start("run", "nowhere", "--mpi", under=[*mpiexec, "-n", "3"])
    assert runner.communicate()[1].count("Error: ") == 1
    assert runner.returncode == 1


@pytest.mark.usefixtures("mpiexec")
def test_mpi_needs_mpiexec(bars, start):
    assert "two or more ranks" in start("run", bars, "--mpi").communicate()[1]
