"""What a search may spend, and what it has spent."""

import math
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr

from exact_core.errors import SettingsError
from exact_core.search.settings import MAX_GENOMES

# One core with AVX2. Not measured here, so that a command gives the same search on any machine.
HOST_OPERATIONS_PER_SECOND = 25e9
# With fewer, a few hosts that never answer would hold a search up until their deadline.
ALWAYS_IN_FLIGHT = 10
_MOMENT_MINUTES, _MOST_MINUTES = 1e-3, 100 * 365 * 1440


class Budget(Struct, frozen=True):
    """Totals over a search's life. It ends with whichever runs out first."""

    genomes: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if self.genomes is not None and not 1 <= self.genomes <= MAX_GENOMES:
            raise SettingsError(
                f"the budget must be 1 to {MAX_GENOMES:,} genomes, not {self.genomes}"
            )
        if self.minutes is not None and not 0 < self.minutes <= _MOST_MINUTES:
            raise SettingsError(
                f"the budget must be more than 0 minutes, and at most a century, not {self.minutes}"
            )
        # A caller's numbers may be NumPy's, which JSON cannot hold.
        force_setattr(self, "genomes", self.genomes and math.ceil(self.genomes))
        force_setattr(self, "minutes", self.minutes and float(self.minutes))

    @property
    def seconds(self) -> float:
        return 60 * (self.minutes or math.inf)


NO_BUDGET = Budget()


class Spent(NamedTuple):
    genomes: int
    seconds: float


class Usage(NamedTuple):
    """How much of its budget a search has used. This is a strategy's only view of time.

    issued: the jobs so far. The next one's genome gets the number after it.
    concurrency: how many jobs are usually in flight together.
    host_speed: the operations a second of a usual volunteer.
    overload: how many times longer jobs must be for the server to keep up with their results.
    """

    budget: Budget
    seconds: float = 0.0
    issued: int = 0
    evaluated: int = 0
    in_flight: int = 0
    concurrency: int = 1
    host_speed: float = HOST_OPERATIONS_PER_SECOND
    overload: float = 1.0

    @property
    def taken(self) -> int:
        """The genomes that count towards the budget, which lost ones do not."""
        return self.evaluated + self.in_flight

    @property
    def genomes_left(self) -> float:
        """How many more may be issued."""
        return (self.budget.genomes or math.inf) - self.taken

    @property
    def seconds_left(self) -> float:
        return self.budget.seconds - self.seconds

    @property
    def share(self) -> float:
        """Of the budget that is nearer its end, with the jobs in flight."""
        return max(
            self.taken / (self.budget.genomes or math.inf), self.seconds / self.budget.seconds
        )

    def after(self, spent: Spent) -> "Usage":
        """Returns the usage of what was left of the budget once that much was spent."""
        genomes, minutes = self.budget.genomes, self.budget.minutes
        rest = Budget(
            genomes and max(genomes - spent.genomes, 1),
            minutes and max(minutes - spent.seconds / 60, _MOMENT_MINUTES),
        )
        evaluated = max(self.evaluated - spent.genomes, 0)
        return self._replace(budget=rest, seconds=self.seconds - spent.seconds, evaluated=evaluated)
