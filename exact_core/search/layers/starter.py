"""Choosing a race's next trial, and when there is no time for another."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from exact_core.genome.recipe import Hyperparameters
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_EPOCHS
from exact_core.search.budget import Spent, Usage
from exact_core.search.layers import breeding, rationing, sizing
from exact_core.search.layers.design import Design, Space
from exact_core.search.layers.halving import Entry, ranking
from exact_core.search.layers.race import Heat, Race
from exact_core.search.layers.schedule import MOST_TIMES_USUAL_JOB
from exact_core.search.problem import Problem
from exact_core.search.strategy import Proposal

_REMEMBERED_DESIGNS = 300
_ATTEMPTS = 30
# After so many round trips, the usual design's job is taken to be lost.
_PATIENCE = 3


class _Start(NamedTuple):
    heat: Heat
    operators: tuple[str, ...]
    parents: tuple[Entry, ...]


@dataclass(frozen=True)
class Starter:
    """`usual` is the usual design with the augmentations that have been found to suit it.

    A pretrained network takes its place, and then the usual layout is the first of the others.
    """

    problem: Problem
    space: Space
    usual: Design
    usual_recipe: Hyperparameters

    def ask(self, race: Race, usage: Usage) -> tuple[Race, Proposal | None]:
        """Returns no proposal once the race has ended."""
        left = rationing.share_for_trials(race.steepness) - usage.share
        if len(race.usual) <= race.top:
            left = rationing.LARGEST_SHARE - usage.share
        found = self._next(race, usage, left) if left > 0 else None
        if not found:
            return replace(race, end=Spent(usage.taken, usage.seconds)), None
        race, start = found
        return race, self._proposal(race, start)

    def _next(self, race: Race, usage: Usage, left: float) -> tuple[Race, _Start] | None:
        """Chooses the next trial, of which only those are worth it that can still reach the top."""
        waited = usage.issued - (race.usual_job or 0)
        is_due = not (race.usual_job and usage.in_flight) or waited > _PATIENCE * usage.concurrency
        if len(race.usual) <= race.top and is_due:
            heat = Heat(self.usual, len(race.usual), is_usual=True)
            operators = "promotion" if race.usual else "first_population"
            race = replace(race, usual_job=usage.issued + 1)
            return race, _Start(heat, (operators,), race.usual[-1:])

        rungs = range(len(race.rungs))
        open_rungs = [it for it in rungs if race.ration.share_to_top(it, usage) <= left]
        if promotion := _promotion(race, open_rungs, at_once=0 not in open_rungs):
            return promotion
        if not (open_rungs or usage.in_flight):
            return None
        new = (it for it in self._children(race, usage) if self._is_new(race, it.heat))
        if (start := next(new, None)) is None:
            return None
        heat = replace(start.heat, rung=max(start.heat.rung, min(open_rungs, default=0)))
        recent = (*race.recent, _checksum(heat.design))[-_REMEMBERED_DESIGNS:]
        return replace(race, designs=race.designs + 1, recent=recent), start._replace(heat=heat)

    def _children(self, race: Race, usage: Usage) -> Iterator[_Start]:
        # A weak network minds no change, and time mostly has a direction.
        is_image = not self.space.data.shape.is_signal
        symmetries = {"flip": self.usual.flip, "turns": self.usual.turns} if is_image else {}
        plain = self.space.changed(self.space.usual, symmetries)
        first = breeding.first_population(self.space, plain)
        first = [plain, *first] if self.problem.is_pretrained else first
        if race.designs < len(first):
            yield from (_Start(Heat(it, 0), ("first_population",), ()) for it in first)
        entries, stream = ranking(race.rungs), Stream(self.problem.seed, "breeding", usage.issued)
        designs = [entry.design for entry in entries]
        # Many hosts ask before results are in, and then the first population are the parents.
        is_early = len(designs) < len(first)
        for _ in range(_ATTEMPTS):
            ranked = [stream.choice(first)] if is_early else designs
            child = breeding.bred(self.space, ranked, stream)
            parents = () if is_early else tuple(entries[place] for place in child.parents)
            # Augmentation pays only in longer trials, so it is tried where its parent stands.
            rung = 0
            if parents and child.design.layout == parents[0].design.layout:
                rung = max(n for n, it in enumerate(race.rungs) if parents[0] in it.best)
            yield _Start(Heat(child.design, min(rung, race.top - 1)), child.operators, parents)

    def _is_new(self, race: Race, heat: Heat) -> bool:
        is_known = heat.design == self.usual or _checksum(heat.design) in race.recent
        return not is_known and self.space.allows(heat.design)

    def _proposal(self, race: Race, start: _Start) -> Proposal:
        heat, space = start.heat, self.space
        genome, weights = space.genome(heat.design), Weights()
        if heat.is_usual and self.problem.given_genome:
            genome, weights = self.problem.given_genome, self.problem.loader.starting_weights()
        recipe = heat.design.recipe(space.settings.hyperparameters)
        recipe = self.usual_recipe if heat.is_usual else recipe
        plan = heat.design.augmenting(sizing.usual_plan(space.settings, space.data))
        plan = sizing.within_limit(plan, genome, space.settings)
        like = start.parents or race.rungs[0].best
        speed = min((entry.speed for entry in like[:2]), default=race.ration.speed)
        work, most = race.ration.seconds[heat.rung] * speed, MAX_EPOCHS * space.data.training_images
        if race.ration.is_timed and not like:  # No job has shown the workers' speed yet.
            usual_job = plan.epochs * plan.epoch_images(space.data.training_images)
            most = MOST_TIMES_USUAL_JOB * usual_job
        return Proposal(
            genome,
            self.problem.lasting(genome, plan, recipe, work, most),
            recipe,
            weights,
            parents=tuple(entry.number for entry in start.parents),
            operators=start.operators,
            memo=msgspec.json.encode(heat).decode(),
        )


def _promotion(race: Race, targets: list[int], *, at_once: bool) -> tuple[Race, _Start] | None:
    """Promotes a design to one of these rungs. `at_once` is for when no new one could follow."""
    for target in sorted(filter(None, targets), reverse=not at_once):
        below = race.rungs[target - 1]
        if entry := below.next_up(at_once=at_once):
            start = _Start(Heat(entry.design, target), ("promotion",), (entry,))
            return race.with_rung(target - 1, below.promoting(entry)), start
    return None


def _checksum(design: Design) -> int:
    return zlib.crc32(msgspec.json.encode(design))
