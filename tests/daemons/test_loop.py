"""The habits that operators know from BOINC's own daemons."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support.backend.processes import Daemon
from tests.support.boinc_client import wait_until


@pytest.mark.parametrize("name", ["work_generator", "assimilator"])
def test_a_signal_or_the_stop_file_ends_a_long_sleep(backend, name):
    stops = [
        (lambda pid: os.kill(pid, signal.SIGHUP), "got a signal"),
        (lambda pid: os.kill(pid, signal.SIGTERM), "got a signal"),
        (lambda pid: backend.project.stop_file.touch(), "found stop_daemons"),
    ]
    for stop, reason in stops:
        with Daemon(backend, name, "--sleep_interval", 3600, "-d", 3) as daemon:
            wait_until(lambda daemon=daemon: "[debug]" in daemon.log, "a pass")
            stop(daemon.process.pid)
            assert daemon.exit_status() == 0
            assert reason in daemon.log


def test_one_pass_logs_each_workunit_as_the_level_asks(backend, submit):
    logs = []
    for level in 2, 1:
        submit(genomes=1)
        with Daemon(backend, "work_generator", "--one_pass", "-d", level) as daemon:
            assert daemon.exit_status() == 0
        logs.append(daemon.log)
    first, _ = backend.workunits()
    line = rf"^[\d-]+ [\d:.]+ \[normal\] \[WU#{first.id} {first.name}\] Created$"
    assert re.search(line, logs[0], re.MULTILINE)
    assert logs[1] == ""


def test_a_lost_database_is_a_failure_with_its_cause(backend):
    backend.environment["MYSQL_UNIX_PORT"] = str(backend.project.root / "no socket")
    with Daemon(backend, "assimilator", "--one_pass") as daemon:
        assert daemon.exit_status() == 1
    assert "[CRITICAL] The pass failed" in daemon.log
    assert "Can't connect" in daemon.log
    assert "Traceback" not in daemon.log


def test_a_wrong_folder_or_shard_is_refused(backend, tmp_path):
    command = [sys.executable, "-m", "daemons.work_generator", "--project", tmp_path]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 1
    assert finished.stderr.endswith("is not a BOINC project: it has no config.xml\n")
    with Daemon(backend, "assimilator", "--mod", 2, 2) as daemon:
        assert daemon.exit_status() == 2
    assert "I must be less than N" in daemon.log
