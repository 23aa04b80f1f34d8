"""Watching, pausing, cancelling and resuming a federation."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection

from daemons.master.federation.dispatching import renew
from daemons.master.federation.federation import Federation, FederationError
from daemons.master.federation.ledger import Ledger
from daemons.master.federation.rounds import discard_results, open_round
from daemons.master.federation.silos import list_silos
from daemons.master.federation.turns import open_turns
from exact_core.federated.settings import MAX_ROUNDS

State = Literal["enrolling", "running", "interrupted", "paused", "cancelled", "finished"]


@dataclass(frozen=True)
class Progress:
    """`answered` counts the silos whose result for the open round is in.

    A local federation is `interrupted` while no process runs it. One on BOINC is `enrolling`
    while a private silo has no host.
    """

    state: State
    rounds_done: int
    rounds: int
    answered: int
    deadline: float | None


def progress(federation: Federation) -> Progress:
    def load(connection: Connection) -> Progress:
        ledger = Ledger.stored(connection, federation.id)
        answered = sum(turn.result is not None for turn in open_turns(federation))
        state = _state(federation, ledger)
        return Progress(state, ledger.rounds_done, ledger.rounds, answered, ledger.deadline)

    return federation.store.read(load)


def pause(federation: Federation) -> None:
    """Stops the deadline and the handing out of jobs. Results are still taken in."""

    def stop(connection: Connection) -> None:
        ledger = Ledger.stored(connection, federation.id)
        if ledger.has_ended:
            raise FederationError(
                f"federation {federation.name!r} is {ledger.state}, so there is nothing to pause"
            )
        ledger.state, ledger.deadline = "paused", None
        ledger.save(connection)

    federation.store.write(stop)


def cancel(federation: Federation) -> None:
    """Ends the federation for good. The optimizers of its last closed round stay."""

    def end(connection: Connection) -> None:
        discard_results(connection, federation)
        ledger = Ledger.stored(connection, federation.id)
        ledger.state, ledger.deadline = "cancelled", None
        ledger.save(connection)

    federation.store.write(end)


def resume(federation: Federation, rounds: int | None = None) -> None:
    """Lets the federation go on, to a new total of `rounds` if that is given."""

    def go_on(connection: Connection) -> None:
        ledger = Ledger.stored(connection, federation.id)
        if ledger.state == "cancelled":
            raise FederationError(
                f"federation {federation.name!r} was cancelled, and cannot be resumed"
            )
        ledger.rounds = rounds or ledger.rounds
        if not ledger.rounds_done < ledger.rounds <= MAX_ROUNDS:
            raise FederationError(
                f"federation {federation.name!r} has done {ledger.rounds_done:,} rounds; give a "
                f"total of {ledger.rounds_done + 1:,} to {MAX_ROUNDS:,} with --rounds"
            )
        if ledger.state == "finished":
            open_round(connection, federation, ledger)
        elif federation.engine == "boinc":
            renew(connection, federation, ledger)
        ledger.state = "running"
        ledger.save(connection)

    federation.store.write(go_on)


def _state(federation: Federation, ledger: Ledger) -> State:
    if ledger.state != "running":
        return ledger.state
    if federation.engine == "local":
        return "running" if ledger.live_runner else "interrupted"
    return "enrolling" if any(silo.lacks_host for silo in list_silos(federation)) else "running"
