"""Making a new search, with a first genome that suits its data and its budget."""

import math
from importlib.metadata import version

from msgspec.structs import replace
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_boinc.store.database import Store
from exact_boinc.studies.search.data import put_data
from exact_boinc.studies.search.packing import put_topology, put_weights
from exact_boinc.studies.search.search import (
    ALWAYS_IN_FLIGHT,
    HOST_OPERATIONS_PER_SECOND,
    NO_BUDGET,
    Budget,
    JobLength,
    Search,
    SearchProgress,
)
from exact_boinc.studies.study import Engine, StudyError
from exact_core.assessment.metrics import metric_for
from exact_core.data.examples import PreparedData
from exact_core.errors import GenomeError
from exact_core.evolution.breeding import check_trainable
from exact_core.evolution.settings import MAX_GENOMES, Settings
from exact_core.evolution.sizing import DataSize, first_genome, first_plan, sized, widened_for_hosts
from exact_core.formats.optimizer import write_optimizer
from exact_core.genome.graph import Genome
from exact_core.limits import MAX_LEARNED_WEIGHTS
from exact_core.optimizer import Optimizer
from exact_core.training.speed import operations_per_second
from exact_core.transfer.refitting import numbered_for_search
from exact_core.transfer.start import Start, begin

MAX_SEED = (1 << 63) - 1
_USUAL_WORKERS = {"local": 1, "boinc": 100}
_THREAD_EFFICIENCY = 0.75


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
    start_from: Start | None = None,
) -> Search:
    """The default budget suits `workers` jobs at once, and the first genome a job's `threads`.

    `start` takes the place of that genome, and `start_from` does so with its trained weights.
    """
    if not 0 <= seed <= MAX_SEED:
        raise StudyError(f"the seed must be 0 to {MAX_SEED}, not {seed}")
    if optimizer:
        settings = replace(settings, max_weights=min(settings.max_weights, MAX_LEARNED_WEIGHTS))
    if settings.metric == "auto":
        settings = replace(settings, metric=metric_for(data.pack.training.labels))
    weights = None
    if start_from:
        data, start, weights = begin(start_from.model, data)
        start, weights = numbered_for_search(start, weights)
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
    settings = sized(settings, size, operations=operations, genomes=budget.genomes, first=start)
    first = start or first_genome(settings, size)
    try:
        check_trainable(first, settings)
    except GenomeError as error:
        what = start_from.name if start_from else "even the minimal genome"
        raise StudyError(f"{what} is too large: {error}") from None

    def define(connection: Connection) -> tuple[dict[str, object], SearchProgress]:
        definition = {
            "seed": int(seed),
            "settings": settings,
            "plan": first_plan(settings, size),
            "operations_per_second": speed,
            "data": put_data(connection, data, settings.data.hidden if engine == "boinc" else 0),
            "job_length": job_length,
            "first_topology": start and put_topology(connection, start),
            "first_weights": weights and put_weights(connection, weights),
            "started_from": start_from and start_from.description,
            "calibrates": settings.layers.enabled,
            "release": version("exact-boinc"),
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
        inputs=[source, *([start_from.name] if start_from else [])],
    )


def _seconds_in_turn(settings: Settings, budget: Budget, length: JobLength) -> float:
    """The training that the budget leaves to each of many hosts."""
    seconds = 60 * (budget.minutes or math.inf)
    if budget.genomes:
        jobs = min(budget.genomes / ALWAYS_IN_FLIGHT, settings.genomes_per_worker)
        seconds = min(seconds, max(jobs, 1) * length.seconds)
    return seconds
