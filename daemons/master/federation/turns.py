"""A turn is one silo's part in one round."""

from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, select

from daemons.master.federation.federation import Federation
from daemons.master.federation.ledger import Ledger
from daemons.store.tables.federations import turns


class Turn(NamedTuple):
    """A turn of the open round.

    workunit: the one workunit on BOINC whose result is wanted; any other is stale.
    failures, problem: how many workunits failed since the deadline was set, and the last cause.
    result: the blob that answers it.
    """

    round: int
    silo: int
    workunit: str | None
    failures: int
    problem: str | None
    result: str | None


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    """What is kept of a turn once its round has closed.

    curve: the loss on the probe set at each step; None if it diverged or no result came.
    shares: how much of each silo's result went into this silo's next optimizer.
    problem: why this silo's result did not count.
    """

    curve: list[float] | None = None
    rows: int | None = None
    restarts: int = 0
    shares: dict[int, float]
    problem: str | None


def open_turns(federation: Federation, **conditions: Any) -> list[Turn]:
    """In the order of the silos; none once the federation has ended."""

    def find(connection: Connection) -> list[Turn]:
        number = Ledger.stored(connection, federation.id).open_round
        query = select(*(turns.c[name] for name in Turn._fields)).order_by(turns.c.silo)
        query = query.filter_by(federation_id=federation.id, round=number, **conditions)
        return [Turn(*row) for row in connection.execute(query)]

    return federation.store.read(find)


def update_turn(connection: Connection, federation: Federation, turn: Turn, **values: Any) -> None:
    update = turns.update().filter_by(federation_id=federation.id, round=turn.round, silo=turn.silo)
    connection.execute(update, values)
