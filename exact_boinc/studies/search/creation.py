"""Making a new search of a request, with a first genome that suits its data and its budget."""

from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_boinc.store.database import Store
from exact_boinc.studies.search import records
from exact_boinc.studies.search.data import put_data
from exact_boinc.studies.search.packing import put_topology, put_weights
from exact_boinc.studies.search.request import SearchRequest
from exact_boinc.studies.search.rows import StoredHistory
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_boinc.studies.search.statistics import effects
from exact_boinc.studies.study import Engine, StudyError
from exact_core.assessment.metrics import check_metric, metric_for
from exact_core.configuration import Table
from exact_core.data.examples import PreparedData
from exact_core.errors import GenomeError
from exact_core.formats.optimizer import read_optimizer
from exact_core.genome.chain import Chain, is_chain
from exact_core.genome.graph import Genome
from exact_core.genome.objective import CLASSES
from exact_core.genome.weights import Weights
from exact_core.limits import MAX_LEARNED_WEIGHTS
from exact_core.search.budget import HOST_OPERATIONS_PER_SECOND, NO_BUDGET, Budget
from exact_core.search.presets import strategy_of
from exact_core.search.problem import MemoryLoader, Problem, summarise
from exact_core.search.settings import MAX_GENOMES, SearchSettings
from exact_core.search.strategy import check_trainable
from exact_core.training.speed import operations_per_second
from exact_core.transfer.start import begin

MAX_SEED = (1 << 63) - 1
_USUAL_WORKERS = {"local": 1, "boinc": 100}
_UNSUITED = "the network of {} does not fit these images or limits, so only its settings are used"


def create_search(
    store: Store,
    request: SearchRequest,
    data: PreparedData,
    *,
    engine: Engine = "local",
    workers: int | None = None,
    speed: float | None = None,
    note: Callable[[str], None] = lambda _: None,
) -> Search:
    """Stores a search. Its default budget suits `workers` jobs at once, each at `speed`."""
    if not 0 <= request.seed <= MAX_SEED:
        raise StudyError(f"the seed must be 0 to {MAX_SEED}, not {request.seed}")
    strategy_type, start = strategy_of(request.preset), request.start_from
    is_local = engine == "local"
    earlier = Search.open(store, request.learn_from) if request.learn_from else None
    settings = _settled(request, data, _lessons(request, earlier) if earlier else {})
    given, weights = None, Weights()
    if start:
        data, given, weights = begin(start.model, data)
    elif earlier and not (given := _best_network(earlier, data, settings)):
        note(_UNSUITED.format(earlier))

    budget = request.budget
    follows_hosts = budget == NO_BUDGET and not is_local and settings.genomes_per_worker > 0
    if budget == NO_BUDGET:
        for_workers = settings.genomes_per_worker * (workers or _USUAL_WORKERS[engine])
        budget = Budget(genomes=max(settings.genomes, for_workers))
    speed = speed or (operations_per_second() if is_local else HOST_OPERATIONS_PER_SECOND)
    problem = Problem(
        seed=request.seed,
        data=summarise(data),
        loader=MemoryLoader(data, weights),
        given_genome=given,
        job_length=None if is_local else request.job_length(),
        operations_per_second=speed,
    )
    settings = strategy_type(settings, problem).sized(budget, is_local=is_local)
    first = strategy_type(settings, problem).first_genome()
    try:
        check_trainable(first, settings)
    except GenomeError as error:
        what = start.name if start else "even the minimal genome"
        raise StudyError(f"{what} is too large: {error}") from None

    def define(connection: Connection) -> tuple[dict[str, object], SearchProgress]:
        definition = {
            "strategy_name": strategy_type.name,
            "preset": request.preset,
            "settings_table": msgspec.to_builtins(settings),
            "seed": int(request.seed),
            "data": put_data(connection, data, 0 if is_local else settings.data.hidden),
            "optimizer_digest": request.optimizer and blobs.put(connection, request.optimizer),
            "operations_per_second": speed,
            "job_length": problem.job_length,
            "first_topology": given and put_topology(connection, given),
            "first_weights": start and put_weights(connection, weights),
            "started_from": start and start.description,
            "release": version("exact-boinc"),
        }
        peak = min(workers or 0, budget.genomes or MAX_GENOMES)
        return definition, SearchProgress(
            budget=budget, follows_hosts=follows_hosts, peak_in_flight=peak
        )

    return Search.create(
        store,
        define,
        name=request.name,
        source=request.source,
        engine=engine,
        arithmetic=first.arithmetic,
        inputs=[request.source, *([start.name] if start else [])],
    )


def first_memory(request: SearchRequest, data: PreparedData) -> float:
    """Estimates the bytes that a job needs, before the search exists."""
    optimizer = read_optimizer(request.optimizer) if request.optimizer else None
    loader, settings = MemoryLoader(data, Weights()), _settled(request, data, {})
    problem = Problem(seed=0, data=summarise(data), loader=loader, optimizer=optimizer)
    strategy = strategy_of(request.preset)(settings, problem)
    plan = strategy.plan(strategy.state_type())
    return problem.cost(strategy.first_genome(), plan, settings.hyperparameters).memory


def _settled(request: SearchRequest, data: PreparedData, lessons: Table) -> SearchSettings:
    """Returns the request's settings, with the metric and the limit that its inputs call for."""
    settings, objective = request.settings(lessons), data.pack.objective
    check_metric(settings.metric, objective)
    if objective != CLASSES and not strategy_of(request.preset).has_layers:
        raise StudyError(f"the preset {request.preset} learns only classes; use fast")
    if request.optimizer:
        read_optimizer(request.optimizer)  # A damaged one must not reach the store.
        settings = replace(settings, max_weights=min(settings.max_weights, MAX_LEARNED_WEIGHTS))
    if settings.metric == "auto":
        settings = replace(settings, metric=metric_for(data.pack.training.labels))
    return settings


def _lessons(request: SearchRequest, earlier: Search) -> Table:
    strategy_type = strategy_of(request.preset)
    if earlier.strategy_name != strategy_type.name:
        raise StudyError(
            f"{earlier} has the strategy {earlier.strategy_name}, and this one {strategy_type.name}"
        )
    records.chosen(earlier, None)
    population = earlier.store.read(lambda it: StoredHistory(it, earlier).population())
    helped = {it.name: it.change < 0 for it in effects(records.genomes(earlier)) if it.is_clear}
    return strategy_type.lessons(request.settings(), earlier.settings, population.evaluated, helped)


def _best_network(earlier: Search, data: PreparedData, settings: SearchSettings) -> Genome | None:
    """Returns the earlier search's best structure, if that can be fitted to the data and limits."""
    shape, classes = data.pack.shape, data.pack.classes
    genome = records.topology(earlier, records.chosen(earlier, None).number).with_frozen()
    genome = Genome.of((replace(node, frozen=False) for node in genome.nodes), genome.edges)
    if is_chain(genome):
        genome = Chain.of(genome)._replace(shape=shape, classes=classes).genome()
    with suppress(GenomeError):
        check_trainable(genome, settings)
        if (genome.input_shape, genome.classes) == (shape, classes):
            return genome
    return None
