"""Whatever dies, and whenever: nothing is lost, and nothing is counted twice."""

import itertools
import random
import signal
import time
from contextlib import ExitStack

import pytest

from exact_boinc.studies.search import records
from exact_boinc.studies.volunteers import volunteer_work
from exact_core.formats.document import digest_of
from tests.support.backend.processes import Daemon
from tests.support.boinc_client import wait_until

ASSIMILATOR = "assimilator", "--sweep_interval", 0.2


def finish(backend, search, trouble=lambda: None):
    """Plays the volunteers until the search is over and its files are gone."""

    def is_over():
        trouble()
        backend.compute_all()
        backend.run()
        return search.state() == "finished" and not backend.staged()

    wait_until(is_over, "the search to finish", seconds=300)


def assert_exactly_once(backend, search, count):
    genomes, workunits = records.genomes(search), backend.workunits()
    assert sorted(genome.arrival or 0 for genome in genomes) == list(range(1, count + 1))
    numbers = [int(workunit.name.split("-")[2].removeprefix("g")) for workunit in workunits]
    assert sorted(numbers) == [genome.number for genome in genomes]
    for number, workunit in zip(numbers, workunits, strict=True):
        assert workunit.assimilate_state == 2
        assert genomes[number - 1].result_digest == digest_of(backend.answers[workunit.name])
    work = volunteer_work(search)
    assert (search.progress().evaluated, work.valid, work.problems) == (count, 2 * count, [])


@pytest.mark.slow
def test_a_kill_after_each_transaction_of_a_pass(backend, submit, generate, assimilate):
    def is_killed(step, *command):
        with Daemon(backend, *command, "--one_pass", fatal_step=step) as daemon:
            assert daemon.exit_status() in (0, -signal.SIGKILL)
            return daemon.exit_status() != 0

    search = submit()
    orphans = 0
    for step in itertools.count(1):
        killed = is_killed(step, "work_generator", "--cushion", 2)
        orphans += len(records.genomes(search)) > len(backend.workunits())
        generate(cushion=2)
        backend.compute_all()
        killed |= is_killed(step, "assimilator")
        assimilate()
        backend.run()
        if not killed:
            break
    assert orphans, "no kill fell between the store's commit and create_work"
    assert_exactly_once(backend, search, len(backend.workunits()))


def test_create_work_that_outlives_its_generator(backend, submit):
    """It races the next generator's call for the same workunit."""
    search = submit(genomes=1)
    root = backend.project.root
    wait = "rm create_work.sh; touch waiting; until [ -e go ]; do sleep 0.05; done"
    (root / "create_work.sh").write_text(wait)
    with Daemon(backend, "work_generator"):
        wait_until((root / "waiting").exists, "create_work to start")
    (root / "create_work.sh").write_text("rm create_work.sh; touch go")
    with Daemon(backend, "work_generator"), Daemon(backend, *ASSIMILATOR):
        finish(backend, search)
    assert_exactly_once(backend, search, 1)


@pytest.mark.slow
def test_kills_at_random_moments(backend, submit):
    draw = random.Random(3)

    def kill_both():
        for daemon in daemons:
            time.sleep(draw.uniform(0, 0.3))
            assert daemon.process.is_alive()
            daemon.kill()
            daemon.start()

    search = submit(genomes=24)
    daemons = Daemon(backend, "work_generator", "--cushion", 4), Daemon(backend, *ASSIMILATOR)
    with daemons[0], daemons[1]:
        for _ in range(15):
            backend.compute_all()
            kill_both()
        finish(backend, search)
    assert_exactly_once(backend, search, 24)


def test_two_copies_of_each_daemon(backend, submit):
    def check_cushion():
        assert len(backend.workunits("not canonical_resultid")) <= 3

    search = submit(genomes=18)
    with ExitStack() as running:
        for _ in range(2):
            running.enter_context(Daemon(backend, "work_generator", "--cushion", 6))
            running.enter_context(Daemon(backend, *ASSIMILATOR))
        finish(backend, search, check_cushion)
    assert_exactly_once(backend, search, 18)


def test_restarts_of_the_database(backend, mariadb, submit):
    search = submit(genomes=12)
    generator = Daemon(backend, "work_generator", "--cushion", 4)
    with generator, Daemon(backend, *ASSIMILATOR) as assimilator:
        for crash in False, True:
            wait_until(lambda: backend.workunits("not canonical_resultid"), "work")
            backend.compute_all()
            mariadb.stop(crash=crash)
            time.sleep(0.3)
            mariadb.start()
        finish(backend, search)
    assert "CRITICAL" in generator.log + assimilator.log
    assert "Traceback" not in generator.log + assimilator.log
    assert_exactly_once(backend, search, 12)
