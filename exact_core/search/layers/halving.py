"""Asynchronous successive halving (Li et al., 2020): many designs get a little, and few get much.

A promotion waits until three more trials have ended on its rung. Otherwise the first, poor
designs would use up the costly rungs.
"""

from collections.abc import Sequence
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from exact_core.search.layers.design import Design

REDUCTION = 3
# Thousands of hosts fill a rung with thousands of trials, so it keeps only the best, which are
# parents, and the best of those that wait for their promotion.
_KEPT = 24


class Entry(Struct, frozen=True):
    """A trial that has ended, and its genome's number and its operations a second."""

    loss: float
    number: int
    design: Design
    speed: float
    is_promoted: bool = False


class Rung(Struct, frozen=True):
    """Trials of one length. `best` has the lowest loss first."""

    best: tuple[Entry, ...] = ()
    ended: int = 0
    promoted: int = 0

    def with_entry(self, entry: Entry) -> Self:
        best = sorted((*self.best, entry), key=lambda it: (it.loss, it.number))
        waiting = [it for it in best[_KEPT:] if not it.is_promoted]
        return replace(self, best=(*best[:_KEPT], *waiting[:_KEPT]), ended=self.ended + 1)

    def next_up(self, *, at_once: bool = False) -> Entry | None:
        """Returns the best that has not been promoted, if its time has come."""
        if not at_once and self.ended < REDUCTION * (self.promoted + 1):
            return None
        leading = self.best[: max(self.ended // REDUCTION, 1) + at_once]
        return next((entry for entry in leading if not entry.is_promoted), None)

    def promoting(self, entry: Entry) -> Self:
        best = (replace(it, is_promoted=True) if it == entry else it for it in self.best)
        return replace(self, best=tuple(best), promoted=self.promoted + 1)


def ranking(rungs: Sequence[Rung]) -> list[Entry]:
    """Returns each design's longest trial: first the best of each rung from the top, and so on."""
    found: dict[Design, tuple[int, int, Entry]] = {}
    for depth, rung in enumerate(reversed(rungs)):
        for place, entry in enumerate(rung.best):
            found.setdefault(entry.design, (place, depth, entry))
    return [entry for *_, entry in sorted(found.values(), key=lambda it: it[:2])]
