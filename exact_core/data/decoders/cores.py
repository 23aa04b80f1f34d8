"""Decoding on all cores."""

import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import loky

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Threads start at once, and serve for large files. Small ones spend their time in Python.
_WORTH_PROCESSES = 4000
_ITEMS_A_MESSAGE = 64
_IDLE_SECONDS = 30  # Bounds the life of a worker whose parent was killed.


@contextmanager
def all_cores(items: int) -> Iterator[Executor]:
    """loky's processes, unlike multiprocessing's, do not import the caller's script again."""
    cores = loky.cpu_count()
    if cores == 1 or items < _WORTH_PROCESSES:
        with ThreadPoolExecutor(cores) as threads:
            yield threads
        return
    processes = loky.ProcessPoolExecutor(cores, timeout=_IDLE_SECONDS, initializer=_quieten)
    try:
        yield processes
    finally:
        processes.shutdown(kill_workers=True)


def map_quietly(
    pool: Executor, function: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    """The libraries warn of odd metadata, and of sizes that are checked here."""
    with warnings.catch_warnings(action="ignore"):
        return list(pool.map(function, items, chunksize=_ITEMS_A_MESSAGE))


def _quieten() -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
