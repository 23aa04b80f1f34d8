"""A search's definition and counters."""

import math
from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import msgspec
from sqlalchemy import Connection

from exact_boinc.store.tables import damaged
from exact_boinc.studies.progress import Progress
from exact_boinc.studies.search.data import StoredData, get_examples
from exact_boinc.studies.search.origins import genome_blobs
from exact_boinc.studies.search.packing import load_topology, load_weights, state_blobs
from exact_boinc.studies.study import Study
from exact_core.assessment.metrics import Metric
from exact_core.data.examples import Examples
from exact_core.formats.optimizer import read_optimizer
from exact_core.formats.pack import read_pack
from exact_core.genome.weights import Weights
from exact_core.search.budget import ALWAYS_IN_FLIGHT, HOST_OPERATIONS_PER_SECOND, Budget, Usage
from exact_core.search.presets import STRATEGIES, AnyStrategy
from exact_core.search.problem import JobLength, Part, Problem
from exact_core.search.settings import SearchSettings
from exact_core.tasks.task import Task
from exact_core.transfer.start import is_pretrained

_FEWEST_GENERATIONS = 2


class SearchProgress(Progress, kw_only=True):
    """A search's budget and counters.

    follows_hosts: nobody chose the budget, so it grows with the jobs in flight.
    unneeded: genomes that were still in flight when the search ended.
    late: genomes that have been replaced, though their results may still come.
    host_speed: the operations a second of a usual volunteer, once that is measured.
    overload: as in `Usage`.
    peak_in_flight, last_in_flight: at the end of the last run of issues, and at the last issue.
    champion: the best genome when the budget was last changed. A new annealing makes its
        successors worse for a while, so it is kept, and stays the best until it is beaten.
    revision: counts the changes to what a strategy goes by.
    reserved_until: until this Unix time, only one process may commit a decision.
    """

    budget: Budget
    follows_hosts: bool = False
    issued: int = 0
    evaluated: int = 0
    abandoned: int = 0
    unneeded: int = 0
    late: int = 0
    host_speed: float = HOST_OPERATIONS_PER_SECOND
    overload: float = 1.0
    peak_in_flight: int = 0
    last_in_flight: int = 0
    champion: int | None = None
    revision: int = 0
    reserved_until: float = 0.0

    @property
    def in_flight(self) -> int:
        return self.issued - self.evaluated - self.abandoned - self.unneeded - self.late

    @property
    def usage(self) -> Usage:
        counts = self.issued, self.evaluated, self.in_flight, max(self.peak_in_flight, 1)
        return Usage(self.budget, self.seconds, *counts, self.host_speed, self.overload)

    @property
    def budget_seconds(self) -> float:
        return self.budget.seconds

    @property
    def seconds_to_go(self) -> float | None:
        """The time until either budget is spent, at the pace so far."""
        seconds = self.usage.seconds_left
        if self.budget.genomes and self.evaluated:
            seconds = min(seconds, self.seconds * (self.budget.genomes / self.evaluated - 1))
        return max(seconds, 0.0) if math.isfinite(seconds) else None

    @property
    def genomes_are_spent(self) -> bool:
        return self.evaluated >= (self.budget.genomes or math.inf)

    @property
    def minutes_are_spent(self) -> bool:
        """Whether the time is up. However short it is, a local runner waits for a first result."""
        return self.seconds >= self.budget.seconds and (self.evaluated > 0 or self.runner is None)

    @property
    def is_spent(self) -> bool:
        return self.genomes_are_spent or self.minutes_are_spent


@dataclass(frozen=True, eq=False, repr=False)
class Search(Study[SearchProgress]):
    """A search in a store, which is also its problem's `Loader`. A job has its genome's number.

    `first_topology` and `first_weights` are the blobs of a network that the user gave it.
    `release` is the version that made it.
    """

    kind = "search"
    progress_type = SearchProgress

    strategy_name: str
    preset: str
    settings_table: dict[str, Any]
    seed: int
    data: StoredData
    optimizer_digest: str | None
    operations_per_second: float
    job_length: JobLength | None
    first_topology: str | None
    first_weights: str | None
    started_from: str | None
    release: str

    @property
    def strategy(self) -> AnyStrategy:
        return _strategy_of(self)

    @cached_property
    def settings(self) -> SearchSettings:
        try:
            settings: SearchSettings = msgspec.convert(
                self.settings_table, STRATEGIES[self.strategy_name].settings_type
            )
        except (msgspec.ValidationError, KeyError) as error:
            raise damaged(error) from None
        return settings

    @property
    def metric(self) -> Metric:
        assert self.settings.metric != "auto", "it is settled when the search is made"
        return self.settings.metric

    @property
    def task(self) -> Task:
        return self.data.task

    @property
    def is_pretrained(self) -> bool:
        return is_pretrained((self.started_from or "").rpartition(" (")[0])

    @property
    def replicas(self) -> int:
        return self.settings.replicas

    @property
    def useful_threads(self) -> int:
        return STRATEGIES[self.strategy_name].useful_threads

    def most_in_flight(self) -> int | None:
        """Returns a limit on BOINC's jobs, lest hosts take a whole budget before any result."""
        progress, settings = self.progress(), self.settings
        if (budget := progress.budget.genomes) is None or progress.follows_hosts:
            return None
        generations = max(settings.genomes_per_worker, _FEWEST_GENERATIONS)
        return min(max(budget // generations, settings.population.size, ALWAYS_IN_FLIGHT), budget)

    def pack(self) -> bytes:
        """Returns the data file of this search's jobs."""
        return self.file(self.data.digest)

    def examples(self, part: Part) -> Examples:
        return self.store.read(lambda connection: get_examples(connection, self.data, part))

    def starting_weights(self) -> Weights:
        return self.store.read(lambda connection: load_weights(connection, self.first_weights))

    def frozen_filters(self) -> Mapping[int, "array[float]"]:
        return _frozen_filters(self)

    def data_files(self) -> set[str]:
        return {self.data.digest}

    def held_blobs(self, connection: Connection) -> Counter[str | None]:
        data, state_type = self.data, STRATEGIES[self.strategy_name].state_type
        held = Counter([data.digest, data.test_digest, data.hidden_digest, data.provenance])
        held.update([data.memory, self.optimizer_digest, self.first_topology, self.first_weights])
        held.update(state_blobs(connection, self.id, state_type))
        return held + genome_blobs(connection, self.id)


# A daemon finds its searches anew in each pass, and their images should be loaded only once.
@lru_cache(maxsize=8)
def _strategy_of(search: Search) -> AnyStrategy:
    topology, optimizer = search.first_topology, search.optimizer_digest
    problem = Problem(
        seed=search.seed,
        data=search.data,
        loader=search,
        given_genome=search.store.read(lambda it: load_topology(it, topology))
        if topology
        else None,
        optimizer=read_optimizer(search.file(optimizer)) if optimizer else None,
        job_length=search.job_length,
        operations_per_second=search.operations_per_second,
        is_pretrained=search.is_pretrained,
        is_remote=search.engine == "boinc",
    )
    return STRATEGIES[search.strategy_name](search.settings, problem)


@lru_cache(maxsize=8)
def _frozen_filters(search: Search) -> Mapping[int, "array[float]"]:
    given = search.strategy.problem.given_genome
    has_any = given and any(edge.frozen for edge in given.edges)
    return read_pack(search.pack()).frozen if has_any else {}
