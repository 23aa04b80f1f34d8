"""Owners, backups and deletion on an unmodified BOINC server, with real clients."""

import json
import re
import shutil
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import make_url

from exact_cli.main import main
from tests.released.inputs import write_stripes
from tests.support.boinc_client import wait_until
from tests.support.cli import exact, refusal
from tests.support.dumps import dump, load

pytestmark = [
    pytest.mark.boinc_server,
    pytest.mark.xdist_group("server"),
    pytest.mark.timeout(1800),
]

SHORT_JOBS = """
population.size = 6
layers.width = 8
training = {epochs = 1, images_per_epoch = 90}
"""


@pytest.fixture(autouse=True)
def _volunteers(boinc_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_stripes(Path("stripes.npz"))
    Path("short.toml").write_text(SHORT_JOBS)
    with ExitStack() as running:
        for number in range(3):
            running.enter_context(boinc_server.new_client(tmp_path / f"host{number}", cpus=2))
        yield


@pytest.fixture
def scientist(boinc_server, tmp_path, monkeypatch):
    """Makes an account with a quota, and gives a function that runs commands as its owner."""

    def new(quota):
        key = boinc_server.new_account()
        boinc_server.sql(
            "insert into user_submit (user_id, quota, logical_start_time, submit_all, manage_all,"
            " max_jobs_in_progress) select id, :quota, 0, 1, 0, 0 from user"
            " where authenticator = :key",
            key=key,
            quota=quota,
        )

        def run(*arguments, how=exact):
            monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / key))
            return how(*arguments)

        monkeypatch.setenv("EXACT_KEY", key)
        run("login", boinc_server.url)
        return run

    return new


def submit(run, genomes):
    name = f"test-{time.time_ns()}"
    run(
        "submit",
        "--yes",
        "stripes.npz",
        "--name",
        name,
        "--genomes",
        genomes,
        "--config",
        "short.toml",
    )
    return name


def status(run, name):
    return json.loads(run("status", name, "--json"))


def test_two_owners_share_the_hosts_by_quota_and_leave_nothing_behind(boinc_server, scientist):
    [(first_id,)] = boinc_server.sql("select coalesce(max(id), 0) from workunit")
    small, large = scientist(1), scientist(3)
    names = {run: submit(run, 1000) for run in (small, large)}
    for command in (
        ["status"],
        ["pause"],
        ["cancel"],
        ["delete", "--yes"],
        ["export", "-o", "a.csv"],
    ):
        assert "you have no study" in small(*command, names[large], how=refusal)

    def sent():
        begun = f"id > {first_id} and id in (select workunitid from result where hostid)"
        return Counter(it.name.split("-")[1] for it in boinc_server.workunits(begun))

    wait_until(lambda: sent().total() >= 60, "sixty jobs", seconds=900)
    [(_, most), (_, fewest)] = sent().most_common()
    print(f"Jobs sent for the quotas 1 and 3: {fewest} and {most}")
    assert status(large, names[large])["genomes_evaluated"] > fewest
    assert most / (most + fewest) == pytest.approx(0.75, abs=0.12)

    for run, name in names.items():
        run("delete", name, "--yes")
    patterns = [f"*load/*/exact-{tag}-*" for tag in sent()]
    root = boinc_server.project.root
    wait_until(lambda: not boinc_server.workunits(f"id > {first_id}"), "the purge", seconds=600)
    wait_until(lambda: not [it for glob in patterns for it in root.glob(glob)], "its files to go")


def test_a_search_outlives_a_restore_of_each_database(boinc_server, scientist):
    def credit():
        return boinc_server.sql("select sum(total_credit) from user")[0][0]

    def reach(count):
        def has_come():
            time.sleep(1)
            return status(run, name)["genomes_evaluated"] >= count

        wait_until(has_come, f"{count} genomes", seconds=600)

    run = scientist(1)
    name = submit(run, 24)
    for url, start in (boinc_server.db, 3), (boinc_server.engine.url, 12):
        reach(start)
        backup = dump(url)
        reach(status(run, name)["genomes_evaluated"] + 5)
        time.sleep(5)  # The store learns of credit at the assimilator's next sweep.
        boinc_server.stop()
        earned = credit()
        load(url, backup)
        restored = credit()
        boinc_server.start()
        wait_until(lambda earned=earned: credit() >= earned - 1e-6, "the credit", seconds=120)
        print(f"Credit: {earned:.2f} earned, {restored:.2f} restored, {credit():.2f} then")
        time.sleep(5)
    reach(24)
    assert status(run, name)["state"] == "finished"
    assert "verified" in run("verify", name)


def test_a_search_outlives_the_loss_of_both_databases_and_all_downloads(
    boinc_server, scientist, tmp_path
):
    def reach(count):
        wait_until(
            lambda: time.sleep(1) or status(run, name)["genomes_evaluated"] >= count,
            f"{count} genomes",
            seconds=600,
        )

    def serves():
        return CliRunner().invoke(main, ["status", name]).exit_code == 0

    run, root = scientist(1), boinc_server.project.root
    with boinc_server.new_client(tmp_path / "large", cpus=8) as large:
        name = submit(run, 36)
        reach(6)
        exact("project", "backup", root, "-o", "project.backup")
        reach(status(run, name)["genomes_evaluated"] + 6)
        for database in make_url(boinc_server.db).database, boinc_server.engine.url.database:
            boinc_server.sql(f"drop database {database}")
        boinc_server.engine.dispose()
        shutil.rmtree(root / "download")
        print(exact("project", "restore", root, "project.backup"))
        [(first,)] = boinc_server.sql("select coalesce(max(id), 0) from result")
        wait_until(lambda: time.sleep(1) or serves(), "the service")
        reach(36)
    assert set(re.findall(r"got (\d+) new tasks", large.log)) <= {"0", "1"}
    assert not boinc_server.tasks(f"id > {first} and outcome = 3 and exit_status <> 202")
    assert "verified" in run("verify", name)
    exact("project", "check", root)
