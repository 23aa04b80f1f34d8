"""One database as SQL, by MariaDB's own programs."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import IO

from sqlalchemy import URL, inspect, text

from daemons.boinc.project import ProjectError
from daemons.install.installation import connect, create_database

_STORE_TABLE, _BOINC_TABLE = b"CREATE TABLE `exact_blobs`", b"CREATE TABLE `workunit`"
_LAST_LINE = b"-- Dump completed"
_OPTIONS = {"unix_socket": "socket", "read_default_file": "defaults-extra-file"}


def dump(url: URL, path: Path, prefix: str = "") -> None:
    """Writes the tables whose names begin so, as they were at one moment."""
    with connect(url) as connection:
        names = [it for it in inspect(connection).get_table_names() if it.startswith(prefix)]
    with path.open("wb") as file:
        options = "--single-transaction", "--hex-blob", str(url.database), *names
        _run("mariadb-dump", url, *options, stdout=file)


def load(url: URL, path: Path, prefix: str = "") -> None:
    """Puts a dump in the place of the tables whose names begin so.

    Any that it lacks are of a later time or release, and would contradict it.
    """
    server = url._replace(database=None)
    with connect(server) as connection:
        exists = url.database in inspect(connection).get_schema_names()
    if not exists:
        create_database(server, str(url.database))
    with connect(url) as connection:
        connection.execute(text("set foreign_key_checks = 0"))
        for name in inspect(connection).get_table_names():
            if name.startswith(prefix):
                quoted = connection.dialect.identifier_preparer.quote_identifier(name)
                connection.exec_driver_sql(f"drop table {quoted}")
    with path.open("rb") as file:
        _run("mariadb", url, str(url.database), stdin=file)


def is_boincs(path: Path) -> bool:
    """Tells BOINC's dump from the store's, and refuses one that is neither or is not whole."""
    found, last = set[bytes](), b""
    with path.open("rb") as file:
        for line in file:
            found.update(it for it in (_STORE_TABLE, _BOINC_TABLE) if line.startswith(it))
            last = line if line.strip() else last
    if not found:
        raise ProjectError(f"{path} is no backup, and no dump of BOINC's database or of the store")
    if not last.startswith(_LAST_LINE):
        raise ProjectError(f"{path} is cut short: it lacks a dump's last line")
    return _BOINC_TABLE in found


def _run(
    program: str,
    url: URL,
    *arguments: str,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
) -> None:
    if not shutil.which(program):
        raise ProjectError(f"{program} is not installed; it comes with MariaDB's client")
    # The program wants its option file first.
    where = {option: url.query.get(key) for key, option in reversed(_OPTIONS.items())}
    parts = {**where, "host": url.host, "port": url.port, "user": url.username}
    options = [f"--{name}={value}" for name, value in parts.items() if value]
    # Any user could read a password among the arguments.
    environment = os.environ | ({"MYSQL_PWD": url.password} if url.password else {})
    command = [program, *options, "--default-character-set=utf8mb4", *arguments]
    done = subprocess.run(
        command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE, env=environment, check=False
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()[-500:]
        raise ProjectError(f"{program} failed on {url.database}: {cause}")
