"""The ask-and-tell interface between a search method and whatever runs its jobs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct

from exact_core.configuration import Table
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.genome.checks import at_most
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.search.budget import Budget, Usage
from exact_core.search.history import History, Trial
from exact_core.search.merging import Merge
from exact_core.search.population import Member
from exact_core.search.problem import Problem
from exact_core.search.scoring import Arrival, Scorer
from exact_core.search.settings import SearchSettings
from exact_core.training.network import check_memory

SettingsT = TypeVar("SettingsT", bound=SearchSettings)
StateT = TypeVar("StateT", bound=Struct)


class Proposal(NamedTuple):
    """What to train next. The worker draws any weights that are left out.

    parents: genome numbers, the fitter first.
    is_placeholder: it joins the population at once, with the worst fitness.
    tag, memo: a number and a text of the strategy's own, which come back in the genome's `Trial`.
    """

    genome: Genome
    plan: Plan
    hyperparameters: Hyperparameters
    weights: Weights
    parents: tuple[int, ...] = ()
    operators: tuple[str, ...] = ()
    is_placeholder: bool = False
    tag: int = 0
    memo: str = ""


class Verdict(NamedTuple):
    """What to keep of a result.

    weights: those that have this `score`, if they make a model. They are kept if the genome
        `joins` the population or reaches the Pareto front.
    merge: how the result went into a global model. Any `weights` are then the merged ones.
    reason: why the result was refused.
    """

    score: Score
    weights: Weights | None = None
    joins: bool = False
    evicted: Member | None = None
    merge: Merge | None = None
    reason: str | None = None


class Strategy(ABC, Generic[SettingsT, StateT]):
    """A search method. A subclass needs the class variables and the abstract methods.

    `ask` and `tell` are pure: they return a new state and change nothing, so a caller may throw an
    answer away and ask again. A state is a frozen struct with a default for every field. It may
    hold `Weights`. A job that diverges or is lost only leaves the population; nobody is told.
    """

    name: ClassVar[str]
    # By name, what each preset changes in the default settings, in the form of a user's file.
    presets: ClassVar[Mapping[str, Table]]
    useful_threads: ClassVar[int] = 1
    has_layers: ClassVar[bool] = False
    settings_type: type[SettingsT]
    state_type: type[StateT]

    def __init__(self, settings: SettingsT, problem: Problem) -> None:
        assert settings.metric != "auto", "it is settled when the search is made"
        self.settings, self.problem = settings, problem
        self.scorer = Scorer(problem, settings.metric)

    @abstractmethod
    def first_genome(self) -> Genome: ...

    @abstractmethod
    def plan(self, state: StateT) -> Plan:
        """Returns the plan of a usual job, for estimates and reports."""

    @abstractmethod
    def ask(self, state: StateT, usage: Usage, history: History) -> tuple[StateT, Proposal]: ...

    @abstractmethod
    def tell(
        self, state: StateT, usage: Usage, history: History, arrival: Arrival
    ) -> tuple[StateT, Verdict]: ...

    def account(self, state: StateT) -> str | None:
        """Says in one sentence what was tried and what that gained, if there is more to say."""
        return None

    def retract(self, state: StateT) -> StateT:
        """Returns the state after a result that was told has turned out to be forged."""
        return state

    def sized(self, budget: Budget, *, is_local: bool) -> SettingsT:
        """Returns the settings of a new search, with what they leave to the budget filled in."""
        return self.settings

    def refit(self, state: StateT, trial: Trial) -> tuple[Hyperparameters, Weights]:
        """Returns the recipe and the first weights with which to train a genome again afresh."""
        return trial.hyperparameters, Weights()

    @classmethod
    def fine_tuning(cls, model: Model) -> Table:
        """Returns the defaults for starting from a trained model, or raises `SettingsError`."""
        return {}

    @classmethod
    def lessons(
        cls,
        settings: SettingsT,
        earlier: SettingsT,
        population: Sequence[Member],
        helped: Mapping[str, bool],
    ) -> Table:
        """Returns the defaults that an earlier search suggests for a new one.

        `helped` has the operators that had a clear effect there.
        """
        return {}


def check_trainable(genome: Genome, settings: SearchSettings) -> None:
    """Raises `GenomeError` unless a worker would accept the genome, and it keeps the limits."""
    genome.check()
    at_most(genome.cost.weights, settings.max_weights, "weights")
    at_most(genome.cost.macs, settings.max_macs, "multiply-adds")
    check_memory(genome, settings.largest_batch)
