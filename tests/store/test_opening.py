import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

from exact_boinc.store import blobs, upgrade
from exact_boinc.store.database import Store
from exact_boinc.store.engines import StoreError, StoreUnavailable


def execute(store, statement):
    store.write(lambda connection: connection.execute(text(statement)))


def test_the_default_is_exact_db_in_the_working_folder_or_the_environments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Store.open(create=True).close()
    monkeypatch.setenv("EXACT_DB", "größer? 100%.db")
    Store.open(create=True).close()
    assert {path.name for path in tmp_path.iterdir()} == {"exact.db", "größer? 100%.db"}


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("typo.db", "there is no store at .*typo.db"),
        ("postgresql:///science", "not postgresql://"),
        ("mysql://", "names no database"),
        ("://", "not like mysql://user"),
    ],
)
def test_a_wrong_location_is_named_and_creates_nothing(tmp_path, monkeypatch, location, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StoreError, match=message):
        Store.open(location)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_folder_is_explained(tmp_path):
    with pytest.raises(StoreError, match="check its folder"):
        Store.open(tmp_path / "absent" / "exact.db", create=True)


def test_another_programs_file_is_left_untouched(tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE theirs (id)")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(StoreError, match="not an exact-boinc store"):
            Store.open(path, create=True)
        assert path.read_bytes() == before


def test_a_server_that_is_down_or_lacks_the_database_is_named_without_the_password(
    mariadb, mariadb_url, monkeypatch
):
    monkeypatch.setattr("exact_boinc.store.database._PATIENCE_AT_OPEN_SECONDS", 0)
    url = "mysql://me:hunter2@localhost/typo?unix_socket={}".format
    with pytest.raises(StoreError, match="Unknown database 'typo'") as unknown:
        Store.open(url(mariadb.socket))
    with pytest.raises(StoreUnavailable, match="is not available") as down:
        Store.open(url(mariadb.folder / "absent"))
    assert "hunter2" not in f"{unknown.value} {down.value}"


def test_a_store_from_a_later_release_is_refused(store, store_url):
    execute(store, "UPDATE exact_schema SET version_num = '9999'")
    with pytest.raises(StoreError, match="written by a later release"):
        Store.open(store_url, create=True)
    assert store.read(upgrade.describe)[0] == "9999"


def test_an_older_store_is_upgraded_with_its_content_but_not_by_a_reader(store, store_url):
    digest = store.write(lambda connection: blobs.put(connection, b"kept"))
    current = store.read(upgrade.describe)
    # Some later tables stay, as after an upgrade that MySQL could not roll back.
    execute(store, "DROP TABLE exact_workunits")
    execute(store, "UPDATE exact_schema SET version_num = '0001'")
    with pytest.raises(StoreError, match="from an earlier release"):
        Store.open(store_url, read_only=True)
    with Store.open(store_url) as upgraded:
        version, tables = upgraded.read(upgrade.describe)
        assert (version, set(tables)) == (current[0], set(current[1]))
        assert upgraded.read(lambda connection: blobs.get(connection, digest)) == b"kept"


def test_a_reader_neither_creates_nor_writes(store_url):
    with pytest.raises(StoreError, match=r"no (exact-boinc )?store"):
        Store.open(store_url, read_only=True)
    Store.open(store_url, create=True).close()
    with Store.open(store_url, read_only=True) as reader, pytest.raises(StoreError, match="only"):
        reader.write(lambda connection: blobs.put(connection, b""))


def test_several_can_create_one_store_at_once(store_url):
    def create(_):
        with Store.open(store_url, create=True) as store:
            return store.read(upgrade.describe)[0]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(create, range(4))) == {upgrade.latest_version()}
