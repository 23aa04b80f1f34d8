"""Writes this checkout's archive: python -m tests.released.record tests/released/NAME.tar.xz"""

import json
import os
import shutil
import signal
import sqlite3
import sys
import tarfile
import tempfile
import time
import tomllib
from contextlib import chdir, closing
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from daemons.boinc.uploads import read_compressed
from exact_boinc.store.database import Store
from exact_boinc.studies import lifecycle
from exact_boinc.studies.search import results
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.request import SearchRequest
from exact_core import jobs
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.federated.privacy.ledger import Ledger
from exact_core.search.budget import Budget
from tests.released import studies
from tests.released.inputs import write_client_folder, write_stripes, write_waves
from tests.released.project import DAEMONS, PRIVATE_HOST, InstalledProject
from tests.released.studies import FAST, PAPER
from tests.support.cli import exact, refusal, start_exact
from tests.support.federations import QUICK_TOML, write_patients
from tests.support.mariadb import MariaDB

FAST_TOML = "replicas = 2\n[layers]\nwidth = 2\n[training]\nepochs = 4\n"
PAPER_TOML = (
    "[population]\nsize = 4\n[simplex]\nstart_after = 4\nsample = 2\n[training]\nepochs = 2\n"
)
PATIENTS = "patients.csv", "--label", "outcome", "--config", "quick.toml"

# Only earlier releases can make these.
GONE = {"challenged", "adopted", "brood", "simplex", "stacks"}

# What install needs beyond the stand-in's own tables and settings.
INSTALL_SQL = """\
alter table app add (create_time int, user_friendly_name text, deprecated int default 0,
    weight double default 1, beta int default 0, fraction_done_exact int default 0)"""
INSTALL_XML = "<key_dir>keys</key_dir><download_url>http://localhost/download</download_url>"


def write_local_studies(db):
    options = "--workers", 1, "--db", db
    exact("federate", "run", *PATIENTS, "--name", "federation", *options)
    studies.comparison(db)
    exact("export", "federation", "-o", "learned.optimizer", "--db", db)
    for name, arguments in studies.NEW_SEARCHES.items():
        exact("run", *arguments, "--name", name, *options)
    learned = "--optimizer", "learned.optimizer"
    exact("run", *PAPER, *learned, "--name", "learned", "--genomes", 3, *options)
    exact("export", "finished", "-o", "best.model", "--db", db)

    shared = "patients.csv", "--label", "outcome", "--share", "model", "--rounds", 2
    exact("federate", "run", *shared, "--name", "shared-model", *options)
    write_stopped_searches(db)
    exact("run", *FAST, "--start-from", "best.model", "--name", "tuned", "--genomes", 12, *options)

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


def write_stopped_searches(db):
    """One that has issued nothing, and a merged one and a race with jobs in flight."""
    data = load_images("stripes.npz", ReadOptions()).prepare()
    fixed_jobs = tomllib.loads(FAST_TOML) | {"metric": "balanced"}
    with Store.open(db) as store:

        def created(name, changes, genomes, workers=None):
            request = SearchRequest(name=name, changes=changes, budget=Budget(genomes))
            return create_search(store, request, data, workers=workers)

        created("unstarted", fixed_jobs, 2)
        stop_in_flight(created("merged", fixed_jobs, 24, workers=4), 4)
        stop_in_flight(racing := created("racing", {"layers": {"width": 4}}, 40, workers=2), 2)
        assert "designs had" in results.account(racing)


def stop_in_flight(search, workers):
    out = [lifecycle.issue(search) for _ in range(workers)]
    for job in out:
        lifecycle.assimilate(search, job.number, jobs.run_job(job.content, search.pack()))
        if job.number > 16:
            return
        out.append(lifecycle.issue(search))


def write_private_site():
    """A site with a privacy limit, which has answered one job."""
    options = "--share", "model", "--epsilon", 3, "--rounds", 2, "--db", "noisy.db"
    public = write_patients(Path("public.csv"), seed=9)
    exact("federate", "schema", public, "--label", "outcome", "-o", "noisy.toml")
    exact("federate", "run", "patients.csv", "--schema", "noisy.toml", "--name", "noisy", *options)
    exact("export", "noisy", "-o", "noisy.common", "--db", "noisy.db")
    exact("export", "noisy", "--silo", 1, "-o", "noisy.outcome", "--db", "noisy.db")
    client = write_client_folder(Path("client"), PRIVATE_HOST)
    exact("federate", "join", "noisy.common", "site.csv", "--boinc-dir", client)
    [silo] = client.glob("exact_private/*.silo")
    Ledger(silo).charge({studies.sha256(b"a question"): 0.01}, budget=1)
    for suffix in ".silo", ".ledger":
        shutil.copyfile(silo.with_suffix(suffix), f"noisy{suffix}")
    shutil.rmtree(client)


def write_boinc_studies(project):
    """Leaves each app with workunits unsent, in progress and awaiting assimilation."""
    project.sql(INSTALL_SQL)
    config = project.root / "config.xml"
    config.write_text(config.read_text().replace("</config>", f"{INSTALL_XML}</config>"))
    for own in *project.root.glob("templates/*"), *project.root.glob("bin/exact_*"):
        own.unlink()
    project.install(b"released runtime")

    db = "--db", project.db
    private = "--private", f"3={PRIVATE_HOST}", "--hidden", "3,4,3x2,3", "--rounds", 3
    exact("federate", "submit", "--yes", *PATIENTS, *private, "--name", "queued-federation", *db)
    exact("export", "queued-federation", "-o", "agreed.common", *db)
    client = write_client_folder(Path("client"), PRIVATE_HOST)
    site = write_patients(Path("site.csv"), 50, seed=5)
    exact(
        "federate",
        "join",
        "agreed.common",
        site,
        "--label",
        "outcome",
        "--waive-privacy",
        "--boinc-dir",
        client,
    )
    [silo] = client.glob("exact_private/*")
    shutil.copyfile(silo, "site.silo")
    shutil.rmtree(client)
    exact("submit", "--yes", *FAST, "--name", "queued-search", "--genomes", 24, *db)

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
    job, *data = map(read_compressed, project.inputs(workunit))
    data = data[0] if data else Path("site.silo").read_bytes()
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
    found, names = {}, studies.LOCAL_STUDIES.keys() - GONE
    for store, db in ("sqlite", shutil.copy(released / "store.db", ".")), ("mariadb", project.db):
        found[store] = {
            "opened": {name: studies.observe(name, db) for name in names},
            "comparison": studies.comparison(db),
            "resumed": {name: studies.resumed(name, db) for name in names},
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
        write_waves(Path("waves.npz"))
        write_patients(Path("patients.csv"))
        files = {"fast": FAST_TOML, "paper": PAPER_TOML, "quick": QUICK_TOML}
        for name, text in files.items():
            Path(f"{name}.toml").write_text(text)
        write_local_studies("store.db")
        write_boinc_studies(project)
        write_local_studies(project.db)
        write_train_checkpoint()
        write_private_site()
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
