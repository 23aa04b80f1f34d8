import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from daemons.store import blobs, names
from daemons.store.database import Store
from daemons.store.errors import StoreError, StoreUnavailable
from daemons.store.tables import common


def rows(connection, table=common.names):
    return connection.scalar(select(func.count()).select_from(table))


def add_name(connection):
    """It fails if another writer gets between its read and its write."""
    return names.reserve(connection, f"name {rows(connection)}", "search")


def test_concurrent_writers_take_turns(store, store_url):
    def writer(_):
        with Store.open(store_url) as own:
            return [own.write(add_name) for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        taken = [name for some in pool.map(writer, range(4)) for name in some]
    assert sorted(taken) == sorted(f"name {number}" for number in range(80))


def test_a_reader_sees_one_snapshot_and_does_not_hold_up_a_writer(store, store_url):
    with Store.open(store_url) as other:
        seen = store.read(lambda here: (rows(here), other.write(add_name), rows(here)))
    assert (seen, store.read(rows)) == ((0, "name 0", 0), 1)


def test_a_writer_that_is_kept_waiting_too_long_says_so(store, store_url, monkeypatch):
    monkeypatch.setattr("daemons.store.engines.LOCK_WAIT_SECONDS", 0)
    with Store.open(store_url) as other:
        other.patience = 0.05
        with pytest.raises(StoreUnavailable, match="is not available"):
            store.write(lambda _: other.write(add_name))
        assert other.write(add_name) == "name 0"


def test_a_blob_is_stored_once_and_goes_with_its_last_holder(store):
    content = random.Random(0).randbytes(2 * blobs.CHUNK_BYTES + 1)

    def check(connection):
        digest = blobs.put(connection, content)
        assert blobs.put(connection, content) == digest
        assert rows(connection, common.blob_chunks) == 3
        blobs.release(connection, digest)
        assert blobs.get(connection, digest) == content
        blobs.release(connection, digest)
        assert rows(connection, common.blobs) == rows(connection, common.blob_chunks) == 0

    store.write(check)


def test_a_damaged_blob_is_noticed(store):
    digest = store.write(lambda connection: blobs.put(connection, b"weights"))
    for damage in common.blob_chunks.update().values(content=b"noise"), common.blob_chunks.delete():
        store.write(lambda connection, damage=damage: connection.execute(damage))
        with pytest.raises(StoreError, match="the store is damaged"):
            store.read(lambda connection: blobs.get(connection, digest))


def test_names_are_exact_text_on_both_databases(store):
    def check(connection):
        for name in "run", "Run", "rün", "🛰 '; DROP TABLE %s --", "x" * 100:
            assert names.reserve(connection, name, "search") == name
            assert names.kind_of(connection, name) == "search"
        assert names.kind_of(connection, "run ") is None
        assert names.reserve(connection, None, "federation", stem="run") == "run-2"
        for bad in "", "run ", "a\nb", "\udc80", "x" * 101:
            with pytest.raises(names.BadNameError, match="is no name"):
                names.reserve(connection, bad, "search")
        with pytest.raises(names.BadNameError, match="a search named 'run' already"):
            names.reserve(connection, "run", "federation")
        with pytest.raises(names.BadNameError, match="'run-2' is a federation, not a search"):
            names.require(connection, "run-2", "search")

    store.write(check)
