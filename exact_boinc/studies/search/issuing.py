"""Making jobs. None is stored: the same bytes are rebuilt from a genome's row and its parents."""

import time

from msgspec.structs import replace
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_boinc.store.tables import from_json, genomes, to_json
from exact_boinc.studies.kind import HasHost, Job
from exact_boinc.studies.search.descent import next_descendant
from exact_boinc.studies.search.pacing import growing_plan, last_part_ahead, last_plan
from exact_boinc.studies.search.rows import (
    GenomeRow,
    Origin,
    StoredParents,
    get_population,
    get_row,
    get_topology,
    get_weights,
    is_in_training,
    origin_of,
    parents_of,
    plan_of,
    put_topology,
)
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_boinc.studies.study import StudyError
from exact_core.evolution.breeding import Child, breed
from exact_core.evolution.draft import minimal_genome
from exact_core.evolution.inheritance import Donor, inherit
from exact_core.evolution.population import UNEVALUATED, Member, Population, signature
from exact_core.evolution.simplex import next_hyperparameters
from exact_core.formats.job import TrainingJob, write_job
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.cost import PackSize


def rebuild_job(connection: Connection, search: Search, number: int) -> Job[TrainingJob]:
    row = get_row(connection, search, number)
    if not row.replayable:
        raise StudyError(
            f"the job of genome {number} is not kept; only jobs in flight, the population's "
            "and those of the best genome's ancestors are"
        )
    rebuilt = _assemble(
        search,
        number,
        get_topology(search.store, row.topology),
        from_json(row.hyperparameters, Hyperparameters),
        [get_row(connection, search, parent) for parent in parents_of(row)],
        origin_of(row),
    )
    if rebuilt.digest != row.job_digest:
        raise StudyError(f"the store is damaged: the job of genome {number} has changed")
    return rebuilt


def next_job(connection: Connection, search: Search, _: HasHost) -> Job[TrainingJob] | None:
    progress = search.progress()
    if progress.genomes_left <= 0:
        return None
    number = progress.issued + 1
    population = get_population(connection, search)
    hyperparameters = next_hyperparameters(
        population,
        progress.evaluated + progress.placeholders,
        Stream(search.seed, "hyperparameters", number),
        search.settings,
    )
    if search.settings.layers.enabled:
        child, plan = next_descendant(connection, search, population, progress)
    else:
        child, plan, pace = _next_of_single_maps(connection, search, population, progress)
        rate = pace * hyperparameters.learning_rate
        hyperparameters = replace(hyperparameters, learning_rate=rate)
    parents = [get_row(connection, search, parent) for parent in child.parents]
    origin = _hold_inheritance(connection, search, child, parents)
    origin = replace(origin, plan=plan, seconds=progress.seconds)
    made = _assemble(search, number, child.genome, hyperparameters, parents, origin)

    placeholder = Member(UNEVALUATED, number, signature(child.genome), hyperparameters)
    has_place = population.admission(placeholder).inserted
    row = {
        "search_id": search.id,
        "number": number,
        "state": "in-flight",
        "in_population": has_place,
        "replayable": True,
        **dict(zip(("parent", "other_parent"), child.parents, strict=False)),
        "signature": placeholder.signature,
        "issued_at": time.time(),
        "job_digest": made.digest,
        "topology": put_topology(connection, child.genome),
        "hyperparameters": to_json(hyperparameters),
        "operators": to_json(child.operators),
        "cost": to_json(child.genome.cost),
        "origin": to_json(origin),
    }
    connection.execute(genomes.insert(), row)
    progress.issued, progress.next_node = number, child.next_node
    progress.placeholders += has_place
    search.save(connection, progress)
    return made


def _hold_inheritance(
    connection: Connection, search: Search, child: Child, parents: list[GenomeRow]
) -> Origin:
    inherits = search.settings.inheritance.weights
    weights = tuple(parent.weights if inherits else None for parent in parents)
    for digest in filter(None, weights):
        blobs.hold(connection, digest)
    # Without weights there is no function for zeroed filters to preserve.
    return Origin(weights, child.zeroed if any(weights) else (), _generation(search, parents))


def _generation(search: Search, parents: list[GenomeRow]) -> int:
    if not (search.settings.inheritance.weights and any(parent.weights for parent in parents)):
        return 0
    return origin_of(parents[0]).generation + 1  # A trained parent is the fitter one, and first.


def _assemble(
    search: Search,
    number: int,
    genome: Genome,
    hyperparameters: Hyperparameters,
    parents: list[GenomeRow],
    origin: Origin,
) -> Job[TrainingJob]:
    store, settings = search.store, search.settings
    donors = [
        Donor(get_topology(store, parent.topology), get_weights(store, held) if held else Weights())
        for parent, held in zip(parents, origin.weights, strict=True)
    ]
    spec = TrainingJob(
        arithmetic=search.arithmetic,
        data_digest=search.data.digest,
        seed=Stream(search.seed, "job", number).bits() >> 1,
        plan=plan_of(search, origin),
        hyperparameters=hyperparameters,
        genome=genome,
        weights=inherit(
            genome, donors, set(origin.zeroed), learned_norms=settings.inheritance.norms
        ),
        optimizer=search.optimizer,
    )
    data = search.data
    return Job(
        number=number,
        title=f"genome {number}",
        label=f"g{number}",
        spec=spec,
        content=write_job(spec),
        data=data.digest,
        data_size=PackSize(data.pack_bytes, data.training_images, data.validation_images),
    )


def _next_of_single_maps(
    connection: Connection, search: Search, population: Population, progress: SearchProgress
) -> tuple[Child, Plan, float]:
    """With its plan, and the factor on its learning rate."""
    ahead = last_part_ahead(progress, search.settings.training) if population.evaluated else None
    child = _next_child(connection, search, population, progress, is_last=ahead is not None)
    parents = [get_row(connection, search, parent) for parent in child.parents]
    generation = _generation(search, parents)
    if ahead is None:
        return child, growing_plan(search, generation, parents), 1.0
    members = [get_row(connection, search, member.number) for member in population.evaluated]
    # One last training after another makes a single descent of the rate.
    pace = ahead if generation else 1.0
    return child, last_plan(search, progress, child, generation, members), pace


def _next_child(
    connection: Connection,
    search: Search,
    population: Population,
    progress: SearchProgress,
    *,
    is_last: bool,
) -> Child:
    """The last trainings go to the best genome: one to a copy, and the others to its mutants."""
    if not population.members:
        return Child(minimal_genome(search.data.shape, search.data.classes), progress.next_node)
    stored = StoredParents(connection, search)
    if is_last:
        best = population.members[0]
        genome = stored.topology(best.number)
        if genome.live_hidden and not is_in_training(connection, search, best):
            return Child(genome, progress.next_node, (best.number,))
        population = Population([best], population.size)
    stream = Stream(search.seed, "breeding", progress.issued + 1)
    return breed(population, stored, progress.next_node, stream, search.settings)
