"""What a search's jobs take, and how one is cut to a given length."""

import math

from msgspec.structs import replace

from exact_boinc.studies.search.search import JobLength, Search, SearchProgress
from exact_core.data.examples import Pack
from exact_core.evolution.settings import Settings
from exact_core.evolution.sizing import DataSize, first_genome, first_plan
from exact_core.formats.job import TrainingJob
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.job_kind import JobCost
from exact_core.limits import MAX_EPOCHS
from exact_core.optimizer import Optimizer
from exact_core.training.cost import PackSize, training_cost

USUAL_JOB_MINUTES, MAX_JOB_MINUTES = 20, 100_000
# As often as the paper's jobs see each image. Beyond that, a longer job gains little.
_USUAL_MOST_PASSES = 50


def job_length(settings: Settings, minutes: float | None) -> JobLength | None:
    """For volunteers. Without `minutes` it is the usual one, unless the settings fix the length."""
    if minutes:
        return JobLength(60 * minutes, MAX_EPOCHS)
    training = settings.training
    if training.fixes_length if settings.layers.enabled else training.epochs != "auto":
        return None
    return JobLength(60 * USUAL_JOB_MINUTES, _USUAL_MOST_PASSES)


def for_hosts(search: Search, progress: SearchProgress, genome: Genome, plan: Plan) -> Plan:
    """The plan at the search's length of job, if it has one."""
    if not (length := search.job_length):
        return plan
    most = length.most_passes * search.data.training_images
    return lasting(search, genome, plan, length.seconds * progress.host_speed, most)


def lasting(search: Search, genome: Genome, plan: Plan, work: float, most_images: int) -> Plan:
    """A job of about `work` operations."""
    available = search.data.training_images
    one, two = (
        operations(search, genome, replace(plan, epochs=passes, images_per_epoch=0))
        for passes in (1, 2)
    )
    images = available * (1 + (work - one) / (two - one))
    images = min(max(images, search.settings.hyperparameters.batch_size), most_images)
    epochs = min(math.ceil(images / available), MAX_EPOCHS)
    return replace(plan, epochs=epochs, images_per_epoch=min(math.ceil(images / epochs), available))


def operations(search: Search, genome: Genome, plan: Plan) -> float:
    return _cost(search.settings, genome, plan, search.optimizer, search.data.pack_size).operations


def first_operations(search: Search) -> float:
    genome = search.first_genome
    return operations(search, genome, for_hosts(search, search.progress(), genome, search.plan))


def first_memory(settings: Settings, pack: Pack, optimizer: Optimizer | None) -> float:
    """In bytes, before the search exists."""
    data, training, validation = DataSize.of(pack), pack.training, pack.validation
    size = PackSize(len(training.pixels) + len(validation.pixels), len(training), len(validation))
    genome, plan = first_genome(settings, data), first_plan(settings, data)
    return _cost(settings, genome, plan, optimizer, size).memory


def _cost(
    settings: Settings, genome: Genome, plan: Plan, optimizer: Optimizer | None, size: PackSize
) -> JobCost:
    job = TrainingJob(
        data_digest="",
        seed=0,
        plan=plan,
        hyperparameters=settings.hyperparameters,
        genome=genome,
        optimizer=optimizer,
    )
    return training_cost(job, size)
