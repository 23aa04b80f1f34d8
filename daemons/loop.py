"""The main loop of a daemon, with the flags, signals, stop file and log that BOINC's own have."""

import logging
import signal
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import click
from sqlalchemy.exc import DBAPIError, OperationalError

from daemons.boinc.project import Project
from daemons.boinc.queue import AppQueue
from exact_boinc.store.database import Store
from exact_boinc.store.engines import StoreError, StoreUnavailable
from exact_boinc.studies.lifecycle import AnyStudy
from exact_boinc.studies.volunteers import DaemonName, beat
from exact_core.errors import ExactError

log = logging.getLogger(__name__)

# Errors that say nothing about the item in hand, which is therefore tried again later.
SERVER_FAULTS = (OSError, MemoryError, StoreError)

Shard = tuple[int, int]
WHOLE: Shard = 1, 0

_LOG_LEVELS = {1: logging.ERROR, 2: logging.INFO, 3: logging.DEBUG, 4: logging.DEBUG}
_LONGEST_BACKOFF = 60.0
_STOP_POLL_SECONDS = 0.1
# Short, so that a signal is obeyed during an outage; the loop does the long waiting.
_STORE_PATIENCE_SECONDS = 10.0


class Loop:
    """Repeats a pass until told to stop. A pass that fails is logged and tried again."""

    def __init__(self, project: Project, *, one_pass: bool, sleep_interval: float) -> None:
        self.project = project
        self._one_pass = one_pass
        self._sleep_interval = sleep_interval
        self._signalled = False

    @cached_property
    def store(self) -> Store:
        """The store, opened within a pass so that a daemon can start before the database does."""
        store = Store.open(self.project.store_url)
        store.patience = _STORE_PATIENCE_SECONDS
        return store

    def stopping(self) -> bool:
        """Returns whether the daemon was told to stop. A pass asks this between items."""
        return self._signalled or self.project.stop_file.exists()

    def run(self, do_pass: Callable[[], bool]) -> None:
        """Repeats `do_pass`, which returns whether there may be more to do at once."""
        for number in signal.SIGHUP, signal.SIGTERM, signal.SIGINT:
            signal.signal(number, self._on_signal)
        log.info("Starting")
        backoff = 0.0
        while not self.stopping():
            try:
                busy, backoff = do_pass(), 0.0
            except Exception as error:
                log_fault("The pass failed", error)
                busy, backoff = False, min(2 * backoff or 0.5, _LONGEST_BACKOFF)
            if self._one_pass:
                sys.exit(1 if backoff else 0)
            if not busy:
                self._sleep(backoff or self._sleep_interval)
        log.info("Stopping: %s", "got a signal" if self._signalled else "found stop_daemons")

    def _on_signal(self, *_: object) -> None:
        self._signalled = True

    def _sleep(self, seconds: float) -> None:
        wake_at = time.monotonic() + seconds
        while not self.stopping() and (left := wake_at - time.monotonic()) > 0:
            time.sleep(min(left, _STOP_POLL_SECONDS))


class Daemon(ABC):
    """Serves the studies of one kind, whose workunits are one app's."""

    name: ClassVar[DaemonName]

    def __init__(self, loop: Loop, queue: AppQueue, shard: Shard = WHOLE) -> None:
        self.loop, self.queue, self.shard = loop, queue, shard

    def do_pass(self) -> bool:
        """Does one pass, unless another copy is at work on the same shard."""
        with self.queue.lock(f"{self.name} {self.shard}") as ours:
            if not ours:
                log.debug("Another %s is at work", self.name)
            return ours and self.work()

    @abstractmethod
    def work(self) -> bool:
        """Does one pass's work, and returns whether there may be more to do at once."""

    def is_mine(self, number: int) -> bool:
        return number % self.shard[0] == self.shard[1]

    def serves(self, study: AnyStudy) -> bool:
        return self.is_mine(int(study.tag[1:]))

    def show_life(self) -> None:
        self.loop.store.write(partial(beat, daemon=self.name))


class Every:
    """Spaces out a chore that is too dear for every pass. It is due at once at first."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = time.monotonic()

    def due(self) -> bool:
        if (now := time.monotonic()) < self._next:
            return False
        self._next = now + self._seconds
        return True


def log_fault(context: str, error: Exception) -> None:
    """Logs one line for a fault of the surroundings, and a traceback only for a bug."""
    expected = isinstance(error, ExactError | OSError | DBAPIError)
    cause = error.orig if isinstance(error, DBAPIError) else error
    log.error("%s: %s", context, cause, exc_info=None if expected else error)


@contextmanager
def carrying_on(context: str) -> Iterator[None]:
    """Logs the failure of one item, so that the others go on. An outage ends the pass."""
    try:
        yield
    except (StoreUnavailable, OperationalError):
        raise
    except Exception as error:
        log_fault(context, error)


def _checked_shard(_: click.Context, __: click.Parameter, shard: Shard) -> Shard:
    if shard[1] >= shard[0]:
        raise click.BadParameter("I must be less than N")
    return shard


shard_option = click.option(
    "--mod",
    "shard",
    type=(click.IntRange(min=1), click.IntRange(min=0)),
    default=WHOLE,
    callback=_checked_shard,
    metavar="N I",
    help="Be copy I of N, counted from 0, which share the work.",
)


def daemon_command(main: Callable[..., None]) -> click.Command:
    """Makes a command of `main(loop, **its own options)`."""

    @click.command(help=main.__doc__, params=click.command(main).params)
    @click.option("--project", "root", required=True, type=Path, help="The project's folder.")
    @click.option("--one_pass", is_flag=True, help="Do one pass, then exit.")
    @click.option(
        "--sleep_interval",
        type=click.FloatRange(min=0),
        default=5.0,
        show_default=True,
        help="Seconds to wait when there is nothing to do.",
    )
    @click.option(
        "-d",
        "--debug_level",
        type=click.IntRange(1, 4),
        default=2,
        show_default=True,
        help="1 logs faults, 2 each workunit, 3 each pass, 4 each SQL statement.",
    )
    def command(
        root: Path, one_pass: bool, sleep_interval: float, debug_level: int, **options: Any
    ) -> None:
        _start_log(debug_level)
        try:
            main(Loop(Project(root), one_pass=one_pass, sleep_interval=sleep_interval), **options)
        except ExactError as error:
            raise click.ClickException(str(error)) from error

    return command


def _start_log(debug_level: int) -> None:
    logging.addLevelName(logging.ERROR, "CRITICAL")
    logging.addLevelName(logging.INFO, "normal")
    logging.addLevelName(logging.DEBUG, "debug")
    logging.basicConfig(
        format="%(asctime)s.%(msecs)03d [%(levelname)s] %(message)s", datefmt="%Y-%m-%d %H:%M:%S"
    )
    for package in "daemons", "__main__":
        logging.getLogger(package).setLevel(_LOG_LEVELS[debug_level])
    # The pool mends a lost connection by itself, and the loop reports an outage in one line.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    if debug_level == 4:
        logging.getLogger("sqlalchemy.engine").setLevel(logging.INFO)
