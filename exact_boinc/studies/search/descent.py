"""The next genome of a search of layers.

With one job at a time, the best genome is trained on by a copy, which then takes its place. A large
budget adds a brood of mutants, which train from the same parent over the same stretch. With several
jobs in flight, all start from the lineage, and a few of them try a change.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace
from sqlalchemy import Connection

from exact_boinc.store.tables import from_json
from exact_boinc.studies.search import lineage, stretches
from exact_boinc.studies.search.augmenting import try_augmentations
from exact_boinc.studies.search.job_length import operations
from exact_boinc.studies.search.origins import GenomeRow, origin_of
from exact_boinc.studies.search.rows import StoredParents, get_row, get_topology, member_of, plan_of
from exact_boinc.studies.search.search import Brood, Lineage, Search, SearchProgress
from exact_core.evolution.breeding import Child, breed
from exact_core.evolution.merging import rate_factor
from exact_core.evolution.population import Population
from exact_core.evolution.siblings import Challenger, varied
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream

# Before this part of the descent little can be told, and after it little can be gained.
_TRIALS_FROM, _TRIALS_UNTIL = 0.1, 0.7


class Descendant(NamedTuple):
    """`weights` take the place of its parent's own."""

    child: Child
    plan: Plan
    hyperparameters: Hyperparameters
    weights: Weights | None = None
    challenger: int | None = None


def next_descendant(
    connection: Connection,
    search: Search,
    population: Population,
    progress: SearchProgress,
    recipe: Hyperparameters,
) -> Descendant:
    """Notes in `progress` what later jobs need to know."""
    _count_in_flight(progress)
    if progress.in_flight and population.members and not progress.lineage:
        progress.lineage, progress.brood = lineage.found(connection, search, population), None
    members = [get_row(connection, search, member.number) for member in population.evaluated]
    if members and not progress.brood:
        try_augmentations(search, progress, members[0])
    if progress.lineage:
        return _next_sibling(connection, search, progress, progress.lineage, members, recipe)
    return Descendant(*_next_in_turn(connection, search, population, progress, members), recipe)


def predecessor(connection: Connection, search: Search, row: GenomeRow) -> int | None:
    """The parent that a copy replaces. Two that have both ended the descent compete as equals."""
    if not search.settings.layers.enabled or row.parent is None:
        return None
    parent = get_row(connection, search, row.parent)
    if not parent.in_population:
        return None
    have_ended = all(plan_of(search, origin_of(it)).anneal_to == 1 for it in (row, parent))
    return None if have_ended else int(parent.number)


def _count_in_flight(progress: SearchProgress) -> None:
    """Jobs are issued in runs, and only the end of a run shows how many are in flight together."""
    count = progress.in_flight + 1
    if count <= progress.last_in_flight:
        progress.peak_in_flight = progress.last_in_flight
    progress.peak_in_flight, progress.last_in_flight = max(progress.peak_in_flight, count), count


def _next_in_turn(
    connection: Connection,
    search: Search,
    population: Population,
    progress: SearchProgress,
    members: Sequence[GenomeRow],
) -> tuple[Child, Plan]:
    parents = StoredParents(connection, search)
    brood, progress.brood = progress.brood, None
    if brood and get_row(connection, search, brood.parent).weights:
        if brood.unborn > 1:
            progress.brood = replace(brood, unborn=brood.unborn - 1)
        stream = Stream(search.seed, "breeding", progress.issued + 1)
        child = breed(
            population, parents, progress.next_node, stream, search.settings, brood.parent
        )
        return child, stretches.beside_copy(search, progress, members, child.genome, brood)

    size, child = 1, Child(search.first_genome, progress.next_node)
    if members:
        child = Child(parents.topology(members[0].number), progress.next_node, (members[0].number,))
        size = int(search.settings.layers.brood) if progress.peak_in_flight == 1 else 1
    plan = stretches.next_stretch(search, progress, members, child.genome, size)
    if size > 1:
        work = operations(search, child.genome, plan)
        progress.brood = Brood(members[0].number, size - 1, plan, work)
    return child, plan


def _next_sibling(
    connection: Connection,
    search: Search,
    progress: SearchProgress,
    shared: Lineage,
    members: Sequence[GenomeRow],
    recipe: Hyperparameters,
) -> Descendant:
    head = get_row(connection, search, shared.head)
    child = Child(get_topology(search.store, head.topology), progress.next_node, (head.number,))
    recipe, challenger = shared.recipe or recipe, None
    number, plan = (
        progress.issued + 1,
        stretches.next_stretch(search, progress, members, child.genome),
    )
    stream = Stream(search.seed, "breeding", number)
    trial = _TRIALS_FROM < plan.anneal_from < _TRIALS_UNTIL and shared.siblings.draw_trial(stream)
    if trial == "structure":
        challenger = shared.siblings.enlist(Challenger(trial, recipe), number)
        child = _mutant(connection, search, progress, head, challenger, stream)
        plan = stretches.next_stretch(search, progress, members, child.genome)
    elif trial and not search.settings.simplex.enabled:
        challenger = shared.siblings.enlist(Challenger(trial, varied(recipe, stream)), number)
        recipe = shared.siblings.challengers[challenger].recipe
    images = plan.epochs * plan.epoch_images(search.data.training_images)
    steps = math.ceil(images / search.settings.hyperparameters.batch_size)
    rate = recipe.learning_rate * rate_factor(progress.peak_in_flight, steps)
    recipe = replace(recipe, learning_rate=rate)
    weights = lineage.next_start(connection, search, shared, progress.peak_in_flight)
    return Descendant(child, plan, recipe, weights, challenger)


def _mutant(
    connection: Connection,
    search: Search,
    progress: SearchProgress,
    head: GenomeRow,
    challenger: int,
    stream: Stream,
) -> Child:
    """A new one, unless the challenger has been tried before."""
    parents = StoredParents(connection, search)
    if challenger > progress.issued:
        alone = Population([member_of(head)], size=1)
        return breed(alone, parents, progress.next_node, stream, search.settings)
    operators = from_json(get_row(connection, search, challenger).operators, tuple[str, ...])
    return Child(parents.topology(challenger), progress.next_node, (head.number,), operators)
