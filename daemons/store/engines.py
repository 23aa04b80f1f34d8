"""From a user's path or URL to a SQLAlchemy engine."""

import os
from pathlib import Path

from sqlalchemy import URL, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from daemons.store.errors import StoreError

DEFAULT_LOCATION = "exact.db"
LOCK_WAIT_SECONDS = 5


def locate(location: str | os.PathLike[str] | None) -> URL:
    """An SQLite file gets its absolute path, so the URL holds in any working folder."""
    text = os.fspath(location or os.environ.get("EXACT_DB") or DEFAULT_LOCATION)
    try:
        url = make_url(text) if "://" in text else URL.create("sqlite", database=text)
    except (ArgumentError, ValueError):
        raise StoreError(
            "the store's URL is not like mysql://user:password@host/database"
        ) from None
    backend = url.get_backend_name()
    if backend not in ("sqlite", "mysql", "mariadb"):
        raise StoreError(f"a store is an SQLite file or a mysql:// URL, not {backend}://")
    if not url.database:
        raise StoreError(f"the store's URL names no database: {url}")
    if backend == "sqlite":
        return URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()))
    return url.set(drivername="mysql").update_query_dict({"charset": "utf8mb4"})


def engine_for(url: URL) -> Engine:
    if url.drivername == "sqlite":
        # The driver's own transactions start too late to lock, so `Store` issues BEGIN itself.
        options = {"timeout": LOCK_WAIT_SECONDS, "isolation_level": None}
        return create_engine(url, connect_args=options, max_overflow=-1)
    try:
        return create_engine(
            url,
            isolation_level="REPEATABLE READ",
            max_overflow=-1,
            connect_args={
                "connect_timeout": 10,
                "init_command": f"SET innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS}",
            },
        )
    except ImportError:
        raise StoreError("a MySQL store needs its driver: pip install mysqlclient") from None
