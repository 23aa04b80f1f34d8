import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from exact_boinc.store import blobs, tables
from exact_boinc.store.database import Store
from exact_boinc.store.engines import StoreError, StoreUnavailable


def rows(connection, table=tables.heartbeats):
    return connection.scalar(select(func.count()).select_from(table))


def add_name(connection):
    """It fails if another writer gets between its read and its write."""
    name = f"name {rows(connection)}"
    connection.execute(tables.heartbeats.insert().values(daemon=name, heard_at=0))
    return name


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
    monkeypatch.setattr("exact_boinc.store.engines.LOCK_WAIT_SECONDS", 0)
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
        assert rows(connection, tables.blob_chunks) == 3
        blobs.release(connection, digest)
        assert blobs.get(connection, digest) == content
        blobs.release(connection, digest)
        assert rows(connection, tables.blobs) == rows(connection, tables.blob_chunks) == 0

    store.write(check)


def test_a_damaged_blob_is_noticed(store):
    digest = store.write(lambda connection: blobs.put(connection, b"weights"))
    for damage in tables.blob_chunks.update().values(content=b"noise"), tables.blob_chunks.delete():
        store.write(lambda connection, damage=damage: connection.execute(damage))
        with pytest.raises(StoreError, match="the store is damaged"):
            store.read(lambda connection: blobs.get(connection, digest))
