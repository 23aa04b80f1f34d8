"""The network and its usual job, made to suit the data and the budget."""

import math
from bisect import bisect
from typing import NamedTuple

from msgspec.structs import replace

from exact_core.errors import GenomeError
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Genome
from exact_core.genome.layout import Layout
from exact_core.genome.recipe import Plan, usual_shift
from exact_core.search.budget import ALWAYS_IN_FLIGHT, Budget
from exact_core.search.layers.settings import LayersSettings, NetworkSettings
from exact_core.search.problem import JobLength
from exact_core.search.strategy import check_trainable
from exact_core.tasks.classes import Classes
from exact_core.tasks.task import Task
from exact_core.training.cost import image_work, memory_bytes

FEW_IMAGES = 4096
WIDTHS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128)

_NARROWING_STEPS = 1024
# Below the first of these the kernel's vectors are so ill used that no budget gains by it.
_NARROW, _USUAL, _RESIDUAL = 16, 32, 48
# A wider network pays only if it sees the data more often, and a small set more often still.
_PASSES_PER_WIDTH = 0.25
_SHORTEST_PASS = 20_000
_MOST_BUFFER_BYTES = 400 << 20
# Every weight travels to a host and back in each job. This is about 7 kB a second each way.
_MOST_WEIGHTS_PER_JOB_SECOND = 1250
_JOB_IMAGES, _MOST_EPOCHS, _LONGEST_EPOCH = 10_000, 30, 100_000


class DataSize(NamedTuple):
    shape: Shape
    classes: int
    training_images: int
    task: type[Task] = Classes


def network(layout: Layout, settings: LayersSettings, data: DataSize) -> Genome:
    """Returns the layout's network, narrowed just enough to keep to the limits if that can be."""
    if not is_limited(layout, settings, data):
        return layout.chain(data.shape, data.classes).genome()

    def narrowed(steps: int) -> Genome:
        def maps_for(ideal: float) -> int:
            return max(round(ideal * steps / _NARROWING_STEPS), 1)

        return layout.chain(data.shape, data.classes, maps_for).genome()

    steps = range(1, _NARROWING_STEPS + 1)
    return narrowed(bisect(steps, False, key=lambda it: _is_too_large(narrowed(it), settings)))


def is_limited(layout: Layout, settings: LayersSettings, data: DataSize) -> bool:
    return _is_too_large(layout.chain(data.shape, data.classes).genome(), settings)


def _is_too_large(genome: Genome, settings: LayersSettings) -> bool:
    return genome.cost.weights > settings.max_weights or genome.cost.macs > settings.max_macs


def within_limit(plan: Plan, genome: Genome, settings: LayersSettings) -> Plan:
    """Does without the mirror image's pass, if the exported file would go over the limit by it."""
    return replace(plan, single_view=plan.flip and 2 * genome.cost.macs > settings.max_macs)


def usual_layout(settings: LayersSettings, data: DataSize) -> Layout:
    width = settings.layers.width
    if width == "auto":
        width = affordable_width(settings, data)
    least_residual = Layout.usual(data.shape, _RESIDUAL, residual=True)
    residual = width >= _RESIDUAL and not is_limited(least_residual, settings, data)
    return replace(Layout.usual(data.shape, width, residual=residual), head=data.task.usual_head)


def affordable_width(
    settings: LayersSettings,
    data: DataSize,
    operations: float = math.inf,
    *,
    is_timed: bool = False,
    most_weights: float = math.inf,
) -> int:
    """Returns the widest that the data is worth, and that the operations can train.

    Only a budget of time alone can go past the usual width, since only it pays for the width.
    """
    if is_timed:
        most = max(math.sqrt(data.training_images) / 2, _USUAL)
    else:
        most = _USUAL if data.training_images >= FEW_IMAGES else _NARROW

    def fits(width: int) -> bool:
        fixed = replace(settings, layers=NetworkSettings(width))
        genome = network(usual_layout(fixed, data), settings, data)
        try:
            check_trainable(genome, settings)
        except GenomeError:
            return False
        images = _PASSES_PER_WIDTH * width * max(data.training_images, _SHORTEST_PASS)
        return genome.cost.weights <= most_weights and (
            width <= _NARROW
            or (
                images * image_work(genome, Plan()).training <= operations
                and memory_bytes(genome, settings.hyperparameters.batch_size) <= _MOST_BUFFER_BYTES
            )
        )

    return next((width for width in reversed(WIDTHS) if width <= most and fits(width)), 1)


def width_for_hosts(
    settings: LayersSettings, data: DataSize, budget: Budget, length: JobLength, speed: float
) -> int:
    """Returns more than the usual width where volunteers' jobs can both train it and carry it."""
    seconds = budget.seconds  # Of one host that stays for the whole search.
    if budget.genomes:
        jobs = min(budget.genomes / ALWAYS_IN_FLIGHT, settings.genomes_per_worker)
        seconds = min(seconds, max(jobs, 1) * length.seconds)
    most = _MOST_WEIGHTS_PER_JOB_SECOND * length.seconds
    wide = affordable_width(settings, data, speed * seconds, is_timed=True, most_weights=most)
    return wide if wide > _USUAL else affordable_width(settings, data)


def usual_plan(settings: LayersSettings, data: DataSize) -> Plan:
    """Returns a job of one pass, or of several over a small set, before any `auto` augmentation."""
    training, images = settings.training, data.training_images
    if training.epochs != "auto":
        epochs = training.epochs
    elif training.images_per_epoch:
        epochs = min(max(round(training.images_per_epoch / images), 1), _MOST_EPOCHS)
    else:
        epochs = min(math.ceil(_JOB_IMAGES / images), _MOST_EPOCHS)
    shift = usual_shift(data.shape) if data.task.tolerates_changes else 0
    return Plan(
        epochs=epochs,
        images_per_epoch=training.images_per_epoch or _LONGEST_EPOCH * (images > _LONGEST_EPOCH),
        keep=training.keep,
        anneal=training.anneal,
        shift=shift if training.shift == "auto" else training.shift,
        flip=training.flip is True,
        turns=training.turns is True,
        brightness=0.0 if training.brightness == "auto" else training.brightness,
        erase=0 if training.erase == "auto" else training.erase,
        balanced=settings.draws_classes_evenly,
    )
