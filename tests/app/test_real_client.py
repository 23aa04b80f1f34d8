"""Debian's BOINC client runs the installed app, on loopback against a stand-in for the server."""

import gzip
import hashlib

import pytest

from exact_core.jobs import run_job
from tests.support.boinc_client import Client, is_idle, wait_until
from tests.support.boinc_project import make_project, signed_copy
from tests.support.cli import exact
from tests.support.private_round import assert_a_site_does_its_round
from tests.support.slot import resources_of
from tests.support.stand_in import StandIn

pytestmark = pytest.mark.boinc_client


@pytest.fixture
def server(tmp_path, mariadb, monkeypatch, app_bundle):
    with StandIn(tmp_path / "project") as server:
        make_project(server.root, mariadb, monkeypatch, server.url)
        exact("project", "install", server.root, "--app", signed_copy(app_bundle, tmp_path / "app"))
        yield server


def send(server, client, name, task, **hardware):
    inputs = [gzip.compress(it, mtime=0) for it in (task.job, task.data)]
    server.add_task(name, inputs, resources_of(*task), **hardware)
    client.update()


def fraction_done(client, name):
    return float(client.tasks().get(name, {}).get("fraction done", 0))


def test_a_task_survives_a_suspension_and_a_kill_and_uploads_the_local_bytes(
    server, task_of, tmp_path
):
    task = task_of(7)
    with Client(tmp_path / "client", server.url, "key") as client:
        send(server, client, "first", task)
        checkpoint = client.folder / "slots" / "0" / "checkpoint"
        wait_until(lambda: checkpoint.exists() and fraction_done(client, "first"), "a checkpoint")

        (app,) = client.processes()
        client.control("first", "suspend")
        wait_until(lambda: is_idle(app), "the task to pause")
        client.control("first", "resume")
        wait_until(lambda: not is_idle(app), "the task to go on")

        client.kill()
        assert not server.uploads
        client.start()
        wait_until(lambda: "first" in server.reports, "the report")
        assert "<exit_status>0</exit_status>" in server.reports["first"]
        assert "Resuming from checkpoint" in server.reports["first"]
        assert gzip.decompress(server.uploads["first"]) == run_job(*task)

        # The next task finds the data file and the app on the host, and its owner aborts it.
        wait_until(lambda: not client.tasks(), "the client to forget the task")
        send(server, client, "second", task_of(600))
        wait_until(checkpoint.exists, "the second task to run")
        client.control("second", "abort")
        wait_until(lambda: not client.processes(), "the task to end")

    data_name = hashlib.md5(gzip.compress(task.data, mtime=0)).hexdigest()
    assert server.downloads.count(data_name) == 1
    assert len(server.downloads) == 5  # The launcher, the runtime, the data and two jobs.


def test_a_threaded_task_uses_the_clients_cpus_and_pauses_with_all_its_threads(
    server, layer_task_of, tmp_path
):
    task = layer_task_of(8)
    with Client(tmp_path / "client", server.url, "key", cpus=3) as client:
        send(server, client, "wide", task, cpus=3)
        wait_until(lambda: fraction_done(client, "wide"), "progress")
        (app,) = client.processes()
        assert app.num_threads() == 4  # One is BOINC's timer.

        client.control("wide", "suspend")
        wait_until(lambda: is_idle(app), "the task to pause")
        client.control("wide", "resume")
        wait_until(lambda: "wide" in server.reports, "the report")
    assert gzip.decompress(server.uploads["wide"]) == run_job(*task)


def test_a_task_on_a_coprocessor_uploads_the_bytes_of_a_cpu(
    server, layer_task_of, device, tmp_path
):
    task = layer_task_of(0.1)
    with Client(tmp_path / "client", server.url, "key", coprocessor="device") as client:
        send(server, client, "gpu", task, coprocessor="device")
        wait_until(lambda: "gpu" in server.reports, "the report")
    assert f"{device.name} passes the self-test" in server.reports["gpu"]
    assert "Now computing on the CPU" not in server.reports["gpu"]
    assert gzip.decompress(server.uploads["gpu"]) == run_job(*task)


def test_a_quit_before_the_first_checkpoint_keeps_the_cpu_time(server, task_of, tmp_path):
    with Client(tmp_path / "client", server.url, "key", disk_interval=600) as client:
        send(server, client, "long", task_of(600))
        wait_until(lambda: fraction_done(client, "long"), "progress")
        (app,) = client.processes()
        wait_until(lambda: app.cpu_times().user > 4, "four seconds of work")
        client.quit()
        client.start()
        wait_until(lambda: client.processes() and fraction_done(client, "long"), "the restart")
        assert float(client.tasks()["long"]["current CPU time"]) > 4


def test_a_private_round_reads_the_file_that_app_config_names(server, tmp_path):
    assert_a_site_does_its_round(server, tmp_path / "client")
