"""One local runner at a time for each federation."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection

from daemons.master.federation.federation import Federation, FederationError
from daemons.master.federation.ledger import Ledger
from daemons.master.runners import SILENCE_SECONDS, Runner
from daemons.store.errors import StoreError


@contextmanager
def claim(federation: Federation) -> Iterator[Callable[[], None]]:
    """Makes this process the runner. Call what it yields often, to show that the runner lives."""
    me = Runner.this_process()

    def hold(connection: Connection) -> float:
        ledger = Ledger.stored(connection, federation.id)
        if (runner := ledger.live_runner) not in (None, me):
            raise FederationError(f"federation {federation.name!r} is being run by {runner}")
        ledger.runner, ledger.heard_at = me.encode(), time.time()
        ledger.save(connection)
        return time.monotonic()

    def let_go(connection: Connection) -> None:
        ledger = Ledger.stored(connection, federation.id)
        if ledger.live_runner == me:
            ledger.runner = ledger.heard_at = None
            ledger.save(connection)

    held_at = federation.store.write(hold)

    def tick() -> None:
        nonlocal held_at
        if time.monotonic() - held_at > SILENCE_SECONDS / 4:
            held_at = federation.store.write(hold)

    try:
        yield tick
    finally:
        # If the store has failed, the claim ends with this process.
        with suppress(StoreError):
            federation.store.write(let_go)
