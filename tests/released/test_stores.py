"""A release's stores. The first command on each migrates it, as docs/server.md says."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import Engine, event

from exact_boinc.store.database import Store
from exact_boinc.studies.lifecycle import assimilate, issue, rebuild
from exact_boinc.studies.search import records
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.request import SearchRequest
from exact_boinc.studies.search.results import verify
from exact_boinc.studies.search.search import Search
from exact_core.configuration import read_toml
from exact_core.data.examples import PreparedData
from exact_core.formats.pack import read_pack
from exact_core.jobs import run_job
from exact_core.search.budget import Budget
from exact_core.search.presets import STRATEGIES
from tests.released import studies
from tests.released.studies import LOCAL_STUDIES, assert_holds
from tests.support.cli import exact, refusal
from tests.support.dumps import load
from tests.support.stores import leftovers


@pytest.fixture(params=["sqlite", "mariadb"])
def store(request, released, expected):
    """Its location, and what the release made of it."""
    if request.param == "sqlite":
        return shutil.copy(released / "store.db", "."), expected["sqlite"]
    url = request.getfixturevalue("mariadb_url")
    load(url, (released / "store.sql").read_bytes())
    return url, expected["mariadb"]


def local_studies(recorded):
    return [name for name in LOCAL_STUDIES if name in recorded["opened"]]


def searches(recorded):
    return [it for it in local_studies(recorded) if "preset" in recorded["opened"][it]["status"]]


def test_every_study_opens_whole(store):
    db, recorded = store
    listed = json.loads(exact("status", "--json", "--db", db))
    assert {each["name"] for each in listed} >= recorded["opened"].keys()
    for name in local_studies(recorded):
        assert_holds(studies.observe(name, db), recorded["opened"][name])
    assert_holds(studies.comparison(db), recorded["comparison"])


def test_every_study_has_a_report(released, expected):
    db = shutil.copy(released / "store.db", ".")
    for name in local_studies(expected["sqlite"]):
        exact("report", name, "-o", "report.html", "--db", db)
        assert f"<bdi>{name}</bdi>" in Path("report.html").read_text(encoding="utf-8")


def test_every_kept_genome_verifies_without_its_strategy(store, monkeypatch):
    db, recorded = store
    for strategy in STRATEGIES.values():
        for method in "ask", "tell", "plan", "first_genome":
            monkeypatch.setattr(strategy, method, None)
    with Store.open(db) as opened:
        for name in searches(recorded):
            search, rows = Search.open(opened, name), recorded["opened"][name]["rows"]
            kept = [genome for genome in records.genomes(search) if genome.replayable]
            assert len(kept) >= sum(row["in_population"] == "True" for row in rows)
            for genome in kept:
                assert rebuild(search, genome.number).digest == genome.job_digest
                if digest := rows[genome.number - 1]["digest"]:
                    assert verify(search, genome.number, lambda _: None).result_digest == digest


def test_every_study_goes_on_to_its_end(store, released):
    db, recorded = store
    for name in local_studies(recorded):
        studies.assert_ends_well(name, db, studies.resumed(name, db), released.name, recorded)


@pytest.mark.parametrize("released", ["b9f60c4"], indirect=True)
def test_a_new_search_of_one_worker_gets_the_weights_that_the_release_got(released, expected):
    with Store.open(shutil.copy(released / "store.db", ".")) as store:
        for name, preset in ("finished", "fast"), ("paper", "paper"):
            old, rows = Search.open(store, name), expected["sqlite"]["opened"][name]["rows"]
            parts = read_pack(old.pack()), old.examples("test"), old.data.labels
            changes = read_toml(released / f"{preset}.toml")
            request = SearchRequest(
                preset=preset, changes=changes, seed=old.seed, budget=Budget(len(rows))
            )
            new = create_search(store, request, PreparedData(*parts, old.data.preprocessing))
            while job := issue(new):
                assimilate(new, job.number, run_job(job.content, new.pack()))
            digests = [genome.result_digest for genome in records.genomes(new)]
            assert digests == [row["digest"] for row in rows]


@pytest.mark.parametrize("released", ["c736d69"], indirect=True)
def test_no_export_replaces_the_data_of_a_stored_search(released):
    db = shutil.copy(released / "store.db", ".")
    with closing(sqlite3.connect(db)) as raw, raw:
        raw.execute("UPDATE exact_searches SET source = 'stripes.csv'")
    Path("stripes.csv").touch()
    assert "stripes.csv" in refusal("export", "paper", "-o", "stripes.csv", "--db", db)


class PowerCut(BaseException):
    pass


@pytest.mark.parametrize("released", ["c736d69", "b9f60c4"], indirect=True)
def test_a_migration_that_is_cut_short_at_any_change_is_finished_later(store):
    db, recorded = store

    def cut(connection, cursor, statement, *_):
        if statement.split()[0] in ("CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE"):
            changes.append(statement)
            # Each change is cut off once, so every try gets one change further.
            if (change := (statement, min(changes.count(statement), 3))) not in cuts:
                cuts.add(change)
                raise PowerCut

    cuts, listed = set(), None
    event.listen(Engine, "before_cursor_execute", cut)
    try:
        while listed is None:
            changes = []
            with suppress(PowerCut):
                listed = exact("status", "--db", db)
    finally:
        event.remove(Engine, "before_cursor_execute", cut)
    assert len(cuts) > 20
    for name in local_studies(recorded):
        assert_holds(studies.observe(name, db), recorded["opened"][name])


@pytest.mark.parametrize("released", ["c736d69"], indirect=True)
@pytest.mark.parametrize("minutes", [np.int64(3), np.int32(3), np.float32(3)])
def test_a_store_into_which_the_release_wrote_numpy_numbers_is_mended(released, minutes):
    db = shutil.copy(released / "store.db", ".")
    with closing(sqlite3.connect(db)) as raw, raw:
        raw.execute("UPDATE exact_searches SET seed = ?", [np.int64(7)])
        budget = np.int64(40), minutes
        raw.execute("UPDATE exact_ledgers SET budget_genomes = ?, budget_minutes = ?", budget)
    first, *_ = json.loads(exact("status", "--json", "--db", db))
    assert (first["seed"], first["budget"]) == (7, {"genomes": 40, "minutes": 3})


def test_deleting_every_study_empties_the_store(store):
    db, _ = store
    for study in json.loads(exact("status", "--json", "--db", db)):
        exact("delete", study["name"], "--yes", "--db", db)
    with Store.open(db) as opened:
        assert leftovers(opened) == {}


def test_a_releases_dump_is_restored_over_a_newer_store(
    released, expected, backend, monkeypatch, tmp_path
):
    monkeypatch.setenv("MYSQL_UNIX_PORT", backend.environment["MYSQL_UNIX_PORT"])
    Store.open(db := backend.project.store_url, create=True).close()
    # The archive's dump was made without comments, and a whole one ends in one.
    dump = tmp_path / "store.sql"
    dump.write_bytes((released / "store.sql").read_bytes() + b"-- Dump completed\n")
    exact("project", "restore", backend.project.root, dump)
    assert_holds(studies.observe("paper", db), expected["mariadb"]["opened"]["paper"])
