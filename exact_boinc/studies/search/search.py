"""A search's definition, budget and counters."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import force_setattr
from sqlalchemy import Connection

from exact_boinc.studies.progress import Progress
from exact_boinc.studies.search.data import StoredData, StoredPart, get_examples
from exact_boinc.studies.search.origins import genome_blobs
from exact_boinc.studies.search.packing import load_topology
from exact_boinc.studies.study import Study, StudyError
from exact_core.assessment.metrics import Metric
from exact_core.data.examples import Examples
from exact_core.evolution.augmentation import Augmentation
from exact_core.evolution.settings import MAX_GENOMES, Settings
from exact_core.evolution.siblings import Siblings
from exact_core.evolution.sizing import first_genome
from exact_core.formats.optimizer import read_optimizer
from exact_core.formats.pack import read_pack
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.limits import USEFUL_THREADS
from exact_core.optimizer import Optimizer

# One core with AVX2. Not measured here, so that a command gives the same search on any machine.
HOST_OPERATIONS_PER_SECOND = 25e9
# With fewer, a few hosts that never answer would hold a search up until their deadline.
ALWAYS_IN_FLIGHT = 10


class Budget(Struct, frozen=True):
    """Totals over a search's life. It ends with whichever runs out first."""

    genomes: int | None = None
    minutes: float | None = None

    def __post_init__(self) -> None:
        if self.genomes is not None and not 1 <= self.genomes <= MAX_GENOMES:
            raise StudyError(f"the budget must be 1 to {MAX_GENOMES:,} genomes, not {self.genomes}")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise StudyError(f"the budget must be more than 0 minutes, not {self.minutes}")
        # A caller's numbers may be NumPy's, which JSON cannot hold.
        force_setattr(self, "genomes", self.genomes and math.ceil(self.genomes))
        force_setattr(self, "minutes", self.minutes and float(self.minutes))


NO_BUDGET = Budget()


class JobLength(Struct, frozen=True):
    """On a usual host, unless that would take more than `most_passes` over the images."""

    seconds: float
    most_passes: int


class Brood(Struct, frozen=True):
    """The mutants that are still to train from a parent, with its copy's plan and operations."""

    parent: int
    unborn: int
    plan: Plan
    operations: float


class Lineage(Struct, kw_only=True):
    """The weights that the jobs in flight are merged into, as blobs, and how those jobs compare.

    head: the genome whose structure it has.
    merged: how many results have gone into it.
    cohort, cohort_at: how many jobs started from the latest weights to be sent, and their `merged`.
    unscored: the results that have been merged since that genome was scored.
    recipe: hyperparameters that have won a trial.
    """

    head: int
    weights: str
    trail: str
    merged: int = 0
    cohort: int = 0
    cohort_at: int = 0
    unscored: int = 0
    recipe: Hyperparameters | None = None
    siblings: Siblings = field(default_factory=Siblings)


class SearchProgress(Progress, kw_only=True):
    """A search's budget and counters. The fields from `peak_in_flight` on are for layers.

    follows_hosts: nobody chose the budget, so it grows with the jobs in flight.
    late: genomes that have been replaced, though their results may still come.
    placeholders: genomes that took a place in the population before training.
    host_speed: the operations a second of a usual volunteer, once that is measured.
    peak_in_flight, last_in_flight: at the end of the last run of issues, and at the last issue.
    augmentations: those found to suit the data, and None until a network could tell.
    last_tried: the last genome that was asked for them.
    on_probation: those of them that failed its trial, and stay only if later genomes beat it.
    """

    budget: Budget
    next_node: int
    follows_hosts: bool = False
    issued: int = 0
    evaluated: int = 0
    given_up: int = 0
    late: int = 0
    placeholders: int = 0
    host_speed: float = HOST_OPERATIONS_PER_SECOND
    peak_in_flight: int = 0
    last_in_flight: int = 0
    lineage: Lineage | None = None
    brood: Brood | None = None
    augmentations: tuple[Augmentation, ...] | None = None
    last_tried: int = 0
    on_probation: tuple[Augmentation, ...] = ()

    @property
    def in_flight(self) -> int:
        return self.issued - self.evaluated - self.given_up - self.late

    @property
    def genomes_left(self) -> float:
        """How many more may be issued."""
        return (self.budget.genomes or math.inf) - self.evaluated - self.in_flight

    @property
    def budget_seconds(self) -> float:
        return 60 * (self.budget.minutes or math.inf)

    @property
    def seconds_left(self) -> float:
        return self.budget_seconds - self.seconds

    @property
    def seconds_to_go(self) -> float | None:
        """Until either budget is spent, at the pace so far."""
        seconds = self.seconds_left
        if self.budget.genomes and self.evaluated:
            seconds = min(seconds, self.seconds * (self.budget.genomes / self.evaluated - 1))
        return max(seconds, 0.0) if math.isfinite(seconds) else None

    @property
    def genomes_are_spent(self) -> bool:
        return self.evaluated >= (self.budget.genomes or math.inf)

    @property
    def minutes_are_spent(self) -> bool:
        """However short the time, a local runner may wait for its first result."""
        return self.seconds_left <= 0 and (self.evaluated > 0 or self.runner is None)

    @property
    def is_spent(self) -> bool:
        return self.genomes_are_spent or self.minutes_are_spent


@dataclass(frozen=True, eq=False, repr=False)
class Search(Study[SearchProgress]):
    """A genome's number is that of its job. `plan` is the first generation's.

    `operations_per_second` is what a job was expected to do, before any had run.
    `first_weights` are those of the model that it was `started_from`.
    `calibrates` gives its models a temperature. `release` is the version that made it.
    """

    kind = "search"
    progress_type = SearchProgress

    seed: int
    settings: Settings
    plan: Plan
    data: StoredData
    optimizer_digest: str | None
    operations_per_second: float = HOST_OPERATIONS_PER_SECOND
    job_length: JobLength | None = None
    first_topology: str | None = None
    first_weights: str | None = None
    started_from: str | None = None
    calibrates: bool = False
    release: str | None = None

    @cached_property
    def first_genome(self) -> Genome:
        if digest := self.first_topology:
            return self.store.read(lambda connection: load_topology(connection, digest))
        return first_genome(self.settings, self.data.size)

    @cached_property
    def frozen_filters(self) -> Mapping[int, "array[float]"]:
        has_any = self.first_weights and any(edge.frozen for edge in self.first_genome.edges)
        return read_pack(self.pack()).frozen if has_any else {}

    @property
    def metric(self) -> Metric:
        assert self.settings.metric != "auto", "it is settled when the search is made"
        return self.settings.metric

    @property
    def replicas(self) -> int:
        return self.settings.replicas

    @property
    def useful_threads(self) -> int:
        return useful_threads(self.settings)

    @cached_property
    def optimizer(self) -> Optimizer | None:
        """The learned optimizer that trains every genome, in place of Nesterov momentum."""
        return read_optimizer(self.file(self.optimizer_digest)) if self.optimizer_digest else None

    def plan_for(self, generation: int) -> Plan:
        return self.settings.training.lengthened(self.plan, generation)

    def pack(self) -> bytes:
        """The data file of this search's jobs."""
        return self.file(self.data.digest)

    def data_files(self) -> set[str]:
        return {self.data.digest}

    def held_blobs(self, connection: Connection) -> Counter[str | None]:
        data, lineage = self.data, self.progress().lineage
        held = Counter([data.digest, data.test_digest, data.hidden_digest, data.provenance])
        held.update([self.optimizer_digest, self.first_topology, self.first_weights])
        held.update([lineage.weights, lineage.trail] if lineage else [])
        return held + genome_blobs(connection, self.id)

    def examples(self, part: StoredPart) -> Examples:
        return self.store.read(lambda connection: get_examples(connection, self.data, part))


def useful_threads(settings: Settings) -> int:
    """One job of layers on several cores is worth more than several jobs, whose work competes."""
    return USEFUL_THREADS if settings.layers.enabled else 1
