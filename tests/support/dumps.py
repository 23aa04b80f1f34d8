"""Backups of a test's MariaDB, made with the real programs."""

import subprocess

from sqlalchemy import make_url

from tests.support.system import require_program


def dump(url, *options):
    return _client("mariadb-dump", url, "--single-transaction", "--hex-blob", *options)


def load(url, statements):
    _client("mariadb", url, input=statements)


def _client(program, url, *options, **run_options):
    url = make_url(url)
    socket = url.query.get("unix_socket")
    parts = {"host": url.host, "port": url.port, "user": url.username, "password": url.password}
    where = [f"--{name}={it}" for name, it in (parts | {"socket": socket}).items() if it]
    where.append("--default-character-set=utf8mb4")
    command = [require_program(program, "mariadb-client"), "--no-defaults", *where, *options]
    return subprocess.run(
        [*command, url.database], stdout=subprocess.PIPE, check=True, **run_options
    ).stdout
