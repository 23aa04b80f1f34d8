"""A release's stores. The first command on each migrates it, as docs/store.md says."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from sqlalchemy import Engine, event

from exact_boinc.store.database import Store
from tests.released import studies
from tests.released.studies import LOCAL_STUDIES, assert_holds
from tests.support.cli import exact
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


def test_every_study_opens_whole(store):
    db, recorded = store
    listed = json.loads(exact("status", "--json", "--db", db))
    assert {each["name"] for each in listed} >= LOCAL_STUDIES.keys()
    for name in LOCAL_STUDIES:
        assert_holds(studies.observe(name, db), recorded["opened"][name])
    assert_holds(studies.comparison(db), recorded["comparison"])


def test_every_population_replays_to_the_same_bytes(store):
    db, recorded = store
    for name in LOCAL_STUDIES.keys() - {"federation"}:
        rows = recorded["opened"][name]["rows"]
        kept = [row for row in rows if row["in_population"] == "True" and row["digest"]]
        assert kept
        for row in kept:
            assert row["digest"] in exact("verify", name, row["id"], "--db", db).split()


@pytest.mark.parametrize("name", LOCAL_STUDIES)
def test_a_study_goes_on_to_the_end_that_the_release_reaches(store, name):
    db, recorded = store
    assert_holds(studies.resumed(name, db), recorded["resumed"][name])


class PowerCut(BaseException):
    pass


def test_a_migration_that_is_cut_short_at_any_change_is_finished_later(store):
    db, recorded = store

    def cut(connection, cursor, statement, *_):
        if statement.split()[0] in ("CREATE", "ALTER", "DROP", "INSERT", "UPDATE", "DELETE"):
            changes.append(statement)
            # Each change is cut off once, so every try gets one change further.
            if (change := (statement, changes.count(statement))) not in cuts:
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
    for name in LOCAL_STUDIES:
        assert_holds(studies.observe(name, db), recorded["opened"][name])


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
