"""Breeding a search's next genome, and recording it as in flight."""

import time

from msgspec.structs import replace
from sqlalchemy import Connection

from exact_boinc.store import blobs
from exact_boinc.store.tables import genomes, to_json
from exact_boinc.studies.kind import HasHost, Job
from exact_boinc.studies.search.descent import Descendant, next_descendant
from exact_boinc.studies.search.job_length import for_hosts
from exact_boinc.studies.search.jobs import job_of, spec_of
from exact_boinc.studies.search.origins import GenomeRow, Origin, origin_of
from exact_boinc.studies.search.pacing import growing_plan, last_part_ahead, last_plan
from exact_boinc.studies.search.packing import put_topology, put_weights
from exact_boinc.studies.search.rows import StoredParents, get_population, get_row, is_in_training
from exact_boinc.studies.search.search import Budget, Search, SearchProgress
from exact_core.evolution.breeding import Child, breed
from exact_core.evolution.population import UNEVALUATED, Member, Population, signature
from exact_core.evolution.simplex import next_hyperparameters
from exact_core.formats.job import TrainingJob
from exact_core.genome.recipe import Hyperparameters
from exact_core.kernel.rng import Stream


def next_job(connection: Connection, search: Search, _: HasHost) -> Job[TrainingJob] | None:
    progress = search.progress()
    if progress.genomes_left <= 0:
        return None
    if progress.follows_hosts:
        wanted = search.settings.genomes_per_worker * (progress.in_flight + 1)
        progress.budget = Budget(max(wanted, progress.budget.genomes or 0), progress.budget.minutes)
    number = progress.issued + 1
    population = get_population(connection, search)
    hyperparameters = next_hyperparameters(
        population,
        progress.evaluated + progress.placeholders,
        Stream(search.seed, "hyperparameters", number),
        search.settings,
    )
    breed_next = next_descendant if search.settings.layers.enabled else _next_of_single_maps
    descendant = breed_next(connection, search, population, progress, hyperparameters)
    child, hyperparameters = descendant.child, descendant.hyperparameters
    parents = [get_row(connection, search, parent) for parent in child.parents]
    origin = _origin(connection, search, progress, descendant, parents)
    spec = spec_of(connection, search, number, child.genome, hyperparameters, parents, origin)
    made = job_of(search, number, spec)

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


def _origin(
    connection: Connection,
    search: Search,
    progress: SearchProgress,
    descendant: Descendant,
    parents: list[GenomeRow],
) -> Origin:
    """Holds the weights that it names."""
    inherits = search.settings.inheritance.weights
    weights = tuple(parent.weights if inherits else None for parent in parents)
    if descendant.weights:
        weights = (put_weights(connection, descendant.weights),)
    else:
        for digest in filter(None, weights):
            blobs.hold(connection, digest)
    return Origin(
        weights=weights,
        # Without weights there is no function for zeroed filters to preserve.
        zeroed=descendant.child.zeroed if any(weights) else (),
        generation=_generation(search, parents),
        plan=descendant.plan,
        seconds=progress.seconds,
        merged=progress.lineage.merged if progress.lineage else 0,
        challenger=descendant.challenger,
    )


def _generation(search: Search, parents: list[GenomeRow]) -> int:
    if not (search.settings.inheritance.weights and any(parent.weights for parent in parents)):
        return 0
    return origin_of(parents[0]).generation + 1  # A trained parent is the fitter one, and first.


def _next_of_single_maps(
    connection: Connection,
    search: Search,
    population: Population,
    progress: SearchProgress,
    recipe: Hyperparameters,
) -> Descendant:
    ahead = last_part_ahead(progress, search.settings.training) if population.evaluated else None
    child = _next_child(connection, search, population, progress, is_last=ahead is not None)
    parents = [get_row(connection, search, parent) for parent in child.parents]
    generation = _generation(search, parents)
    plan = for_hosts(search, progress, child.genome, search.plan_for(generation))
    if ahead is None:
        return Descendant(child, growing_plan(search, plan, generation, parents), recipe)
    members = [get_row(connection, search, member.number) for member in population.evaluated]
    # One last training after another makes a single descent of the rate.
    recipe = replace(recipe, learning_rate=(ahead if generation else 1.0) * recipe.learning_rate)
    return Descendant(child, last_plan(search, progress, child, plan, members), recipe)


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
        return Child(search.first_genome, progress.next_node)
    stored = StoredParents(connection, search)
    if is_last:
        best = population.members[0]
        genome = stored.topology(best.number)
        if genome.live_hidden and not is_in_training(connection, search, best):
            return Child(genome, progress.next_node, (best.number,))
        population = Population([best], population.size)
    stream = Stream(search.seed, "breeding", progress.issued + 1)
    return breed(population, stored, progress.next_node, stream, search.settings)
