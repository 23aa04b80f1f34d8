"""How long and how fast each genome trains, given what is left of the budget.

A search first grows its network in many short trainings, and then spends `last_share` of its
budget on a few long ones.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from daemons.master.ledger import Ledger
from daemons.master.networks import get_topology
from daemons.master.rows import GenomeRow, origin_of, outcome_of, plan_of
from daemons.master.search import Search
from exact_core.evolution.breeding import Child
from exact_core.evolution.settings import TrainingSettings
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.limits import MAX_EPOCHS
from exact_core.training.cost import job_operations

# A job that ends after the budget is lost, and a machine's speed varies. So the best genome's
# copy aims a little short of the end, and its mutants well short of it.
_COPY_TIME, _MUTANT_TIME = 0.85, 0.6
_MOST_TIMES_FIRST_JOB = 100
# Next to a parent that makes no mistakes, any loss would look hopeless.
_LEAST_PARENT_LOSS = 0.02


def last_part_ahead(ledger: Ledger, training: TrainingSettings) -> float | None:
    """The share of the last trainings that is still to come, or None if they have not begun."""
    if not (share := training.last_share):
        return None
    ahead = math.inf
    if ledger.budget_minutes:
        ahead = ledger.seconds_left / (share * 60 * ledger.budget_minutes)
    if budget := ledger.budget_genomes:
        count = math.floor(budget * share / (share + training.last_factor * (1 - share)))
        left = budget - ledger.evaluated - ledger.in_flight
        ahead = min(ahead, left / count if count else math.inf)
    return ahead if 0 < ahead <= 1 else None


def growing_plan(search: Search, generation: int, parents: Sequence[GenomeRow]) -> Plan:
    plan, factor = search.plan_for(generation), search.settings.training.hopeless
    if not (factor and generation and (score := outcome_of(parents[0]).validation)):
        return plan
    return replace(plan, early_stop_loss=factor * max(score.loss, _LEAST_PARENT_LOSS))


def last_plan(
    search: Search,
    ledger: Ledger,
    child: Child,
    generation: int,
    members: Sequence[GenomeRow],
) -> Plan:
    """`members` are trained genomes, whose jobs show how fast the workers are."""
    plan, training = search.plan_for(generation), search.settings.training
    if training.last_factor == 1:
        return plan
    epochs = training.last_factor * plan.epochs
    if ledger.budget_minutes:
        if training.epochs == "auto" and not ledger.budget_genomes:
            epochs = _MOST_TIMES_FIRST_JOB * search.plan.epochs
        seconds = ledger.seconds_left * (_MUTANT_TIME if child.operators else _COPY_TIME)
        needed = _seconds_per_operation(search, members) * _operations(search, child.genome, epochs)
        if needed > seconds:
            epochs = max(math.floor(epochs * seconds / needed), 1)
    return replace(plan, epochs=min(epochs, MAX_EPOCHS))


def _seconds_per_operation(search: Search, members: Sequence[GenomeRow]) -> float:
    seconds = operations = 0.0
    for row in members:
        origin, outcome = origin_of(row), outcome_of(row)
        # Only where the last epoch is kept does a result show that its job stopped early.
        epochs_run = outcome.kept_epoch if search.plan.keep == "last" else None
        epochs = epochs_run or plan_of(search, origin).epochs
        seconds += outcome.seconds - origin.seconds
        operations += _operations(search, get_topology(search.store, row.topology), epochs)
    return seconds / operations


def _operations(search: Search, genome: Genome, epochs: int) -> float:
    images = search.data.training_images, search.data.validation_images
    return job_operations(genome, replace(search.plan, epochs=epochs), *images)
