"""The default strategy: a race of designs, and then one long training of its winner.

In that training, with one job at a time, each trains the best genome on and takes its place. Once
two are in flight together, all train a global model.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from exact_core.configuration import Table
from exact_core.data.notes import counted
from exact_core.errors import SettingsError
from exact_core.formats.model import Model
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import LAYERS, Hyperparameters, Plan, recipe_for
from exact_core.genome.weights import Weights
from exact_core.limits import USEFUL_THREADS
from exact_core.search.budget import Budget, Usage
from exact_core.search.history import History, Trial
from exact_core.search.layers import sizing
from exact_core.search.layers.augmentation import Augmentations
from exact_core.search.layers.design import AUGMENTATION_GENES, RECIPE_GENES, Design, Space
from exact_core.search.layers.halving import Rung
from exact_core.search.layers.local_sgd import GlobalModel, is_setback, rate_factor
from exact_core.search.layers.race import Race
from exact_core.search.layers.rationing import Ration
from exact_core.search.layers.referee import Referee
from exact_core.search.layers.schedule import Schedule
from exact_core.search.layers.settings import LayersSettings, NetworkSettings
from exact_core.search.layers.starter import Starter
from exact_core.search.population import Admission, Member, Population
from exact_core.search.scoring import Arrival
from exact_core.search.strategy import Proposal, Strategy, Verdict


class LayersState(Struct, frozen=True):
    augmentations: Augmentations = Augmentations()
    global_model: GlobalModel | None = None
    race: Race | None = None

    @property
    def challenger(self) -> Design | None:
        """The design that has beaten the usual one."""
        return self.race.challenger.design if self.race and self.race.challenger else None

    @property
    def winner(self) -> int | None:
        """The leader's trial. It stays in the population, in case more training makes it worse."""
        return self.race.leader.number if self.race and self.race.leader else None


class Layers(Strategy[LayersSettings, LayersState]):
    name = "layers"
    presets: ClassVar[Mapping[str, Table]] = {"fast": {}}
    useful_threads = USEFUL_THREADS
    has_layers = True
    settings_type = LayersSettings
    state_type = LayersState

    def first_genome(self) -> Genome:
        layout = sizing.usual_layout(self.settings, self._size)
        return self.problem.given_genome or sizing.network(layout, self.settings, self._size)

    def plan(self, state: LayersState) -> Plan:
        plain = sizing.usual_plan(self.settings, self._size)
        if state.challenger:
            plain = state.challenger.augmenting(plain)
            if not (state.race and state.race.end):
                return plain  # So far the augmentations are the usual design's.
        return state.augmentations.added_to(plain, self._size.shape)

    def ask(
        self, state: LayersState, usage: Usage, history: History
    ) -> tuple[LayersState, Proposal]:
        if not usage.issued and (ration := Ration.of(self.problem, self._space, usage)):
            state = LayersState(race=Race(ration=ration, rungs=(Rung(),) * len(ration.seconds)))
        if state.race and not state.race.end:
            race, trial = self._starter(state).ask(state.race, usage)
            state = replace(state, race=race)
            if trial:
                return state, trial
            state = replace(state, augmentations=self._after_race(state, race, history))
        if state.race and state.race.end:
            usage = usage.after(state.race.end)
        return self._next_segment(state, usage, history)

    def tell(
        self, state: LayersState, usage: Usage, history: History, arrival: Arrival
    ) -> tuple[LayersState, Verdict]:
        if state.race and arrival.trial.memo:
            race, verdict = self._referee.tell(state.race, usage, history, arrival)
            # The usual design has been trained plainly so far, and takes the top rung augmented.
            if len(state.race.usual) < len(race.usual) == race.top:
                model = self.scorer.model(arrival.trial, arrival.result.weights)
                found = Augmentations.for_many_passes(model, self.scorer, self.settings.training)
                state = replace(state, augmentations=found)
            return replace(state, race=race), verdict
        population = history.population().without(state.winner)
        if state.global_model:
            shared, verdict = state.global_model.updated(usage, history, population, arrival)
            state = replace(state, global_model=shared)
        else:
            admission = self._admission(history, population, arrival)
            verdict = Verdict(arrival.score, arrival.result.weights, *admission)
        if state.race:
            verdict = self._referee.after_training(state.race, history, arrival.trial, verdict)
        return state, verdict

    def account(self, state: LayersState) -> str:
        tried = "One network was trained, and no other tried"
        if state.race:
            tried = state.race.account("pretrained" if self.problem.is_pretrained else "usual")
        if state.global_model and (merges := state.global_model.merges):
            return f"{tried}; {counted(merges, 'update')} from workers went into its weights."
        return f"{tried}."

    def retract(self, state: LayersState) -> LayersState:
        """Drops the global model, which begins anew from the best genome that is left."""
        return replace(state, global_model=None)

    def sized(self, budget: Budget, *, is_local: bool) -> LayersSettings:
        settings, size, speed = self.settings, self._size, self.problem.operations_per_second
        if settings.layers.width != "auto":
            return settings
        if length := self.problem.job_length:
            width = sizing.width_for_hosts(settings, size, budget, length, speed)
        elif is_local:
            operations = speed * budget.seconds
            width = sizing.affordable_width(settings, size, operations, is_timed=not budget.genomes)
        else:
            width = sizing.affordable_width(settings, size)
        return replace(settings, layers=NetworkSettings(width))

    def refit(self, state: LayersState, trial: Trial) -> tuple[Hyperparameters, Weights]:
        """Returns the plain recipe, since a job's own rate suited its number of workers."""
        is_given = trial.genome == self.problem.given_genome
        weights = self.problem.loader.starting_weights() if is_given else Weights()
        return self._recipe(state), weights

    @classmethod
    def fine_tuning(cls, model: Model) -> Table:
        if not model.genome.has_layers:
            raise SettingsError("it has single maps, which need --preset paper or paper-fixed")
        return {"hyperparameters": msgspec.to_builtins(recipe_for(model.genome, is_trained=True))}

    @classmethod
    def lessons(
        cls,
        settings: LayersSettings,
        earlier: LayersSettings,
        population: Sequence[Member],
        helped: Mapping[str, bool],
    ) -> Table:
        return {"hyperparameters": msgspec.to_builtins(earlier.hyperparameters)}

    @property
    def _size(self) -> sizing.DataSize:
        data = self.problem.data
        return sizing.DataSize(data.shape, data.classes, data.training_images, type(data.task))

    @cached_property
    def _space(self) -> Space:
        """A pretrained network's rivals begin from scratch, and so without its gentle recipe."""
        settings, recipe = self.settings, self.settings.hyperparameters
        if self.problem.is_pretrained and (given := self.problem.given_genome):
            tuning = asdict(recipe_for(given, is_trained=True))
            gentle = (name for name, value in tuning.items() if getattr(recipe, name) == value)
            recipe = replace(recipe, **{name: getattr(LAYERS, name) for name in gentle})
        return Space(replace(settings, hyperparameters=recipe), self._size)

    def _recipe(self, state: LayersState) -> Hyperparameters:
        if state.challenger:
            return state.challenger.recipe(self._space.settings.hyperparameters)
        return self.settings.hyperparameters

    @cached_property
    def _referee(self) -> Referee:
        return Referee(self.scorer, self._space.is_limited)

    def _starter(self, state: LayersState) -> Starter:
        plan = self.plan(LayersState(state.augmentations))
        usual = replace(self._space.usual, **{it: getattr(plan, it) for it in AUGMENTATION_GENES})
        recipe = self.settings.hyperparameters
        usual = replace(usual, **{name: getattr(recipe, name) for name in RECIPE_GENES})
        return Starter(self.problem, self._space, usual, recipe)

    def _after_race(self, state: LayersState, race: Race, history: History) -> Augmentations:
        """Returns what the winner's long training adds to its design."""
        if not (state.challenger and (leader := race.leader_in(history))):
            # A short trial may have been too weak to find one, so the question is open again.
            return state.augmentations if state.augmentations.has_symmetry else Augmentations()
        model = self.scorer.model(history.trial(leader.number), history.weights(leader.number))
        return Augmentations.symmetries_of(model, self.scorer, self.settings.training)

    def _next_segment(
        self, state: LayersState, usage: Usage, history: History
    ) -> tuple[LayersState, Proposal]:
        everyone, recipe, shared = history.population(), self._recipe(state), state.global_model
        population = everyone.without(state.winner)
        if trained := population.evaluated:
            review = trained[0], history, self.scorer, self.settings.training
            state = replace(state, augmentations=state.augmentations.reviewed(*review))
        trained, members = trained or everyone.evaluated, population.members or everyone.members
        if not shared and usage.in_flight and members:
            shared = GlobalModel.starting_at(members[0].number, history)
        state = replace(state, global_model=shared.sent() if shared else None)

        # The best network goes on from its latest weights, which need not be its best ones.
        alike = sorted(it.number for it in trained if it.signature == trained[0].signature)
        parents = (shared.checkpoint,) if shared else tuple(alike[-1:])
        genome = history.genome(parents[0]) if parents else self.first_genome()
        latest = history.trial(max(it.number for it in trained)) if trained else None
        plan = sizing.within_limit(self.plan(state), genome, self.settings)
        plan = Schedule(self.problem, self.settings, genome, usage, latest).next_segment(plan)
        if not shared:
            loader = self.problem.loader
            weights = history.weights(parents[0]) if parents else loader.starting_weights()
            return state, Proposal(
                genome, plan, recipe, weights, parents, is_placeholder=not members
            )

        images = plan.epochs * plan.epoch_images(self._size.training_images)
        factor = rate_factor(usage.concurrency, math.ceil(images / recipe.batch_size))
        recipe = replace(recipe, learning_rate=recipe.learning_rate * factor)
        weights = shared.look_ahead(genome, usage.concurrency)
        return state, Proposal(genome, plan, recipe, weights, parents, tag=shared.merges)

    def _admission(self, history: History, population: Population, arrival: Arrival) -> Admission:
        """Lets a genome replace its parent, unless it is far worse or both have ended annealing."""
        trial = arrival.trial
        candidate = trial.as_member(arrival.score.error)
        for member in population.members:
            if member.number not in trial.parents or member.signature != candidate.signature:
                continue
            if trial.plan.anneal_to < 1 or history.trial(member.number).plan.anneal_to < 1:
                is_worse = is_setback(arrival.score, member.fitness, self.scorer)
                return Admission(False) if is_worse else Admission(True, member)
        return population.admission(candidate)
