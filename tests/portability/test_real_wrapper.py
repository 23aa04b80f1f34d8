"""The real client runs the installed bundle under the wrapper in $EXACT_TEST_BOINC_WRAPPER."""

import gzip
import os
import shutil
from pathlib import Path

import psutil
import pytest

from exact_core.jobs import run_job
from tests.portability.bundles import wrapped_bundle
from tests.support.boinc_client import Client, wait_until
from tests.support.boinc_project import KEY, make_project, signed_copy
from tests.support.cli import exact
from tests.support.private_round import assert_a_site_does_its_round
from tests.support.slot import resources_of
from tests.support.stand_in import StandIn

WRAPPER = os.environ.get("EXACT_TEST_BOINC_WRAPPER")

pytestmark = [
    pytest.mark.portability,
    pytest.mark.boinc_client,
    pytest.mark.skipif(not WRAPPER, reason="needs BOINC's wrapper in $EXACT_TEST_BOINC_WRAPPER"),
    pytest.mark.timeout(1800),
]


@pytest.fixture
def server(tmp_path, mariadb, monkeypatch):
    wrapper = Path(shutil.copy(WRAPPER, tmp_path / "wrapper"))
    (tmp_path / "wrapper.sig").write_text(KEY.sign(wrapper.read_bytes()))
    app = signed_copy(wrapped_bundle("linux-x86_64"), tmp_path / "app")
    with StandIn(tmp_path / "project") as server:
        make_project(server.root, mariadb, monkeypatch, server.url)
        exact("project", "install", server.root, "--app", app, "--wrapper", wrapper)
        yield server


def send(server, client, name, job, data):
    server.add_task(name, [job, gzip.compress(data, mtime=0)], resources_of(job, data))
    client.update()


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_a_task_survives_a_suspension_a_quit_and_a_kill(server, task_of, tmp_path):
    task = task_of(20)
    with Client(tmp_path / "client", server.url, "key") as client:
        send(server, client, "first", *task)

        def progress():
            return float(client.tasks().get("first", {}).get("fraction done", 0))

        wait_until(lambda: 0 < progress() < 1, "progress")
        wait_until((client.folder / "slots" / "0" / "checkpoint").exists, "a checkpoint")
        _, app = client.processes()
        client.control("first", "suspend")
        wait_until(lambda: app.status() == psutil.STATUS_STOPPED, "the task to pause")
        client.control("first", "resume")
        wait_until(lambda: app.status() != psutil.STATUS_STOPPED, "the task to go on")

        client.quit()
        assert has_ended(app)
        client.start()
        stderr = client.folder / "slots" / "0" / "stderr.txt"
        wait_until(lambda: "Resuming" in stderr.read_text(), "the task to resume")
        client.kill()
        assert not server.uploads

        client.start()
        wait_until(lambda: "first" in server.reports, "the report", 300)
    assert "<exit_status>0</exit_status>" in server.reports["first"]
    assert server.reports["first"].count("Resuming from checkpoint") == 2
    assert gzip.decompress(server.uploads["first"]) == run_job(*task)


def test_an_abort_ends_even_a_suspended_task(server, task_of, tmp_path):
    with Client(tmp_path / "client", server.url, "key") as client:
        send(server, client, "first", *task_of(600))
        wait_until((client.folder / "slots" / "0" / "checkpoint").exists, "a checkpoint")
        _, app = client.processes()
        client.control("first", "suspend")
        wait_until(lambda: app.status() == psutil.STATUS_STOPPED, "the task to pause")
        client.control("first", "abort")
        wait_until(lambda: has_ended(app), "the task to end")


def test_a_bad_input_fails_the_task_with_the_cause(server, task_of, tmp_path):
    job, data = task_of(0)
    with Client(tmp_path / "client", server.url, "key") as client:
        server.add_task("bad", [job, gzip.compress(data + b"x")], resources_of(job, data))
        client.update()
        wait_until(lambda: "finished" in client.log, "the task to end")
        client.update()
        wait_until(lambda: "bad" in server.reports, "the report")
    assert "<exit_status>195</exit_status>" in server.reports["bad"]
    assert "not the one that the job names" in server.reports["bad"]


def test_a_private_round_reads_the_file_that_join_installed(server, tmp_path):
    assert_a_site_does_its_round(server, tmp_path / "client")
