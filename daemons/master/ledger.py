"""The part of a search that changes: its state, budget, counters and clock."""

import math
import time
from dataclasses import asdict, dataclass, fields
from typing import Literal, Self

from sqlalchemy import Connection, select

from daemons.master.errors import SearchError
from daemons.master.runners import SILENCE_SECONDS
from daemons.store.tables.searches import ledgers
from exact_core.evolution.settings import MAX_GENOMES


@dataclass(frozen=True)
class Budget:
    """Totals over a search's life. It ends with whichever runs out first."""

    genomes: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if self.genomes is not None and not 1 <= self.genomes <= MAX_GENOMES:
            raise SearchError(
                f"the budget must be 1 to {MAX_GENOMES:,} genomes, not {self.genomes}"
            )
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise SearchError(f"the budget must be more than 0 minutes, not {self.minutes}")


NO_BUDGET = Budget()


@dataclass(kw_only=True)
class Ledger:
    """`seconds` is the running time up to `clock_at`, which is None while the clock stands."""

    search_id: int
    state: Literal["running", "paused", "cancelled", "finished"] = "running"
    budget_genomes: int | None
    budget_minutes: float | None
    issued: int = 0
    evaluated: int = 0
    given_up: int = 0
    placeholders: int = 0
    next_node: int
    seconds: float = 0.0
    clock_at: float | None = None
    runner: str | None = None

    @classmethod
    def stored(cls, connection: Connection, search_id: int) -> Self:
        columns = [ledgers.c[field.name] for field in fields(cls)]
        return cls(
            **connection.execute(select(*columns).filter_by(search_id=search_id)).one()._asdict()
        )

    def save(self, connection: Connection) -> None:
        self.settle()
        connection.execute(ledgers.update().filter_by(search_id=self.search_id), asdict(self))

    @property
    def in_flight(self) -> int:
        return self.issued - self.evaluated - self.given_up

    @property
    def wants_more(self) -> bool:
        room = self.budget_genomes is None or self.evaluated + self.in_flight < self.budget_genomes
        return self.state == "running" and room

    @property
    def seconds_left(self) -> float:
        return self._budget_seconds - self.seconds

    @property
    def genomes_are_spent(self) -> bool:
        return self.budget_genomes is not None and self.evaluated >= self.budget_genomes

    @property
    def minutes_are_spent(self) -> bool:
        """However short the time, a local runner may wait for its first result."""
        return self.seconds >= self._budget_seconds and (self.evaluated > 0 or self.runner is None)

    @property
    def is_spent(self) -> bool:
        return self.genomes_are_spent or self.minutes_are_spent

    def settle(self) -> None:
        """Brings the clock up to now, and finishes the search if its budget is spent."""
        if self.clock_at is not None:
            now = time.time()
            passed = max(now - self.clock_at, 0.0)
            if self.runner is not None:
                passed = min(passed, SILENCE_SECONDS)
            self.seconds = min(self.seconds + passed, max(self.seconds, self._budget_seconds))
            self.clock_at = now
        if self.state != "cancelled" and self.is_spent:
            self.state = "finished"
        if self.state != "running":
            self.clock_at = None

    @property
    def _budget_seconds(self) -> float:
        return 60 * (self.budget_minutes or math.inf)
