"""A search's definition, budget and counters, and the creation of a new one."""

import math
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct, field, msgpack
from msgspec.structs import force_setattr, replace
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_boinc.store.database import Store
from exact_boinc.studies.progress import Progress
from exact_boinc.studies.search.data import StoredData, get_examples, put_data
from exact_boinc.studies.study import Engine, Study, StudyError
from exact_core.data.examples import Examples, PreparedData
from exact_core.errors import GenomeError
from exact_core.evolution.augmentation import Augmentation
from exact_core.evolution.breeding import check_trainable
from exact_core.evolution.settings import MAX_GENOMES, Settings
from exact_core.evolution.siblings import Siblings
from exact_core.evolution.sizing import DataSize, first_genome, first_plan, sized, widened_for_hosts
from exact_core.formats.optimizer import read_optimizer, write_optimizer
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.limits import MAX_LEARNED_WEIGHTS, USEFUL_THREADS
from exact_core.optimizer import Optimizer
from exact_core.training.speed import operations_per_second

MAX_SEED = (1 << 63) - 1
_USUAL_WORKERS = {"local": 1, "boinc": 100}
# One core with AVX2. Not measured here, so that a command gives the same search on any machine.
HOST_OPERATIONS_PER_SECOND = 25e9
_THREAD_EFFICIENCY = 0.75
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

    @cached_property
    def first_genome(self) -> Genome:
        if self.first_topology:
            return msgpack.decode(self.file(self.first_topology), type=Genome)
        return first_genome(self.settings, self.data.size)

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

    def test_images(self) -> Examples:
        return self.examples(self.data.test_digest, self.data.test_images)

    def examples(self, digest: str, count: int) -> Examples:
        return self.store.read(lambda connection: get_examples(connection, digest, count))


def useful_threads(settings: Settings) -> int:
    """One job of layers on several cores is worth more than several jobs, whose work competes."""
    return USEFUL_THREADS if settings.layers.enabled else 1


def create_search(
    store: Store,
    data: PreparedData,
    settings: Settings,
    *,
    name: str | None = None,
    source: str = "",
    seed: int = 0,
    budget: Budget = NO_BUDGET,
    engine: Engine = "local",
    optimizer: Optimizer | None = None,
    workers: int | None = None,
    threads: int = 1,
    job_length: JobLength | None = None,
    start: Genome | None = None,
) -> Search:
    """The default budget suits `workers` jobs at once, and the first genome a job's `threads`.

    `start` takes the place of that genome.
    """
    if not 0 <= seed <= MAX_SEED:
        raise StudyError(f"the seed must be 0 to {MAX_SEED}, not {seed}")
    if optimizer:
        settings = replace(settings, max_weights=min(settings.max_weights, MAX_LEARNED_WEIGHTS))
    follows_hosts = budget == NO_BUDGET and engine == "boinc" and settings.genomes_per_worker > 0
    if budget == NO_BUDGET:
        for_workers = settings.genomes_per_worker * (workers or _USUAL_WORKERS[engine])
        budget = Budget(genomes=max(settings.genomes, for_workers))
    size, speed, operations = DataSize.of(data.pack), HOST_OPERATIONS_PER_SECOND, None
    if engine == "local" and settings.layers.enabled:
        speed = operations_per_second() * (1 + _THREAD_EFFICIENCY * (threads - 1))
        operations = 60 * budget.minutes * speed if budget.minutes else None
    elif job_length:
        line = speed * _seconds_in_turn(settings, budget, job_length)
        settings = widened_for_hosts(
            settings, size, operations=line, job_seconds=job_length.seconds
        )
    settings = sized(settings, size, operations=operations, genomes=budget.genomes)
    first = start or first_genome(settings, size)
    try:
        check_trainable(first, settings)
    except GenomeError as error:
        raise StudyError(f"even the minimal genome is too large: {error}") from None

    def define(connection: Connection) -> tuple[dict[str, object], SearchProgress]:
        definition = {
            "seed": int(seed),
            "settings": settings,
            "plan": first_plan(settings, size),
            "operations_per_second": speed,
            "data": put_data(connection, data, settings.data.hidden if engine == "boinc" else 0),
            "job_length": job_length,
            "first_topology": start and blobs.put(connection, msgpack.encode(start)),
            "optimizer_digest": optimizer and blobs.put(connection, write_optimizer(optimizer)),
        }
        return definition, SearchProgress(
            budget=budget,
            next_node=max(first.node) + 1,
            follows_hosts=follows_hosts,
            peak_in_flight=min(workers or 0, budget.genomes or MAX_GENOMES),
        )

    return Search.create(
        store,
        define,
        name=name,
        source=source,
        engine=engine,
        arithmetic=first.arithmetic,
        inputs=[source],
    )


def _seconds_in_turn(settings: Settings, budget: Budget, length: JobLength) -> float:
    """The training that the budget leaves to each of many hosts."""
    seconds = 60 * (budget.minutes or math.inf)
    if budget.genomes:
        jobs = min(budget.genomes / ALWAYS_IN_FLIGHT, settings.genomes_per_worker)
        seconds = min(seconds, max(jobs, 1) * length.seconds)
    return seconds
