"""Daemons as processes. They are forked with their libraries loaded, so a start costs little."""

import importlib
import itertools
import multiprocessing
import os
import signal

from sqlalchemy import Pool, event

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["daemons.assimilator", "daemons.work_generator", "MySQLdb"])


class Daemon:
    """`python -m daemons.NAME`. As a context manager it starts, and is killed.

    With `fatal_step` it gets SIGKILL right after that many transactions, on either database.
    """

    def __init__(self, backend, name, *options, fatal_step=None):
        self._log_file = backend.project.root / f"{name}-{id(self)}.log"
        self._log_file.write_text("")
        command = ["--project", backend.project.root, "--sleep_interval", 0.05, *options]
        self._arguments = name, command, backend.environment, self._log_file, fatal_step

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, error_type, *_):
        self.kill()
        if error_type:
            print(self.log)

    def start(self):
        self.process = _context.Process(target=_run, args=self._arguments)
        self.process.start()

    def kill(self):
        self.process.kill()
        self.process.join()

    def exit_status(self):
        self.process.join(120)
        return self.process.exitcode

    @property
    def log(self):
        return self._log_file.read_text()


def _run(name, command, environment, log_file, fatal_step):
    os.environ.update(environment)
    os.dup2(os.open(log_file, os.O_WRONLY | os.O_APPEND), 2)
    steps = itertools.count(1)

    @event.listens_for(Pool, "checkin")
    def count_step(*_):
        if next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    importlib.import_module(f"daemons.{name}").main(list(map(str, command)))
