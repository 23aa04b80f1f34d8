"""An open store and its transactions."""

from __future__ import annotations

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeVar

from sqlalchemy import URL, Connection, select
from sqlalchemy.exc import DBAPIError

from exact_boinc.store import shrinking, sqlite_files, upgrade
from exact_boinc.store.engines import (
    LOCK_WAIT_SECONDS,
    StoreError,
    StoreFull,
    StoreLocation,
    StoreUnavailable,
    engine_for,
    engine_without_room,
    explain,
    locate,
    no_room,
    not_a_store,
)
from exact_boinc.store.tables import write_lock

log = logging.getLogger(__name__)

T = TypeVar("T")
Work = Callable[[Connection], T]

_PATIENCE_SECONDS = 60.0
_PATIENCE_AT_OPEN_SECONDS = 2.0
_ROOM_TO_DELETE = 1 << 20
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.02, 1.0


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
        self.is_interrupted: Callable[[], bool] = lambda: False
        """Ends such a wait, for a caller that puts Ctrl-C off."""
        self._is_sqlite = url.drivername == "sqlite"
        self._engine = engine_for(url)
        self._current = _Transaction()
        self._identity: tuple[int, int] | None = None
        self._cleanup = ExitStack()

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
        """The store's name for messages, without the password."""
        return str(self.url.database if self._is_sqlite else self.url.set(query={}))

    def read(self, work: Work[T]) -> T:
        if self._current.connection is not None:
            return work(self._current.connection)
        return self._retried(lambda it: self._transact(it, work, writes=False), self.patience)

    def write(self, work: Work[T], *, is_patient: bool = True) -> T:
        """Runs `work` in a write transaction, and returns its result.

        One that is not patient sits out a lost connection, but no outage.
        """
        self._check_writable()
        if self._current.connection is not None:
            assert self._current.writes, "a write cannot join a read's transaction"
            return work(self._current.connection)
        patience = self.patience if is_patient else min(self.patience, _PATIENCE_AT_OPEN_SECONDS)
        return self._retried(lambda it: self._transact(it, work, writes=True), patience)

    def write_if_free(self, work: Work[object]) -> None:
        """Runs `work` if the store can be written at once, and otherwise skips it."""

        def at_once(connection: Connection) -> None:
            if not self._is_sqlite:
                connection.execute(select(write_lock).with_for_update(nowait=True))
                self._transact(connection, work, writes=True)
                return
            connection.exec_driver_sql("PRAGMA busy_timeout = 0")
            try:
                self._transact(connection, work, writes=True)
            finally:
                connection.rollback()
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * LOCK_WAIT_SECONDS}")

        if self._current.connection is None:
            with suppress(StoreError):
                self._check_writable()
                self._retried(at_once, patience=0)

    def write_to_free(self, work: Work[object]) -> None:
        """Runs a write that deletes, even on a full disk, and then shrinks an SQLite file."""
        if not self._is_sqlite or self._current.connection is not None:
            self.write(work)
            return

        def delete(connection: Connection) -> None:
            # Overwriting the freed pages would take as much room again, and they are cut off.
            connection.exec_driver_sql("PRAGMA secure_delete = FAST").all()
            self._transact(connection, work, writes=True)

        self._check_writable()
        self._even_if_full(delete)
        with suppress(StoreError):  # What is not freed now is used again later.
            if not self.read(shrinking.can_shrink_in_steps):
                self._retried(shrinking.rewrite, patience=0)
                return
            while self._even_if_full(shrinking.step):
                pass

    def check_room(self, needed: int) -> None:
        """Raises `StoreFull` if so many more bytes would leave no room to delete a study."""
        if self._is_sqlite and sqlite_files.spare_bytes(Path(self.name)) < needed + _ROOM_TO_DELETE:
            raise no_room(self.name)

    def close(self) -> None:
        self._engine.dispose()
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self, create: bool) -> None:
        if self._is_sqlite and not create and not Path(self.name).exists():
            raise StoreError(f"there is no store at {self.name}; name one with --db or $EXACT_DB")
        if self._is_sqlite and not Path(self.name).exists():
            with suppress(OSError):  # SQLite says it better.
                Path(self.name).touch(mode=0o600)  # It will hold the user's data.
        try:
            version, tables = self.read(upgrade.describe)
        except StoreFull:
            if not self._is_sqlite:
                raise
            self._engine.dispose()
            self._engine = engine_without_room(self.url)
            version, tables = self.read(upgrade.describe)
        self.patience = _PATIENCE_SECONDS
        if version is None and self._is_sqlite and (tables or not create):
            raise not_a_store(self.name)
        if version is None and self.read_only:
            raise StoreError(f"database {self.name} holds no exact-boinc store yet")
        if version is not None and version > upgrade.latest_version():
            raise StoreError(
                f"store {self.name} was written by a later release; upgrade exact-boinc"
            )
        is_old = version != upgrade.latest_version()
        if self._is_sqlite and sqlite_files.is_read_only(Path(self.name)):
            if is_old:
                self._use_upgraded_copy()
            return
        if is_old and self.read_only:
            raise StoreError(
                f"store {self.name} is from an earlier release; `exact status` upgrades it"
            )
        if self._is_sqlite and not self.read_only:
            self._choose_journal(is_new=version is None)
            self._identity = sqlite_files.identity(Path(self.name))
        if is_old:
            try:
                self._retried(upgrade.to_latest, self.patience)
            except StoreFull:
                if not self._is_sqlite or version is None:
                    raise
                self._use_upgraded_copy()

    def _choose_journal(self, *, is_new: bool) -> None:
        """Chooses SQLite's journal: a write-ahead log, except on a network.

        With a write-ahead log, readers never block the writer. The file remembers the mode.
        """

        def setting(mode: str) -> Work[object]:
            return lambda it: it.exec_driver_sql(f"PRAGMA journal_mode = {mode}").scalar()

        if is_new:
            self._retried(shrinking.allow, self.patience)
        if sqlite_files.is_on_network(Path(self.name)):
            with suppress(StoreUnavailable):  # It is in use, and changes at a later opening.
                self._retried(setting("DELETE"), patience=0)
        elif is_new:
            self._retried(setting("WAL"), self.patience)

    def _use_upgraded_copy(self) -> None:
        """Switches to a migrated temporary copy of an older store that cannot be written."""
        copy = Path(self._cleanup.enter_context(TemporaryDirectory(prefix="exact-")), "copy.db")
        with (
            closing(sqlite_files.connect_read_only(Path(self.name), LOCK_WAIT_SECONDS)) as original,
            closing(sqlite3.connect(copy)) as target,
        ):
            original.backup(target)
        self._engine, self.read_only = engine_for(locate(copy)), True
        self._retried(upgrade.to_latest, self.patience)

    def _even_if_full(self, attempt: Work[T]) -> T:
        """Keeps the journal in memory if the disk has no room for it."""

        def in_place(connection: Connection) -> T:
            usual = connection.exec_driver_sql("PRAGMA journal_mode").scalar()
            connection.exec_driver_sql("PRAGMA journal_mode = MEMORY").all()
            try:
                return attempt(connection)
            finally:
                connection.rollback()
                connection.exec_driver_sql(f"PRAGMA journal_mode = {usual}").all()

        try:
            return self._retried(attempt, self.patience)
        except StoreFull:
            self._engine.dispose()
            self._engine = engine_without_room(self.url)
            return self._retried(in_place, _PATIENCE_AT_OPEN_SECONDS)

    def _check_writable(self) -> None:
        if self.read_only:
            raise StoreError(f"store {self.name} is open for reading only")
        if self._identity and sqlite_files.identity(Path(self.name)) != self._identity:
            raise StoreError(f"store {self.name} has been deleted, moved or replaced while in use")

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

    def _retried(self, attempt: Work[T], patience: float) -> T:
        deadline = None
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                with self._engine.connect() as connection:
                    return attempt(connection)
            except DBAPIError as error:
                explained = explain(error, self.name)
                if explained is None:
                    raise
                if deadline is None:
                    deadline = time.monotonic() + patience
                if not isinstance(explained, StoreUnavailable) or time.monotonic() >= deadline:
                    raise explained from error
                # A first failure is often just a connection that had gone stale.
                if pause == 2 * _FIRST_PAUSE_SECONDS and patience > _PATIENCE_AT_OPEN_SECONDS:
                    log.warning("%s; trying again for %.0f seconds", explained, patience)
            if self.is_interrupted():
                raise KeyboardInterrupt
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
