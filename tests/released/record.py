"""Writes this checkout's archive: python -m tests.released.record tests/released/NAME.tar.xz"""

import gzip
import json
import os
import shutil
import signal
import sqlite3
import sys
import tarfile
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from exact_core import jobs
from tests.released import studies
from tests.released.inputs import write_client_folder, write_stripes
from tests.released.project import DAEMONS, PRIVATE_HOST, InstalledProject
from tests.support.cli import exact, refusal, start_exact
from tests.support.federations import QUICK_TOML, write_patients
from tests.support.mariadb import MariaDB

FAST_TOML = "[mutation]\nlayers = 3\nlayer_width = 3\n[training]\nimages_per_epoch = 200\n"
PAPER_TOML = (
    "[population]\nsize = 4\n[simplex]\nstart_after = 4\nsample = 2\n[training]\nepochs = 2\n"
)
FAST = "stripes.npz", "--config", "fast.toml"
PAPER = "stripes.npz", "--preset", "paper", "--config", "paper.toml"
PATIENTS = "patients.csv", "--label", "outcome", "--config", "quick.toml"

# What install needs beyond the stand-in's own tables and settings.
INSTALL_SQL = """\
alter table app add (create_time int, user_friendly_name text, deprecated int default 0,
    weight double default 1, beta int default 0, fraction_done_exact int default 0);
create table platform (id int primary key auto_increment, create_time int, name text,
    user_friendly_name text, deprecated int default 0);
create table app_version (id int primary key auto_increment, create_time int, appid int,
    version_num int, platformid int, xml_doc blob, deprecated int default 0, plan_class text)"""
INSTALL_XML = "<key_dir>keys</key_dir><download_url>http://localhost/download</download_url>"


def write_local_studies(db):
    options = "--workers", 1, "--db", db
    exact("federate", "run", *PATIENTS, "--name", "federation", *options)
    studies.comparison(db)
    exact("export", "federation", "-o", "learned.optimizer", "--db", db)
    exact("run", *FAST, "--name", "finished", "--genomes", 6, "--seed", 1, *options)
    exact("run", *PAPER, "--name", "paper", "--genomes", 10, "--seed", 2, *options)
    learned = "--optimizer", "learned.optimizer"
    exact("run", *PAPER, *learned, "--name", "learned", "--genomes", 3, *options)
    exact("export", "finished", "-o", "best.model", "--db", db)

    runner = start_exact("run", *FAST, "--name", "interrupted", "--genomes", 12, *options)
    while not any(
        each["name"] == "interrupted" and each["genomes_evaluated"] > 2
        for each in json.loads(exact("status", "--json", "--db", db))
    ):
        assert runner.poll() is None
    # Its worker is held still, so that Ctrl-C finds a job in flight.
    [worker] = psutil.Process(runner.pid).children()
    worker.suspend()
    time.sleep(1)
    runner.send_signal(signal.SIGINT)
    runner.communicate()
    assert studies.status("interrupted", "--db", db)["genomes_in_flight"]


def write_boinc_studies(project):
    """Leaves each app with workunits unsent, in progress and awaiting assimilation."""
    for statement in INSTALL_SQL.split(";"):
        project.sql(statement)
    config = project.root / "config.xml"
    config.write_text(config.read_text().replace("</config>", f"{INSTALL_XML}</config>"))
    for own in *project.root.glob("templates/*"), *project.root.glob("bin/exact_*"):
        own.unlink()
    project.install(b"released runtime")

    db = "--db", project.db
    private = "--private", f"3={PRIVATE_HOST}", "--hidden", "3,4,3x2,3", "--rounds", 3
    exact("federate", "submit", *PATIENTS, *private, "--name", "queued-federation", *db)
    exact("export", "queued-federation", "-o", "agreed.common", *db)
    client = write_client_folder(Path("client"), PRIVATE_HOST)
    site = write_patients(Path("site.csv"), 50, seed=5)
    exact("federate", "join", "agreed.common", site, "--label", "outcome", "--boinc-dir", client)
    [silo] = client.glob("exact_private/*")
    shutil.copyfile(silo, "site.silo")
    shutil.rmtree(client)
    exact("submit", *FAST, "--name", "queued-search", "--genomes", 10, "--epochs", 2, *db)

    project.one_pass(*DAEMONS)
    project.work(Path("site.silo").read_bytes())
    project.one_pass(*DAEMONS)
    project.transition()
    [task] = project.fetch_targeted(PRIVATE_HOST)
    write_job("private-round", project, project.workunit(task.workunitid))
    for name, prefix in ("training", "exact-s"), ("round", "exact-f"):
        done, begun, *_ = project.workunits(
            f"name like '{prefix}%' and not assimilate_state and min_quorum = 2"
        )
        project.compute(done)
        first, second = project.unsent(begun)
        project.report(first, 3, project.answer(begun))
        project.send(second, 4)
        write_job(name, project, begun)
    project.run()


def write_job(name, project, workunit):
    job, *data = (path.read_bytes() for path in project.inputs(workunit))
    data = gzip.decompress(*data) if data else Path("site.silo").read_bytes()
    run = jobs.start(job, data)
    while run.progress < 0.3:
        run.advance()
    assert not run.done
    parts = {"job": job, "data": data, "checkpoint": run.checkpoint()}
    for suffix, content in (parts | {"result": jobs.run_job(job, data)}).items():
        Path(f"{name}.{suffix}").write_bytes(content)


def write_train_checkpoint():
    """`exact train` saves by the clock, so the clock races, and then stands in for Ctrl-C."""
    readings = iter(range(0, 10**9, 60))

    def clock():
        if Path("trained.model.checkpoint").exists():
            raise KeyboardInterrupt
        return next(readings)

    exact(*studies.TRAIN)
    with mock.patch.object(time, "monotonic", clock):
        refusal(*studies.TRAIN)


def expectations(project, released):
    """What this release sees in the saved stores, and makes of them."""
    found = {}
    for store, db in ("sqlite", shutil.copy(released / "store.db", ".")), ("mariadb", project.db):
        found[store] = {
            "opened": {name: studies.observe(name, db) for name in studies.LOCAL_STUDIES},
            "comparison": studies.comparison(db),
            "resumed": {name: studies.resumed(name, db) for name in studies.LOCAL_STUDIES},
        }

    def on_boinc():
        return studies.timeless({n: studies.observe(n, project.db) for n in studies.BOINC_STUDIES})

    found["boinc"] = {"opened": on_boinc()}
    project.finish((released / "site.silo").read_bytes())
    found["boinc"]["resumed"] = on_boinc()
    lines = exact("predict", released / "best.model", released / "unseen.npy", "--json")
    found["predictions"] = [json.loads(line)["probabilities"] for line in lines.splitlines()]
    return found


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def record(archive, folder, mariadb):
    os.environ["MYSQL_UNIX_PORT"] = str(mariadb.socket)
    project = InstalledProject(folder / "project", mariadb)
    (released := folder / "released").mkdir()
    with chdir(released):
        write_stripes(Path("stripes.npz"), brightness=90)
        np.save("unseen.npy", np.load(write_stripes(folder / "unseen.npz", 6, seed=1))["images"])
        write_patients(Path("patients.csv"))
        for name, text in ("fast", FAST_TOML), ("paper", PAPER_TOML), ("quick", QUICK_TOML):
            Path(f"{name}.toml").write_text(text)
        write_local_studies("store.db")
        write_boinc_studies(project)
        write_local_studies(project.db)
        write_train_checkpoint()
        # Free pages may still name the machine that ran the studies.
        with closing(sqlite3.connect("store.db")) as connection:
            connection.execute("vacuum")
    project.save(released)
    with chdir(folder):
        (released / "expected.json").write_text(json.dumps(expectations(project, released)))
    with tarfile.open(archive, "w:xz", preset=9) as tar:
        tar.add(released, ".", filter=anonymous)


if __name__ == "__main__":
    server = MariaDB()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            record(Path(sys.argv[1]).resolve(), Path(scratch), server)
    finally:
        server.remove()
