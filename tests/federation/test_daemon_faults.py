"""However the meta-learning daemon dies, the federation ends in the same bytes."""

import itertools
import random
import signal

import pytest
from sqlalchemy import Engine, event

from exact_boinc.store.tables import workunits
from exact_boinc.studies.federation import records
from exact_core.federated.federation import federate
from exact_core.formats.optimizer import write_optimizer
from tests.support.backend.processes import Daemon
from tests.support.boinc_client import wait_until
from tests.support.federations import answered


class Crash(BaseException):
    """No handler of the daemon's catches this."""


def assert_unharmed(backend, trial, tend):
    *_, last = federate(trial.federation.settings, [trial.data.silos[0], *trial.sites.values()])
    for silo, optimizer in last.optimizers.items():
        assert records.optimizer_file(trial.federation, silo) == write_optimizer(optimizer)
    for _ in range(3):
        tend()
    assert backend.workunits("file_delete_state < 2") == []
    assert backend.staged() == []


@pytest.mark.slow
def test_a_crash_after_each_lasting_change(backend, loop, submit, tend):
    """The first attempt at a pass dies after its first change, the next after its second, ..."""
    trial, changes_left, crashes = submit(min_silos=3, attempts=1), None, 0

    def before_statement(connection, cursor, statement, *_):
        nonlocal changes_left
        if connection.engine is backend.engine or changes_left is None:
            return
        if changes_left <= 0:
            changes_left = None
            raise Crash
        # create_work has just run before the one query that names a single new workunit.
        if statement.startswith(("UPDATE", "INSERT")) or "workunit.name IN (%s)" in statement:
            changes_left -= 1

    event.listen(Engine, "before_cursor_execute", before_statement)
    try:
        while trial.federation.state() != "finished":
            for allowed in itertools.count(1):
                changes_left = allowed
                try:
                    tend()
                    break
                except Crash:
                    crashes += 1
                finally:
                    changes_left = None
                # These deaths are not the result's fault, as the daemon would come to think.
                loop.store.write(lambda c: c.execute(workunits.update().values(attempts=0)))
            trial.work(12, 13)
    finally:
        event.remove(Engine, "before_cursor_execute", before_statement)
    assert crashes > 20
    assert len(backend.workunits()) == 6
    assert_unharmed(backend, trial, tend)


def test_two_daemons_under_kill_9_and_a_database_crash(backend, mariadb, submit, tend):
    trial, draws = submit(min_silos=3, attempts=1), random.Random(0)

    def is_finished():
        trial.work(12, 13)
        return trial.federation.state() == "finished"

    for step in draws.sample(range(10, 60), 8):
        with Daemon(backend, "meta_learner", fatal_step=step) as daemon:
            assert daemon.exit_status() == -signal.SIGKILL
    with Daemon(backend, "meta_learner") as first, Daemon(backend, "meta_learner") as second:
        wait_until(lambda: trial.work(12) or answered(trial.federation), "a result")
        mariadb.stop(crash=True)
        mariadb.start()
        wait_until(is_finished, "the federation to finish")
    assert "Traceback" not in first.log + second.log
    assert_unharmed(backend, trial, tend)
