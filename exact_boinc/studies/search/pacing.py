"""How long and how fast each genome of single maps trains, given what is left of the budget.

A search first grows its network in many short trainings, and then spends `last_share` of its
budget on a few long ones.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from exact_boinc.studies.search.job_length import operations
from exact_boinc.studies.search.origins import GenomeRow, origin_of, summary_of
from exact_boinc.studies.search.rows import get_topology, plan_of
from exact_boinc.studies.search.search import ALWAYS_IN_FLIGHT, Search, SearchProgress
from exact_core.evolution.breeding import Child
from exact_core.evolution.settings import TrainingSettings
from exact_core.genome.recipe import Plan
from exact_core.limits import MAX_EPOCHS

# A job that ends after the budget is lost, and a machine's speed varies. So the best genome's
# copy aims a little short of the end, and its mutants well short of it.
_COPY_TIME, _MUTANT_TIME = 0.85, 0.6
_MOST_TIMES_FIRST_JOB = 100
# Next to a parent that makes no mistakes, any loss would look hopeless.
_LEAST_PARENT_LOSS = 0.02
_FEWEST_GENERATIONS = 2


def last_part_ahead(progress: SearchProgress, training: TrainingSettings) -> float | None:
    """The share of the last trainings that is still to come, or None if they have not begun."""
    if not (share := training.last_share):
        return None
    ahead = math.inf
    if progress.budget.minutes:
        ahead = progress.seconds_left / (share * 60 * progress.budget.minutes)
    if budget := progress.budget.genomes:
        count = math.floor(budget * share / (share + training.last_factor * (1 - share)))
        ahead = min(ahead, progress.genomes_left / count if count else math.inf)
    return ahead if 0 < ahead <= 1 else None


def growing_plan(search: Search, plan: Plan, generation: int, parents: Sequence[GenomeRow]) -> Plan:
    factor = search.settings.training.hopeless
    if not (factor and generation and (score := summary_of(parents[0]).validation)):
        return plan
    return replace(plan, early_stop_loss=factor * max(score.loss, _LEAST_PARENT_LOSS))


def last_plan(
    search: Search,
    progress: SearchProgress,
    child: Child,
    plan: Plan,
    members: Sequence[GenomeRow],
) -> Plan:
    """`members` are trained genomes, whose jobs show how fast the workers are."""
    training = search.settings.training
    if training.last_factor == 1:
        return plan
    epochs = training.last_factor * plan.epochs
    if progress.budget.minutes:
        if training.epochs == "auto" and not (progress.budget.genomes or search.job_length):
            epochs = _MOST_TIMES_FIRST_JOB * search.plan.epochs
        seconds = progress.seconds_left * (_MUTANT_TIME if child.operators else _COPY_TIME)
        work = operations(search, child.genome, replace(plan, epochs=min(epochs, MAX_EPOCHS)))
        if (needed := _seconds_per_operation(search, members) * work) > seconds:
            epochs = max(math.floor(epochs * seconds / needed), 1)
    return replace(plan, epochs=min(epochs, MAX_EPOCHS))


def _seconds_per_operation(search: Search, members: Sequence[GenomeRow]) -> float:
    seconds = work = 0.0
    for row in members:
        origin, summary = origin_of(row), summary_of(row)
        plan = plan_of(search, origin)
        # Only where the last epoch is kept does a result show that its job stopped early.
        if plan.keep == "last":
            plan = replace(plan, epochs=summary.kept_epoch or plan.epochs)
        seconds += summary.seconds - origin.seconds
        work += operations(search, get_topology(search.store, row.topology), plan)
    return seconds / work


def most_in_flight(search: Search) -> int | None:
    """Enough hosts would take a whole budget at once, and no genome would have a trained parent."""
    progress = search.progress()
    if (budget := progress.budget.genomes) is None or progress.follows_hosts:
        return None
    generations = max(search.settings.genomes_per_worker, _FEWEST_GENERATIONS)
    most = max(budget // generations, search.settings.population.size, ALWAYS_IN_FLIGHT)
    return min(most, budget)
