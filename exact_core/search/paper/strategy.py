"""The paper's asynchronous steady-state evolution, as a strategy."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from exact_core.configuration import Table
from exact_core.errors import SettingsError
from exact_core.formats.model import Model
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan, usual_shift
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.search.budget import Usage
from exact_core.search.history import History, Trial
from exact_core.search.paper.breeding import Child, breed
from exact_core.search.paper.draft import minimal_genome, renumbered
from exact_core.search.paper.inheritance import Donor, inherit
from exact_core.search.paper.settings import PaperSettings, Ranges
from exact_core.search.paper.simplex import next_hyperparameters
from exact_core.search.population import UNEVALUATED, Member, signature
from exact_core.search.scoring import Arrival
from exact_core.search.strategy import Proposal, Strategy, Verdict

_OPERATOR_FACTOR = 2


class PaperState(Struct, frozen=True):
    """The next innovation number, and how many genomes joined the population untrained."""

    next_node: int = 0
    placeholders: int = 0


class Paper(Strategy[PaperSettings, PaperState]):
    name = "paper"
    presets: ClassVar[Mapping[str, Table]] = {
        "paper": {},
        "paper-fixed": {"simplex": {"enabled": False}},
    }
    settings_type = PaperSettings
    state_type = PaperState

    def first_genome(self) -> Genome:
        if given := self.problem.given_genome:
            return renumbered(given, Weights())[0]
        return minimal_genome(self.problem.data.shape, self.problem.data.classes)

    def plan(self, state: PaperState) -> Plan:
        training = asdict(self.settings.training)
        if training["shift"] == "auto":
            training["shift"] = usual_shift(self.problem.data.shape)
        return Plan(**training, balanced=self.settings.draws_classes_evenly)

    def ask(self, state: PaperState, usage: Usage, history: History) -> tuple[PaperState, Proposal]:
        settings, seed, number = self.settings, self.problem.seed, usage.issued + 1
        population = history.population()
        if population.members:
            stream = Stream(seed, "breeding", number)
            child = breed(population, history.genome, state.next_node, stream, settings)
        else:
            first = self.first_genome()
            child = Child(first, max(state.next_node, max(first.node) + 1))
        reported = usage.evaluated + state.placeholders
        stream = Stream(seed, "hyperparameters", number)
        recipe = next_hyperparameters(population, reported, stream, settings)
        placeholder = Member(UNEVALUATED, number, signature(child.genome), recipe)
        has_place = population.admission(placeholder).inserted
        plan = self.problem.for_hosts(
            child.genome, self.plan(state), settings.hyperparameters, usage
        )
        weights = self._inherited(child, history)
        proposal = Proposal(
            child.genome, plan, recipe, weights, child.parents, child.operators, has_place
        )
        return PaperState(child.next_node, state.placeholders + has_place), proposal

    def tell(
        self, state: PaperState, usage: Usage, history: History, arrival: Arrival
    ) -> tuple[PaperState, Verdict]:
        admission = history.population().admission(arrival.trial.as_member(arrival.score.error))
        return state, Verdict(arrival.score, arrival.result.weights, *admission)

    def refit(self, state: PaperState, trial: Trial) -> tuple[Hyperparameters, Weights]:
        return trial.hyperparameters, self._starting_weights(trial.genome)

    @classmethod
    def fine_tuning(cls, model: Model) -> Table:
        if model.genome.has_layers:
            raise SettingsError("it has layers, which need --preset fast")
        return {}

    @classmethod
    def lessons(
        cls,
        settings: PaperSettings,
        earlier: PaperSettings,
        population: Sequence[Member],
        helped: Mapping[str, bool],
    ) -> Table:
        weights = {
            name: weight * (_OPERATOR_FACTOR if helped[name] else 1 / _OPERATOR_FACTOR)
            for name, weight in asdict(settings.mutation.weights).items()
            if name in helped
        }
        found: Table = {"mutation": {"weights": weights}}
        recipes = [member.hyperparameters for member in population]
        if not settings.simplex.enabled:
            found["hyperparameters"] = msgspec.to_builtins(recipes[0])
        elif earlier.simplex.enabled:
            values = {key: [getattr(it, key) for it in recipes] for key in Ranges.__struct_fields__}
            found["simplex"] = {"initial": {key: [min(it), max(it)] for key, it in values.items()}}
        return found

    def _inherited(self, child: Child, history: History) -> Weights:
        donors = [Donor(history.genome(it), history.weights(it)) for it in child.parents]
        if self.settings.inheritance.weights and any(donor.weights.filters for donor in donors):
            return inherit(child.genome, donors)
        return self._starting_weights(child.genome)

    def _starting_weights(self, genome: Genome) -> Weights:
        """Returns those of the model that the search started from, as far as they fit."""
        if not (given := self.problem.given_genome):
            return Weights()
        model = Donor(*renumbered(given, self.problem.loader.starting_weights()))
        return inherit(genome, [model], learned_norms=True)
