"""How a search of layers spends its budget: on one descent of the learning rate.

Each job trains for the stretch of that descent which its share of the budget covers. The best
genome is always trained on, by a copy that then takes its place. Whatever else the budget allows
goes to mutants: on other workers at the same time or, with one worker, in a brood that trains
from the same parent over the same stretch.
"""

import math
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace
from sqlalchemy import Connection

from exact_boinc.studies.search.rows import (
    GenomeRow,
    StoredParents,
    get_row,
    get_topology,
    is_in_training,
    model_of,
    origin_of,
    plan_of,
    summary_of,
    validation_images,
)
from exact_boinc.studies.search.search import Brood, Search, SearchProgress
from exact_core.evolution.augmentation import Augmentation, augmented, suitable
from exact_core.evolution.breeding import Child, breed
from exact_core.evolution.population import Population
from exact_core.evolution.sizing import STRETCHES, first_genome
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.kernel.rng import Stream
from exact_core.training.cost import image_work, job_operations

# A job that ends after the budget is lost, and a machine's speed varies. So the last jobs each
# take only this share of the time that is left, until too little is left to be worth another.
_SHARE_OF_REST = 0.7
_NEGLIGIBLE_REST = 0.01
# Beside its validation, what a job takes to be handed out and taken in.
_HANDLING_SECONDS = 0.2
_JOB_PER_OVERHEAD, _REST_PER_OVERHEAD = 20, 4
_MOST_TIMES_USUAL_JOB = 4
# Any sooner, a network may not have learned what a mirror would spoil.
_AUGMENTATION_TRIAL_AT = 0.1
# Brightness and erasing only counter overfitting, which takes many passes over the data.
_OVERFITTING_PASSES = 30


def next_descendant(
    connection: Connection, search: Search, population: Population, progress: SearchProgress
) -> tuple[Child, Plan]:
    """Notes in `progress` what later jobs need to know."""
    progress.peak_in_flight = max(progress.peak_in_flight, progress.in_flight + 1)
    members = [get_row(connection, search, member.number) for member in population.evaluated]
    stream = Stream(search.seed, "breeding", progress.issued + 1)
    parents = StoredParents(connection, search)

    def mutant(parent: int | None = None) -> Child:
        return breed(population, parents, progress.next_node, stream, search.settings, parent)

    brood, progress.brood = progress.brood, None
    if brood and not progress.in_flight and get_row(connection, search, brood.parent).weights:
        if brood.unborn > 1:
            progress.brood = replace(brood, unborn=brood.unborn - 1)
        child = mutant(brood.parent)
        if search.settings.training.fixes_length or not _time_is_the_limit(
            search, progress, members
        ):
            return child, brood.plan
        # It gets no more time than the copy had, and so pays for its size.
        return child, _lasting(search, progress, child.genome, brood.plan, brood.operations)

    if members:
        _try_augmentations(search, progress, members[0])
    size = 1
    if not population.members:
        child = Child(first_genome(search.settings, search.data.size), progress.next_node)
    elif members and not is_in_training(connection, search, population.evaluated[0]):
        child = Child(parents.topology(members[0].number), progress.next_node, (members[0].number,))
        if progress.peak_in_flight == 1:
            size = int(search.settings.layers.brood)
    else:
        child = mutant()
    plan = _next_stretch(search, progress, members, child.genome, size)
    if size > 1:
        progress.brood = Brood(
            child.parents[0], size - 1, plan, _operations(search, child.genome, plan)
        )
    return child, plan


def predecessor(connection: Connection, search: Search, row: GenomeRow) -> int | None:
    """The parent that a copy replaces. Two that have both ended the descent compete as equals."""
    if not search.settings.layers.enabled or row.parent is None:
        return None
    parent = get_row(connection, search, row.parent)
    if not parent.in_population:
        return None
    have_ended = all(plan_of(search, origin_of(it)).anneal_to == 1 for it in (row, parent))
    return None if have_ended else int(parent.number)


def _next_stretch(
    search: Search,
    progress: SearchProgress,
    members: Sequence[GenomeRow],
    genome: Genome,
    brood: int,
) -> Plan:
    """It ends where the budget will stand when the brood, or all jobs in flight, are back."""
    plan = augmented(search.plan, search.data.shape, progress.augmentations or ())
    start = end = 0.0
    if budget := progress.budget.genomes:
        start = progress.evaluated / budget
        end = (progress.evaluated + max(brood, progress.peak_in_flight)) / budget
    if _time_is_the_limit(search, progress, members):
        speed, total = _speed(search, members), progress.budget_seconds
        overhead = _HANDLING_SECONDS + _scoring(search, genome, plan) / speed
        if search.settings.training.fixes_length:
            seconds = _operations(search, genome, plan) / speed
            least_rest = seconds / _SHARE_OF_REST
        else:
            # The first job shows the true speed, so it is not made longer to save overhead.
            seconds = max(total / STRETCHES / brood, _JOB_PER_OVERHEAD * overhead * bool(members))
            seconds = min(seconds, _SHARE_OF_REST * progress.seconds_left / brood)
            plan = _lasting(search, progress, genome, plan, seconds * speed)
            seconds = _operations(search, genome, plan) / speed
            least_rest = max(_NEGLIGIBLE_REST * total, _REST_PER_OVERHEAD * overhead)
        rest = progress.seconds_left - brood * seconds
        start = max(start, progress.seconds / total)
        end = max(end, 1.0 if rest < least_rest else 1 - rest / total)
    return replace(plan, anneal_from=min(start, 1.0), anneal_to=min(end, 1.0))


def _time_is_the_limit(
    search: Search, progress: SearchProgress, members: Sequence[GenomeRow]
) -> bool:
    """While the genomes will run out first, the clock decides nothing, and the seed everything."""
    if not (progress.budget.minutes and progress.budget.genomes):
        return bool(progress.budget.minutes)
    genome = first_genome(search.settings, search.data.size)
    if members:
        genome = get_topology(search.store, members[0].topology)
    in_turn = math.ceil(progress.genomes_left / progress.peak_in_flight)
    seconds = in_turn * _operations(search, genome, search.plan) / _speed(search, members)
    return seconds > _SHARE_OF_REST * progress.seconds_left


def _lasting(
    search: Search, progress: SearchProgress, genome: Genome, plan: Plan, operations: float
) -> Plan:
    """A job of about so many operations. Under a budget of genomes it is no longer than usual."""
    available, usual = search.data.training_images, search.plan
    most = usual.epochs * usual.epoch_images(available)
    if not progress.budget.genomes:
        most *= _MOST_TIMES_USUAL_JOB
    images = (operations - _scoring(search, genome, plan)) / image_work(genome, plan).training
    images = min(max(images, search.settings.hyperparameters.batch_size), most)
    epochs = math.ceil(images / available)
    return replace(plan, epochs=epochs, images_per_epoch=math.ceil(images / epochs))


def _speed(search: Search, members: Sequence[GenomeRow]) -> float:
    """Operations a second of the search's clock, as the newest member's job had them."""
    if members:
        row = max(members, key=lambda row: row.number)
        origin, genome = origin_of(row), get_topology(search.store, row.topology)
        if (seconds := summary_of(row).seconds - origin.seconds) > 0:
            return _operations(search, genome, plan_of(search, origin)) / seconds
    return search.operations_per_second


def _operations(search: Search, genome: Genome, plan: Plan) -> float:
    return job_operations(genome, plan, search.data.training_images, search.data.validation_images)


def _scoring(search: Search, genome: Genome, plan: Plan) -> float:
    return image_work(genome, plan).operations(0, search.data.validation_images)


def _try_augmentations(search: Search, progress: SearchProgress, best: GenomeRow) -> None:
    """Settles those that the settings leave open, with the first network that can tell."""
    plan = plan_of(search, origin_of(best))
    is_due = progress.augmentations is None and plan.anneal_to >= _AUGMENTATION_TRIAL_AT
    if not is_due or progress.last_tried == best.number:
        return
    progress.last_tried = best.number
    training, available = search.settings.training, search.data.training_images
    passes = plan.epochs * plan.epoch_images(available) / available
    may_overfit = passes >= _OVERFITTING_PASSES * (plan.anneal_to - plan.anneal_from)
    names = get_args(Augmentation) if may_overfit else ("flip", "turns")
    if candidates := [name for name in names if getattr(training, name) == "auto"]:
        found = suitable(model_of(search, best), validation_images(search), candidates)
        progress.augmentations = found
    else:
        progress.augmentations = ()
