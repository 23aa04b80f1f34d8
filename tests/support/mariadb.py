"""A private MariaDB server in a temporary folder, reachable through its socket alone."""

import getpass
import itertools
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.system import require_module, require_program


class MariaDB:
    """Anyone who can reach the socket may do anything, under any user name."""

    def __init__(self):
        require_module("MySQLdb", "pip install mysqlclient")
        self._program = require_program("mariadbd", "mariadb-server")
        # Not pytest's folder: a socket's path must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="exact-mariadb-"))
        self.socket = self.folder / "socket"
        (self.folder / "data").mkdir()
        self._numbers = itertools.count(1)
        self._process = None

    def start(self):
        """Returns once the server answers. Does nothing if it runs already."""
        if not any((self.folder / "data").iterdir()):
            # InnoDB cannot recover from a crash until its new files have been closed once.
            self._launch()
            self.stop()
        if self._process is None:
            self._launch()

    def _launch(self):
        import MySQLdb

        log = self.folder / "log.err"
        self._process = subprocess.Popen(
            [
                self._program,
                "--no-defaults",
                f"--user={getpass.getuser()}",
                f"--datadir={self.folder / 'data'}",
                f"--tmpdir={self.folder}",
                f"--socket={self.socket}",
                f"--log-error={log}",
                "--skip-networking",
                "--skip-grant-tables",
                "--innodb-log-file-size=32M",
                "--innodb-flush-log-at-trx-commit=2",
                "--innodb-use-native-aio=0",
            ],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        while True:
            assert self._process.poll() is None, log.read_text(errors="replace")
            try:
                self.execute("SELECT 1")
                return
            except MySQLdb.OperationalError:
                time.sleep(0.05)

    def stop(self, *, crash=False):
        if self._process is not None:
            (self._process.kill if crash else self._process.terminate)()
            self._process.wait()
            self._process = None

    def execute(self, statement):
        import MySQLdb

        with closing(MySQLdb.connect(unix_socket=str(self.socket), autocommit=True)) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return cursor.fetchall()

    def new_database(self):
        """The URL of a new, empty database."""
        self.start()
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"mysql://root@localhost/{name}?unix_socket={self.socket}"

    def remove(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)
