"""Decoding on all cores."""

import multiprocessing
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import loky

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Threads start at once, and serve for large files. Small ones spend their time in Python.
_WORTH_PROCESSES = 4000
_ITEMS_A_MESSAGE = 64
_IDLE_SECONDS = 30  # Bounds the life of a worker whose parent was killed.


@contextmanager
def all_cores(items: int) -> Iterator[Executor]:
    """Yield a pool for so many items.

    Its processes are loky's, which do not import the caller's script again.
    """
    cores = loky.cpu_count()
    pool: Any
    may_have_children = not multiprocessing.current_process().daemon
    if cores == 1 or items < _WORTH_PROCESSES or not may_have_children:
        pool = ThreadPoolExecutor(cores)
        stop = partial(pool.shutdown, cancel_futures=True)
    else:
        pool = loky.ProcessPoolExecutor(cores, timeout=_IDLE_SECONDS, initializer=_quieten)
        stop = partial(pool.shutdown, kill_workers=True)
    try:
        yield pool
    finally:
        stop()


def map_quietly(
    pool: Executor, function: Callable[[_Item], _Result], items: Sequence[_Item]
) -> list[_Result]:
    """Map `function` over the items in the pool, without the libraries' warnings.

    Those are of odd metadata, and of sizes that are checked here.

    Where it returns an exception, it is called again while the pool is idle. A library may fail on
    a sound file for running beside another thread, as NumPy does on early Python 3.11 (gh-106905).
    """
    step = 1 if isinstance(pool, ThreadPoolExecutor) else _ITEMS_A_MESSAGE
    with warnings.catch_warnings(action="ignore"):
        # Not `pool.map`: on Ctrl-C that cancels its futures, which loky then trips over.
        runs = [items[start : start + step] for start in range(0, len(items), step)]
        futures = [pool.submit(_each, function, run) for run in runs]
        results = [result for future in futures for result in future.result()]
        return [
            function(item) if isinstance(result, Exception) else result
            for item, result in zip(items, results, strict=True)
        ]


def _each(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    return list(map(function, items))


def _quieten() -> None:
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
