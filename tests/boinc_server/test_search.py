"""Searches on an unmodified BOINC server, with real clients and the frozen app."""

import json
import random
import re
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

from daemons.boinc.suite import INIT_HOOK, hook_scripts
from exact_boinc.store.database import Store
from exact_boinc.studies.dispatches import unsettled
from exact_boinc.studies.search.decisions import get_state
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.volunteers import volunteer_work
from tests.support.boinc_client import wait_until
from tests.support.boinc_server import use_own_app
from tests.support.cli import exact

pytestmark = [
    pytest.mark.boinc_server,
    pytest.mark.xdist_group("server"),
    pytest.mark.timeout(1800),
]

SHORT_JOBS = """
replicas = {replicas}
population.size = 6
training = {{epochs = 1, images_per_epoch = {images}}}
"""


class Submitted:
    def __init__(self, server, store, name):
        self.server = server
        self.search = Search.open(store, name)
        self.name = name
        self._own = f"name like 'exact-s{self.search.id}-%'"

    def status(self):
        return json.loads(self.server.exact("status", self.name, "--json"))

    def workunits(self, where="true"):
        return self.server.workunits(f"{self._own} and {where}")

    def tasks(self, where="true"):
        return self.server.tasks(f"{self._own} and {where}")

    def wait_until_settled(self, meanwhile=lambda: time.sleep(1)):
        def is_settled():
            meanwhile()
            ended = self.search.state() in ("finished", "cancelled")
            return ended and not self.search.store.read(partial(unsettled, study=self.search))

        wait_until(is_settled, "the search to end", seconds=1500)


@pytest.fixture
def submit(boinc_server, tmp_path):
    def submit_search(genomes, replicas=2, images=3000):
        name = f"test-{time.time_ns()}"
        (tmp_path / "short.toml").write_text(SHORT_JOBS.format(replicas=replicas, images=images))
        options = "--name", name, "--genomes", genomes, "--config", tmp_path / "short.toml"
        boinc_server.exact("submit", "--yes", "mnist-sample", *options)
        cleanup.callback(boinc_server.exact, "cancel", name)
        return Submitted(boinc_server, store, name)

    with Store.open(boinc_server.db) as store, ExitStack() as cleanup:
        yield submit_search


@pytest.fixture
def attach(boinc_server, tmp_path):
    def start_client(name, own_app=None, cpus=1):
        client = boinc_server.new_client(tmp_path / name, cpus=cpus)
        if own_app:
            use_own_app(client, "exact_cnn", own_app)
        return running.enter_context(client)

    with ExitStack() as running:
        yield start_client


def test_three_clients_finish_a_search_and_a_forger_earns_nothing(boinc_server, submit, attach):
    started = time.monotonic()
    submitted = submit(genomes=30)
    forger = attach("forger", own_app="tests.boinc_server.forger")
    wait_until(lambda: submitted.tasks("outcome = 1"), "a falsified result")
    forger.command("--project", forger.master_url, "nomorework")
    honest = [attach(f"honest-{number}") for number in range(3)]
    submitted.wait_until_settled()

    status, work = submitted.status(), volunteer_work(submitted.search)
    assert (status["state"], status["genomes_evaluated"]) == ("finished", 30)
    assert status["best"]["test_accuracy"] > 0.85
    assert status["best"]["digest"] in boinc_server.exact("verify", submitted.name)

    hosts = [boinc_server.host_of(client) for client in honest]
    assert len({host.userid for host in hosts}) == 3
    credit_of = {workunit.id: workunit.canonical_credit for workunit in submitted.workunits()}
    earned = Counter()
    for task in submitted.tasks("validate_state = 1"):
        assert task.granted_credit == credit_of[task.workunitid] > 0
        earned[task.hostid] += task.granted_credit
    assert {host.id: pytest.approx(host.total_credit) for host in hosts} == earned

    cheat = boinc_server.host_of(forger)
    forged = submitted.tasks(f"hostid = {cheat.id}")
    assert {(task.validate_state, task.granted_credit) for task in forged} == {(2, 0)}
    assert cheat.total_credit == 0
    assert (work.valid, work.invalid, work.failed, work.problems) == (60, len(forged), 0, [])

    own_files = f"*load/*/exact-s{submitted.search.id}-*"
    wait_until(lambda: not list(boinc_server.project.root.glob(own_files)), "its files to go")
    assert "Nothing stops work" in exact("project", "check", boinc_server.project.root)
    print(boinc_server.exact("status", submitted.name), *work.hosts, sep="\n")
    print(f"{time.monotonic() - started:.0f} s")


def test_trusted_hosts_take_little_more_than_one_task_a_genome(boinc_server, submit, attach):
    hosts = [boinc_server.host_of(attach(f"host-{number}")).id for number in range(4)]
    theirs = f"host_id in {tuple(hosts)} and consecutive_valid >= 10"
    while len(boinc_server.sql(f"select * from host_app_version where {theirs}")) < len(hosts):
        submit(genomes=12, replicas=1, images=500).wait_until_settled()

    submitted, held = submit(genomes=150, replicas=1, images=500), Counter()

    def count_held_tasks():
        now = Counter(task.hostid for task in submitted.tasks("server_state = 4"))
        held.update(now - held)
        time.sleep(1)

    submitted.wait_until_settled(count_held_tasks)
    status, tasks = submitted.status(), submitted.tasks("hostid")
    assert (status["genomes_evaluated"], status["best_confirmed"]) == (150, True)
    assert status["best"]["digest"] in boinc_server.exact("verify", submitted.name)
    assert all(task.granted_credit > 0 for task in tasks)
    assert max(held.values()) == 1
    # BOINC draws its checks at random, one in ten at first.
    assert len(tasks) / 150 < 1.3
    replicated = len(submitted.workunits("min_quorum > 1"))
    print(f"{len(tasks)} tasks, {replicated} replicated, {status['genomes_given_up']} given up")


def test_a_search_ends_without_a_host_that_has_gone(boinc_server, submit, attach):
    submitted = submit(genomes=24)
    attach("first"), attach("second")
    leaving = attach("leaving")
    wait_until(lambda: submitted.search.progress().evaluated >= 12, "half of the search", 900)
    its_own = f"server_state = 4 and hostid = {boinc_server.host_of(leaving).id}"
    [lost] = wait_until(lambda: submitted.tasks(its_own), "a task for it")
    leaving.kill()
    wait_until(lambda: submitted.search.state() == "finished", "the search to end", 900)
    waits = submitted.status()["tasks"]["waiting_for"]
    assert (lost.hostid, True) in [(wait["host"], wait["late"]) for wait in waits]


def test_a_threaded_host_and_a_plain_one_validate_each_other(boinc_server, submit, attach):
    submitted = submit(genomes=3)
    attach("plain"), attach("threaded", cpus=4)
    submitted.wait_until_settled()
    valid = submitted.tasks("validate_state = 1")
    assert len(valid) == 6
    assert {re.search(rb"threads: (\d+)", task.stderr_out)[1] for task in valid} == {b"1", b"4"}


def test_a_fault_of_the_validator_costs_no_credit(boinc_server, submit, attach):
    hook = boinc_server.project.bin / INIT_HOOK
    hook.write_text("#!/bin/sh\nexit 3\n")
    try:
        submitted = submit(genomes=2)
        attach("first"), attach("second")
        wait_until(lambda: len(submitted.tasks("validate_state = 4")) == 4, "deferred results")
    finally:
        hook.write_text(hook_scripts(sys.executable)[INIT_HOOK])
    submitted.wait_until_settled()
    assert submitted.status()["genomes_evaluated"] == 2
    assert [task.granted_credit > 0 for task in submitted.tasks("hostid")] == [True] * 4


def test_kills_of_every_daemon_lose_nothing(boinc_server, submit, attach):
    draw = random.Random(1)

    def kill_and_restart():
        for daemon in "exact_work_generator", "exact_cnn_validator", "exact_assimilator":
            time.sleep(draw.uniform(0, 3))
            boinc_server.kill(daemon)
        boinc_server.start()

    submitted = submit(genomes=10)
    attach("first"), attach("second")
    submitted.wait_until_settled(kill_and_restart)
    assert submitted.status()["genomes_evaluated"] == len(submitted.workunits()) == 10
    assert [task.granted_credit > 0 for task in submitted.tasks("hostid")] == [True] * 20


def test_pause_resume_and_cancel(boinc_server, submit, attach):
    submitted = submit(genomes=6)
    wait_until(lambda: len(submitted.tasks("server_state = 2")) == 12, "unsent tasks")
    boinc_server.exact("pause", submitted.name)
    wait_until(lambda: not submitted.tasks("server_state = 2"), "tasks to be held")
    client = attach("only")
    wait_until(lambda: "got 0 new tasks" in client.log, "an empty answer")
    assert not submitted.tasks("hostid")

    client.command("--set_run_mode", "never")
    boinc_server.exact("resume", submitted.name)
    wait_until(lambda: len(submitted.tasks("server_state = 2")) == 12, "tasks to be released")
    boinc_server.exact("cancel", submitted.name)
    submitted.wait_until_settled()
    assert [workunit.error_mask for workunit in submitted.workunits()] == [16] * 6
    assert volunteer_work(submitted.search).unsent == 0


def test_a_bred_design_wins_the_race_and_verifies(boinc_server, attach, tmp_path):
    """The class is a wave's frequency, under noise that the usual network learns by heart."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=500)
    phases = np.arange(96) * (0.25 + 0.05 * labels[:, None]) + rng.uniform(0, 7, (500, 1))
    np.savez(tmp_path / "waves.npz", x=np.sin(phases) + rng.normal(0, 1.3, (500, 96)), y=labels)
    name = f"test-{time.time_ns()}"
    boinc_server.exact("submit", "--yes", tmp_path / "waves.npz", "--name", name, "--genomes", 100)
    for number in range(3):
        attach(f"host-{number}", cpus=3)
    with Store.open(boinc_server.db) as store:
        (submitted := Submitted(boinc_server, store, name)).wait_until_settled()
        status, race = (
            submitted.status(),
            store.read(lambda it: get_state(it, submitted.search)).race,
        )
    print(status["tried"], race.challenger)
    assert race.challenger
    assert status["best"]["digest"] in boinc_server.exact("verify", name)
