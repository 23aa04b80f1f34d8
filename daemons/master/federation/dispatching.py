"""The rules for rounds on BOINC, where silos can be late, fail or vanish."""

import time

from sqlalchemy import Connection, select

from daemons.master.federation.federation import Federation, FederationError, list_federations
from daemons.master.federation.ledger import Ledger
from daemons.master.federation.rounds import close_round
from daemons.master.federation.silos import Silo, get_silo, list_silos, update_silo
from daemons.master.federation.turns import Turn, open_turns, update_turn
from daemons.store.database import Store
from daemons.store.tables.federations import federation_ledgers

_LONGEST_PROBLEM = 1000


def active_federations(store: Store) -> list[Federation]:
    """Those on BOINC that have not ended, or still have files in the project's folder."""
    ledger = federation_ledgers.c
    query = select(ledger.federation_id).where(
        ledger.staged | ledger.state.in_(["running", "paused"])
    )

    def find(connection: Connection) -> list[Federation]:
        ids = sorted(connection.scalars(query))
        return [found for each in ids for found in list_federations(store, id=each, engine="boinc")]

    return store.read(find)


def mark_staged(federation: Federation, staged: bool) -> None:
    update = (
        federation_ledgers.update().filter_by(federation_id=federation.id).values(staged=staged)
    )
    federation.store.write(lambda connection: connection.execute(update))


def enrol(federation: Federation, number: int, host: int) -> None:
    """Pins a private silo to a host, or moves it. The silo gets a fresh set of attempts."""

    def pin(connection: Connection) -> None:
        silo = get_silo(federation, number)
        if not silo.private:
            raise FederationError(f"silo {number} is not private, so it needs no host")
        for other in list_silos(federation, host=host):
            if other.number != number:
                raise FederationError(
                    f"host {host} has silo {other.number} already; "
                    "a host can hold only one silo of a federation"
                )
        update_silo(connection, federation, number, host=host)
        for turn in open_turns(federation, silo=number, result=None):
            kept = turn.workunit if host == silo.host else None
            update_turn(connection, federation, turn, workunit=kept, failures=0, problem=None)

    federation.store.write(pin)


def due_turns(federation: Federation) -> list[tuple[Turn, Silo]]:
    """Those that need a workunit now. None does until every private silo has its host."""

    def find(connection: Connection) -> list[tuple[Turn, Silo]]:
        silos = list_silos(federation)
        running = Ledger.stored(connection, federation.id).state == "running"
        if not running or any(silo.lacks_host for silo in silos):
            return []
        return [
            (turn, silos[turn.silo - 1])
            for turn in open_turns(federation, result=None, workunit=None)
            if not is_given_up(federation, turn)
        ]

    return federation.store.read(find)


def is_given_up(federation: Federation, turn: Turn) -> bool:
    return turn.failures >= federation.policy.attempts


def adopt(federation: Federation, turn: Turn, silo: Silo, workunit: str) -> None:
    """Makes `workunit` the turn's own, unless the turn or its host has changed since it was due.

    The round's first workunit starts its clock.
    """

    def record(connection: Connection) -> None:
        unchanged = open_turns(federation, silo=turn.silo) == [turn]
        if not unchanged or get_silo(federation, silo.number).host != silo.host:
            return
        update_turn(connection, federation, turn, workunit=workunit)
        ledger = Ledger.stored(connection, federation.id)
        if ledger.deadline is None and ledger.state == "running":
            ledger.deadline = time.time() + federation.policy.deadline_seconds
            ledger.save(connection)

    federation.store.write(record)


def drop(federation: Federation, workunit: str, problem: str | None = None) -> None:
    """Frees the workunit's turn, if it has one. With a `problem`, that uses up an attempt."""

    def record(connection: Connection) -> None:
        for turn in open_turns(federation, workunit=workunit):
            update_turn(connection, federation, turn, workunit=None)
            if problem is not None:
                cause = problem[:_LONGEST_PROBLEM]
                update_turn(connection, federation, turn, failures=turn.failures + 1, problem=cause)

    federation.store.write(record)


def note_problem(federation: Federation, turn: Turn, problem: str) -> None:
    """Says why a turn has no workunit. It stays due."""
    federation.store.write(lambda c: update_turn(c, federation, turn, problem=problem))


def renew(connection: Connection, federation: Federation, ledger: Ledger) -> None:
    """Gives a round that is under way a new deadline, and its silos new attempts."""
    turns = open_turns(federation)
    for turn in turns:
        update_turn(connection, federation, turn, failures=0)
    under_way = any(turn.workunit or turn.result for turn in turns)
    ledger.deadline = time.time() + federation.policy.deadline_seconds if under_way else None


def keep_time(federation: Federation) -> str | None:
    """Closes or extends the open round if it has waited enough, and says what it did.

    It has waited enough at its deadline, or once every silo has answered or been given up.
    """

    def decide(connection: Connection) -> str | None:
        ledger, turns = Ledger.stored(connection, federation.id), open_turns(federation)
        if ledger.state != "running" or ledger.deadline is None:
            return None
        answered = sum(turn.result is not None for turn in turns)
        tally = f"{answered} of {len(turns)} silos"
        overdue = time.time() >= ledger.deadline
        awaited = any(not turn.result and not is_given_up(federation, turn) for turn in turns)
        if answered >= federation.policy.min_silos and (overdue or not awaited):
            close_round(connection, federation)
            return f"round {ledger.open_round} closed with {tally}"
        if not overdue:
            return None
        renew(connection, federation, ledger)
        ledger.save(connection)
        return f"round {ledger.open_round} has only {tally}, so it gets a new deadline"

    return federation.store.write(decide)
