"""Watching, pausing, cancelling and resuming a search."""

import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from daemons.master.claim import current_ledger
from daemons.master.errors import SearchError
from daemons.master.ledger import NO_BUDGET, Budget
from daemons.master.results import give_up, in_flight
from daemons.master.search import Search

__all__ = ["Budget", "Progress", "State", "cancel", "pause", "progress", "resume"]

State = Literal["running", "interrupted", "paused", "cancelled", "finished"]


@dataclass(frozen=True)
class Progress:
    """A local search is `interrupted` while no process runs it. `seconds` is running time."""

    state: State
    budget: Budget
    evaluated: int
    in_flight: int
    given_up: int
    seconds: float


def progress(search: Search) -> Progress:
    ledger = search.store.read(lambda connection: current_ledger(connection, search))
    unattended = search.engine == "local" and ledger.runner is None
    return Progress(
        state="interrupted" if ledger.state == "running" and unattended else ledger.state,
        budget=Budget(ledger.budget_genomes, ledger.budget_minutes),
        evaluated=ledger.evaluated,
        in_flight=ledger.in_flight,
        given_up=ledger.given_up,
        seconds=ledger.seconds,
    )


def pause(search: Search) -> None:
    """Stops the clock and the handing out of jobs. Results are still taken in."""
    search.store.write(lambda connection: _stop(connection, search, "paused"))


def cancel(search: Search) -> None:
    """Ends the search for good and gives up its jobs in flight. What it has found stays."""

    def end(connection: Connection) -> None:
        _stop(connection, search, "cancelled")
        for number in in_flight(search):
            give_up(search, number, "the search was cancelled")

    search.store.write(end)


def resume(search: Search, budget: Budget = NO_BUDGET) -> None:
    """Lets the search go on. A limit that `budget` gives replaces the old total.

    Given one kind of limit, a spent limit of the other kind is lifted.
    """

    def go_on(connection: Connection) -> None:
        ledger = current_ledger(connection, search)
        if ledger.state == "cancelled":
            raise SearchError(f"search {search.name!r} was cancelled, and cannot be resumed")
        if budget.genomes or (budget.minutes and ledger.genomes_are_spent):
            ledger.budget_genomes = budget.genomes
        if budget.minutes or (budget.genomes and ledger.minutes_are_spent):
            ledger.budget_minutes = budget.minutes
        if ledger.is_spent:
            done = f"{ledger.evaluated:,} genomes in {ledger.seconds / 60:.1f} minutes"
            option = "--genomes" if ledger.genomes_are_spent else "--minutes"
            raise SearchError(
                f"search {search.name!r} has spent its budget ({done}); "
                f"give a larger total with {option}"
            )
        ledger.state = "running"
        if search.engine == "boinc" or ledger.runner is not None:
            ledger.clock_at = time.time()
        ledger.save(connection)

    search.store.write(go_on)


def _stop(connection: Connection, search: Search, state: Literal["paused", "cancelled"]) -> None:
    ledger = current_ledger(connection, search)
    if state == "paused" and ledger.state in ("cancelled", "finished"):
        raise SearchError(f"search {search.name!r} is {ledger.state}, so there is nothing to pause")
    ledger.state = state
    ledger.save(connection)
