"""What a federation has done so far. Nothing here writes to the store."""

from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection, select

from daemons.master.federation.federation import Federation, FederationError
from daemons.master.federation.ledger import Ledger
from daemons.master.federation.silos import get_silo
from daemons.master.federation.turns import Outcome
from daemons.store.tables import federations as tables


@dataclass(frozen=True)
class Round:
    number: int
    opened_at: float
    closed_at: float
    silos: dict[int, Outcome]


def rounds(federation: Federation, first: int = 1) -> list[Round]:
    """The closed rounds from the `first` on."""

    def load(connection: Connection) -> list[Round]:
        closed = connection.execute(
            select(tables.rounds)
            .filter_by(federation_id=federation.id)
            .where(tables.rounds.c.number >= first, tables.rounds.c.closed_at.is_not(None))
            .order_by(tables.rounds.c.number)
        )
        found = {row.number: Round(row.number, row.opened_at, row.closed_at, {}) for row in closed}
        for turn in connection.execute(
            select(tables.turns)
            .filter_by(federation_id=federation.id)
            .where(tables.turns.c.round >= first, tables.turns.c.outcome.is_not(None))
            .order_by(tables.turns.c.round, tables.turns.c.silo)
        ):
            found[turn.round].silos[turn.silo] = msgspec.json.decode(turn.outcome, type=Outcome)
        return list(found.values())

    return federation.store.read(load)


def optimizer_file(federation: Federation, silo: int | None = None) -> bytes:
    """After the last closed round: a silo's own mixture, or by default the FedAvg of all."""

    def load(connection: Connection) -> bytes:
        ledger = Ledger.stored(connection, federation.id)
        digest = ledger.optimizer if silo is None else get_silo(federation, silo).optimizer
        if not ledger.rounds_done:
            raise FederationError(f"federation {federation.name!r} has not finished a round yet")
        return federation.file(digest)

    return federation.store.read(load)
