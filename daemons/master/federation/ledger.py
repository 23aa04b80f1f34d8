"""The part of a federation that changes."""

from dataclasses import asdict, dataclass
from typing import Literal, Self

from sqlalchemy import Connection, select

from daemons.master.runners import Runner
from daemons.store.tables.federations import federation_ledgers


@dataclass(kw_only=True)
class Ledger:
    """`optimizer` and `comparison` name blobs.

    deadline: of the open round on BOINC; None while its clock stands.
    runner, heard_at: the local process that runs the federation, and its last sign of life.
    staged: whether the BOINC project's folder may hold files of this federation.
    """

    federation_id: int
    state: Literal["running", "paused", "cancelled", "finished"] = "running"
    rounds_done: int = 0
    rounds: int
    deadline: float | None = None
    optimizer: str
    comparison: str | None = None
    runner: str | None = None
    heard_at: float | None = None
    staged: bool = False

    @classmethod
    def stored(cls, connection: Connection, federation_id: int) -> Self:
        query = select(federation_ledgers).filter_by(federation_id=federation_id)
        return cls(**connection.execute(query).one()._asdict())

    def save(self, connection: Connection) -> None:
        update = federation_ledgers.update().filter_by(federation_id=self.federation_id)
        connection.execute(update, asdict(self))

    @property
    def has_ended(self) -> bool:
        return self.state in ("cancelled", "finished")

    @property
    def open_round(self) -> int | None:
        return None if self.has_ended else self.rounds_done + 1

    @property
    def live_runner(self) -> Runner | None:
        runner = Runner.decode(self.runner) if self.runner else None
        return runner if runner and runner.is_alive(self.heard_at) else None
