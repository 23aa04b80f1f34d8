"""How long each job of a search of layers is, and which stretch of the descent it covers.

The learning rate falls once over the whole budget. A job trains for the part of that descent
which its share of the budget covers.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from exact_boinc.studies.search.job_length import for_hosts, lasting, operations
from exact_boinc.studies.search.origins import GenomeRow, origin_of, summary_of
from exact_boinc.studies.search.rows import get_topology, plan_of
from exact_boinc.studies.search.search import Brood, Search, SearchProgress
from exact_core.evolution.augmentation import augmented
from exact_core.evolution.sizing import STRETCHES
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.training.cost import image_work

# A job that ends after the budget is lost, and a machine's speed varies. So the last jobs each
# take only this share of the time that is left, until too little is left to be worth another.
_SHARE_OF_REST = 0.7
_NEGLIGIBLE_REST = 0.01
# Beside its validation, what a job takes to be handed out and taken in.
_HANDLING_SECONDS, _HANDLING_PER_WEIGHT = 0.2, 3e-7
_JOB_PER_OVERHEAD, _REST_PER_OVERHEAD = 20, 4
_MOST_TIMES_USUAL_JOB = 4


def next_stretch(
    search: Search,
    progress: SearchProgress,
    members: Sequence[GenomeRow],
    genome: Genome,
    brood: int = 1,
) -> Plan:
    """It ends where the budget will stand when the brood, or all jobs in flight, are back."""
    plan = augmented(search.plan, search.data.shape, progress.augmentations or ())
    plan, start, end = for_hosts(search, progress, genome, plan), 0.0, 0.0
    if budget := progress.budget.genomes:
        start = progress.evaluated / budget
        end = (progress.evaluated + max(brood, progress.peak_in_flight)) / budget
    if _time_is_the_limit(search, progress, members):
        speed, total = _speed(search, members), progress.budget_seconds
        handling = max(_HANDLING_SECONDS, _HANDLING_PER_WEIGHT * genome.trained_weights)
        overhead = handling + _scoring(search, genome, plan) / speed
        if _is_fixed(search):
            seconds = operations(search, genome, plan) / speed
            least_rest = seconds / _SHARE_OF_REST
        else:
            # The first job shows the true speed, so it is not made longer to save overhead.
            seconds = max(total / STRETCHES / brood, _JOB_PER_OVERHEAD * overhead * bool(members))
            seconds = min(seconds, _SHARE_OF_REST * progress.seconds_left / brood)
            plan = _lasting(search, progress, genome, plan, seconds * speed)
            seconds = operations(search, genome, plan) / speed
            least_rest = max(_NEGLIGIBLE_REST * total, _REST_PER_OVERHEAD * overhead)
        rest = progress.seconds_left - brood * seconds
        start = max(start, progress.seconds / total)
        end = max(end, 1.0 if rest < least_rest else 1 - rest / total)
    return replace(plan, anneal_from=min(start, 1.0), anneal_to=min(end, 1.0))


def beside_copy(
    search: Search,
    progress: SearchProgress,
    members: Sequence[GenomeRow],
    mutant: Genome,
    brood: Brood,
) -> Plan:
    """Under a limit of time, a mutant gets no more than the copy had, and so pays for its size."""
    if _is_fixed(search) or not _time_is_the_limit(search, progress, members):
        return for_hosts(search, progress, mutant, brood.plan)
    return _lasting(search, progress, mutant, brood.plan, brood.operations)


def _time_is_the_limit(
    search: Search, progress: SearchProgress, members: Sequence[GenomeRow]
) -> bool:
    """While the genomes will run out first, the clock decides nothing, and the seed everything."""
    if not (progress.budget.minutes and progress.budget.genomes):
        return bool(progress.budget.minutes)
    genome = search.first_genome
    if members:
        genome = get_topology(search.store, members[0].topology)
    in_turn = math.ceil(progress.genomes_left / progress.peak_in_flight)
    plan = for_hosts(search, progress, genome, search.plan)
    seconds = in_turn * operations(search, genome, plan) / _speed(search, members)
    return seconds > _SHARE_OF_REST * progress.seconds_left


def _lasting(
    search: Search, progress: SearchProgress, genome: Genome, plan: Plan, work: float
) -> Plan:
    """Under a budget of genomes, it is no longer than the usual job."""
    most = search.plan.epochs * search.plan.epoch_images(search.data.training_images)
    if not progress.budget.genomes:
        most *= _MOST_TIMES_USUAL_JOB
    return lasting(search, genome, plan, work, most)


def _is_fixed(search: Search) -> bool:
    """Whether the budget leaves a job's length alone."""
    return search.settings.training.fixes_length or search.job_length is not None


def _speed(search: Search, members: Sequence[GenomeRow]) -> float:
    """Operations a second of the search's clock, as the newest member's job had them."""
    if members:
        row = max(members, key=lambda row: row.number)
        origin, genome = origin_of(row), get_topology(search.store, row.topology)
        if (seconds := summary_of(row).seconds - origin.seconds) > 0:
            return operations(search, genome, plan_of(search, origin)) / seconds
    return search.operations_per_second


def _scoring(search: Search, genome: Genome, plan: Plan) -> float:
    return image_work(genome, plan).operations(0, search.data.validation_images)
