"""Federations on an unmodified BOINC server, with private silos on real clients."""

import json
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from daemons.boinc.suite import INIT_HOOK, hook_scripts
from exact_boinc.store.database import Store
from exact_boinc.studies.federation.federation import Federation
from tests.support.boinc_client import wait_until
from tests.support.cli import exact
from tests.support.federations import (
    QUICK_TOML,
    assert_only_weights_curve_and_counts,
    write_patients,
)

pytestmark = [pytest.mark.boinc_server, pytest.mark.xdist_group("server")]

DATA = "patients.csv", "--label", "outcome", "--config", "quick.toml", "--names", "a,b,c"


class Trial:
    """A submitted federation whose silos 2 and 3 are private."""

    def __init__(self, server, store, options):
        self.server, self.name = server, f"test-{time.time_ns()}"
        private = "--private", 2, "--private", 3
        server.exact("federate", "submit", "--yes", *DATA, "--name", self.name, *private, *options)
        server.exact("export", self.name, "-o", "agreed.common")
        self.federation = Federation.open(store, self.name)
        self._own = f"name like 'exact-f{self.federation.id}-%'"

    def enrol(self, silo, client, common="agreed.common"):
        host = self.server.host_of(client).id
        state = client.folder / "client_state.xml"
        wait_until(lambda: f"<hostid>{host}<" in state.read_text(), "the client to save its number")
        options = "--label", "outcome", "--waive-privacy", "--boinc-dir", client.folder
        assert f"enrol host {host}." in exact("federate", "join", common, f"{silo}.csv", *options)
        client.command("--read_cc_config")
        self.server.exact("federate", "enrol", self.name, silo, host)
        return host

    def silo(self, number):
        return json.loads(self.server.exact("status", self.name, "--json"))["silos"][number - 1]

    def workunits(self, where="true"):
        return self.server.workunits(f"{self._own} and {where}")

    def tasks(self, where="true"):
        return self.server.tasks(f"{self._own} and {where}")

    def wait_until_finished(self, meanwhile):
        def is_finished():
            meanwhile()
            return self.federation.state() == "finished"

        wait_until(is_finished, "the federation to end", seconds=400)

    def assert_ends_like_a_local_run(self, *options):
        sites = "--site", "2=2.csv", "--site", "3=3.csv"
        exact("federate", "run", *DATA, "--name", "local", *sites, *options)
        for suffix, *silo in [["csv"], ["optimizer"], *(["optimizer", "--silo", n] for n in "123")]:
            self.server.exact("export", self.name, "-o", f"remote.{suffix}", *silo)
            exact("export", "local", "-o", f"local.{suffix}", *silo)
            assert Path(f"remote.{suffix}").read_bytes() == Path(f"local.{suffix}").read_bytes()


@pytest.fixture
def submit(boinc_server, tmp_path, monkeypatch):
    def submit_federation(*options):
        trial = Trial(boinc_server, store, options)
        cleanup.callback(boinc_server.exact, "cancel", trial.name)
        return trial

    monkeypatch.chdir(tmp_path)
    Path("quick.toml").write_text(QUICK_TOML)
    write_patients(Path("patients.csv"))
    for silo in 2, 3:
        write_patients(Path(f"{silo}.csv"), 40 * silo, seed=silo)
    with Store.open(boinc_server.db) as store, ExitStack() as cleanup:
        yield submit_federation


@pytest.fixture
def sites(boinc_server, tmp_path):
    """The clients of silos 2 and 3. They are also the volunteers who compute silo 1."""
    with (
        boinc_server.new_client(tmp_path / "north ward") as north,
        boinc_server.new_client(tmp_path / "south") as south,
    ):
        yield {2: north, 3: south}


def nudge(client):
    """After a failed task, a client stays away for minutes."""
    time.sleep(5)
    client.update()


def test_two_private_sites_reach_the_local_bytes_and_upload_no_data(boinc_server, submit, sites):
    started, trial, uploads = time.monotonic(), submit("--rounds", 3), {}
    hosts = {silo: trial.enrol(silo, client) for silo, client in sites.items()}

    def copy_uploads():
        time.sleep(0.2)
        assert [task.stderr_out for task in trial.tasks("outcome > 1")] == []
        for task in trial.tasks("outcome = 1"):
            with suppress(FileNotFoundError):
                uploads[task.id] = boinc_server.output(task).read_bytes()

    trial.wait_until_finished(copy_uploads)
    trial.assert_ends_like_a_local_run("--rounds", 3)

    assert len(trial.workunits()) == 3 * 3
    assert len(trial.tasks()) == len(uploads) == 3 * (2 + 1 + 1)
    for task in trial.tasks():
        assert_only_weights_curve_and_counts(uploads[task.id], horizon=20)
        assert task.xml_doc_out.count(b"<file_info>") == 1
        assert task.granted_credit > 0
    for silo, host in hosts.items():
        cells = set(Path(f"{silo}.csv").read_text().replace(",", " ").split())
        private = trial.tasks(f"name like '%-s{silo}-%'")
        assert [task.hostid for task in private] == [host] * 3
        for task in private:
            assert len(boinc_server.inputs(boinc_server.workunit(task.workunitid))) == 1
            assert not cells & set(task.stderr_out.decode().split())
            assert b"exact_private" not in task.stderr_out

    its_files = f"*load/*/exact-f{trial.federation.id}-*"
    wait_until(lambda: not any(boinc_server.project.root.glob(its_files)), "no files")
    print(boinc_server.exact("status", trial.name), private[0].stderr_out.decode(), sep="\n")
    print(f"{sorted(map(len, uploads.values()))} bytes, {time.monotonic() - started:.0f} s")


def test_a_mismatch_a_broken_validator_and_kills_only_delay_it(boinc_server, submit, sites):
    exact("federate", "submit", "--yes", *DATA, "--name", "another", "--seed", 1)
    exact("export", "another", "-o", "another.common")
    trial = submit("--min-silos", 3, "--attempts", 1)
    hook = boinc_server.project.bin / INIT_HOOK
    hook.write_text("#!/bin/sh\nexit 3\n")
    try:
        healthy = trial.enrol(2, sites[2])
        trial.enrol(3, sites[3], common="another.common")
        wait_until(
            lambda: nudge(sites[3]) or trial.silo(3)["state"] == "given up", "the site's refusal"
        )
        print(problem := trial.silo(3)["problem"])
        assert "is not the one that this federation agreed on" in problem
        its_deferred = f"name like '%-s2-%' and hostid = {healthy} and validate_state in (3, 4)"
        [deferred] = wait_until(lambda: trial.tasks(its_deferred), "a deferred result")
    finally:
        hook.write_text(hook_scripts(sys.executable)[INIT_HOOK])
    trial.enrol(3, sites[3])

    def kill_and_restart():
        nudge(sites[3])
        boinc_server.kill("exact_meta_learner")
        boinc_server.start()

    trial.wait_until_finished(kill_and_restart)
    trial.assert_ends_like_a_local_run()
    assert trial.tasks(f"id = {deferred.id}")[0].granted_credit > 0


def test_a_round_goes_on_without_a_site_that_misses_the_deadline(boinc_server, submit, sites):
    trial = submit("--rounds", 1, "--deadline-hours", 20 / 3600)
    trial.enrol(2, sites[2])
    boinc_server.host_of(sites[3])
    sites[3].command("--project", boinc_server.url, "nomorework")
    with boinc_server.new_client(sites[2].folder.with_name("volunteer")):
        trial.enrol(3, sites[3])
        trial.wait_until_finished(lambda: time.sleep(1))
    assert [trial.silo(n)["left_out"] for n in (1, 2, 3)] == [None, None, "missed the deadline"]
    wait_until(lambda: trial.workunits("name like '%-s3-%' and error_mask = 16"), "a cancellation")


def test_noisy_sites_reach_the_bytes_of_a_local_run_and_keep_their_limits(
    boinc_server, submit, sites
):
    exact("federate", "schema", "patients.csv", "--label", "outcome", "-o", "schema.toml")
    Path("quick.toml").write_text("hidden = [0, 0, 0]\nrounds = 3\n")
    options = "--share", "model", "--schema", "schema.toml", "--epsilon", 3
    trial = submit(*options)
    for silo, client in sites.items():
        trial.enrol(silo, client)
    trial.wait_until_finished(lambda: time.sleep(1))
    files = {silo: next(it.folder.glob("exact_private/*.silo")) for silo, it in sites.items()}
    given = [word for silo, file in files.items() for word in ("--site", f"{silo}={file}")]
    exact("federate", "run", *DATA, "--name", "local", *given, *options)
    boinc_server.exact("export", trial.name, "-o", "remote.model")
    exact("export", "local", "-o", "local.model")
    assert Path("remote.model").read_bytes() == Path("local.model").read_bytes()

    boinc_server.exact("report", trial.name, "-o", "page.html")
    page = " ".join(Path("page.html").read_text("utf-8").split())
    assert "Each patient at b, c, by noise: epsilon 3" in page
    assert "The rows of a are public." in page
    assert page.count("Its scores stay at the site") == 2

    greedy = submit(*options, "--seed", 1)
    for silo, client in sites.items():
        greedy.enrol(silo, client)
    problem = wait_until(lambda: nudge(sites[2]) or greedy.silo(2)["problem"], "a refusal")
    assert "status 8: this job would pass the site's privacy limit" in problem
