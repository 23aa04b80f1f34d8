"""An open store and its transactions."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar

from sqlalchemy import URL, Connection, select
from sqlalchemy.exc import DBAPIError

from exact_boinc.store import upgrade
from exact_boinc.store.engines import (
    StoreError,
    StoreLocation,
    StoreUnavailable,
    engine_for,
    explain,
    locate,
    not_a_store,
)
from exact_boinc.store.tables import write_lock

T = TypeVar("T")
Work = Callable[[Connection], T]

_PATIENCE_SECONDS = 60.0
_PATIENCE_AT_OPEN_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 2.0


class _Transaction(threading.local):
    connection: Connection | None = None
    writes = False


class Store:
    """Runs functions in transactions, alike on SQLite and MySQL. Safe to share among threads.

    A reader sees one snapshot, and writers run one at a time. After a deadlock, a lock timeout or
    a lost connection the whole function runs again, so it must change nothing but the database.
    A call made inside such a function joins its transaction.
    """

    def __init__(self, url: URL, read_only: bool) -> None:
        self.url = url
        self.read_only = read_only
        self.patience = _PATIENCE_AT_OPEN_SECONDS
        """For how many seconds a transaction is retried before `StoreUnavailable` is raised."""
        self._is_sqlite = url.drivername == "sqlite"
        self._engine = engine_for(url)
        self._current = _Transaction()

    @classmethod
    def open(
        cls,
        location: StoreLocation = None,
        *,
        create: bool = False,
        read_only: bool = False,
    ) -> Self:
        """Opens a path or URL (by default $EXACT_DB or exact.db), and upgrades an older schema.

        With `read_only` nothing is created or upgraded.
        """
        store = cls(locate(location), read_only)
        try:
            store._prepare(create)
        except BaseException:
            store.close()
            raise
        return store

    @property
    def name(self) -> str:
        """For messages: without the password."""
        return str(self.url.database if self._is_sqlite else self.url.set(query={}))

    def read(self, work: Work[T]) -> T:
        if self._current.connection is not None:
            return work(self._current.connection)
        return self._retried(lambda connection: self._transact(connection, work, writes=False))

    def write(self, work: Work[T]) -> T:
        if self.read_only:
            raise StoreError(f"store {self.name} is open for reading only")
        if self._current.connection is not None:
            assert self._current.writes, "a write cannot join a read's transaction"
            return work(self._current.connection)
        return self._retried(lambda connection: self._transact(connection, work, writes=True))

    def close(self) -> None:
        self._engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, create: bool) -> None:
        if self._is_sqlite and not create and not Path(self.name).exists():
            raise StoreError(f"there is no store at {self.name}; name one with --db or $EXACT_DB")
        version, tables = self.read(upgrade.describe)
        self.patience = _PATIENCE_SECONDS
        if version == upgrade.latest_version():
            return
        if version is None and self._is_sqlite and (tables or not create):
            raise not_a_store(self.name)
        if version is None and self.read_only:
            raise StoreError(f"database {self.name} holds no exact-boinc store yet")
        if version is not None and version > upgrade.latest_version():
            raise StoreError(
                f"store {self.name} was written by a later release; upgrade exact-boinc"
            )
        if self.read_only:
            raise StoreError(
                f"store {self.name} is from an earlier release; `exact status` upgrades it"
            )
        self._retried(upgrade.to_latest)

    def _transact(self, connection: Connection, work: Work[T], writes: bool) -> T:
        if self._is_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
        elif writes:
            # InnoDB takes its snapshot at the first plain read, which comes after this lock.
            connection.execute(select(write_lock).with_for_update())
        self._current.connection, self._current.writes = connection, writes
        try:
            outcome = work(connection)
        finally:
            self._current.connection = None
        connection.commit()
        return outcome

    def _retried(self, attempt: Work[T]) -> T:
        deadline = None
        pause = 0.02
        while True:
            try:
                with self._engine.connect() as connection:
                    return attempt(connection)
            except DBAPIError as error:
                explained = explain(error, self.name)
                if explained is None:
                    raise
                if deadline is None:
                    deadline = time.monotonic() + self.patience
                if not isinstance(explained, StoreUnavailable) or time.monotonic() >= deadline:
                    raise explained from error
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
