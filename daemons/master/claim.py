"""One local runner at a time for each search."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from daemons.master.errors import SearchError
from daemons.master.ledger import Ledger
from daemons.master.runners import Runner
from daemons.master.search import Search
from daemons.store.errors import StoreError

_TICK_SECONDS = 2.0


def current_ledger(connection: Connection, search: Search) -> Ledger:
    """The ledger as of now; the clock of a runner that died stands at its last sign of life."""
    ledger = Ledger.stored(connection, search.id)
    if ledger.runner is not None and not Runner.decode(ledger.runner).is_alive(ledger.clock_at):
        ledger.runner = ledger.clock_at = None
    ledger.settle()
    return ledger


@contextmanager
def claim(search: Search) -> Iterator[Callable[[], None]]:
    """Makes this process the search's runner, and runs the clock of its time budget.

    Call the function that it yields every few seconds: that saves the clock, and shows other
    machines that the runner lives.
    """
    if search.engine != "local":
        raise SearchError(f"search {search.name!r} runs on BOINC, not on this machine")
    me = Runner.this_process().encode()
    ticked_at = time.monotonic()

    def hold(connection: Connection) -> None:
        ledger = current_ledger(connection, search)
        if ledger.runner is not None and ledger.runner != me:
            other = Runner.decode(ledger.runner)
            raise SearchError(f"search {search.name!r} is being run by {other}")
        ledger.runner, ledger.clock_at = me, time.time()
        ledger.save(connection)

    def let_go(connection: Connection) -> None:
        ledger = current_ledger(connection, search)
        if ledger.runner == me:
            ledger.runner = ledger.clock_at = None
            ledger.save(connection)

    def tick() -> None:
        nonlocal ticked_at
        if time.monotonic() - ticked_at >= _TICK_SECONDS:
            search.store.write(hold)
            ticked_at = time.monotonic()

    search.store.write(hold)
    try:
        yield tick
    finally:
        # If the store has failed, the claim ends with this process.
        with suppress(StoreError):
            search.store.write(let_go)
