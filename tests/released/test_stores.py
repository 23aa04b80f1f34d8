"""A release's stores. The first command on each migrates it, as docs/store.md says."""

import json
import shutil

import pytest

from tests.released import studies
from tests.released.project import load_dump
from tests.released.studies import LOCAL_STUDIES, assert_holds
from tests.support.cli import exact


@pytest.fixture(params=["sqlite", "mariadb"])
def store(request, released, expected):
    """Its location, and what the release made of it."""
    if request.param == "sqlite":
        return shutil.copy(released / "store.db", "."), expected["sqlite"]
    url = request.getfixturevalue("mariadb_url")
    load_dump(released / "store.sql", url)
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
