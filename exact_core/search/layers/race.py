"""The state of the race of designs, which decides what the rest of the budget trains.

The usual design climbs every rung. It leads until another beats it on the top one, beyond luck.
Only the leader is in the population, so a search that stops early still has its model.
"""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from exact_core.data.notes import counted
from exact_core.search.budget import Spent
from exact_core.search.history import History
from exact_core.search.layers.design import Design
from exact_core.search.layers.halving import Entry, Rung
from exact_core.search.layers.rationing import Ration
from exact_core.search.population import Member


class Heat(Struct, frozen=True):
    """What a trial is. It travels as its job's memo."""

    design: Design
    rung: int
    is_usual: bool = False

    @classmethod
    def of(cls, memo: str) -> "Heat":
        return msgspec.json.decode(memo, type=cls)


class Race(Struct, frozen=True, kw_only=True):
    """The state of the race.

    usual: the usual design's trials so far, one for each rung. `usual_job` is its next.
    steepness: of its learning curve, once it has reached the top.
    designs: how many others have been tried. `recent` has checksums of the latest.
    challenger: the leader, unless that is the usual design.
    end: what the search had spent when the race ended.
    """

    ration: Ration
    rungs: tuple[Rung, ...]
    usual: tuple[Entry, ...] = ()
    usual_job: int | None = None
    steepness: float = 0.0
    designs: int = 0
    recent: tuple[int, ...] = ()
    challenger: Entry | None = None
    end: Spent | None = None

    @property
    def top(self) -> int:
        return len(self.rungs) - 1

    @property
    def leader(self) -> Entry | None:
        return self.challenger or (self.usual[-1] if self.usual else None)

    def leader_in(self, history: History) -> Member | None:
        """Returns the leader as a member, unless its result was forged or has been improved on."""
        members = history.population().members
        return next((it for it in members if self.leader and it.number == self.leader.number), None)

    def account(self, usual: str) -> str:
        """`usual` is the word for the network that the others have to beat."""
        trials = sum(rung.ended for rung in self.rungs)
        tried = f"{counted(self.designs + 1, 'design')} had {counted(trials, 'trial')}"
        if not self.challenger:
            beaten = "was better" if self.end else "has been better yet"
            return f"{tried}, and none {beaten} than the {usual} network beyond luck"
        if len(self.usual) <= self.top:
            return f"{tried}, and one leads the {usual} network, whose longest trial is missing"
        best = "winner" if self.end else "leader"
        return (
            f"{tried}, and the {best}'s calibrated validation loss was {self.challenger.loss:.3f}, "
            f"where the {usual} network had {self.usual[-1].loss:.3f} after as much training"
        )

    def with_rung(self, place: int, rung: Rung) -> "Race":
        return replace(self, rungs=(*self.rungs[:place], rung, *self.rungs[place + 1 :]))
