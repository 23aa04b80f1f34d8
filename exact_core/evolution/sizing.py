"""A search's first genome and first plan, made to suit the data and the budget."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from exact_core.data.examples import Pack
from exact_core.errors import GenomeError
from exact_core.evolution.breeding import check_trainable
from exact_core.evolution.draft import minimal_genome
from exact_core.evolution.settings import Settings
from exact_core.genome.chain import convnet
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import LAYER_WARM_UP, Plan
from exact_core.training.cost import image_work, job_operations, memory_bytes

# A line of descent has about so many jobs, each of them one stretch of the rate's schedule.
STRETCHES = 15

_WIDTHS = (1, 2, 4, 8, 16, 24, 32, 48, 64, 96, 128)
# Below the first of these the kernel's vectors are so ill used that no budget gains by it.
_NARROW, _USUAL, _RESIDUAL = 16, 32, 48
FEW_IMAGES = 4096
# A wider network pays only if it sees the data more often, and a small set more often still.
_PASSES_PER_WIDTH = 0.25
_SHORTEST_PASS = 20_000
_MOST_BUFFER_BYTES = 400 << 20
_MOST_BROOD = 4
# With fewer, the best of a brood would be the luckiest.
_FEWEST_JUDGES = 500
# How many times those passes a line of descent gets before any time goes to its mutants.
_PLENTY = 8
# Every weight travels to a host and back in each job. This is about 7 kB a second each way.
_MOST_WEIGHTS_PER_JOB_SECOND = 1250
_JOB_IMAGES, _MOST_EPOCHS, _LONGEST_EPOCH = 10_000, 30, 100_000


class DataSize(NamedTuple):
    """`judges` are the validation images that decide, or their groups if they have any."""

    shape: Shape
    classes: int
    training_images: int
    judges: float = math.inf

    @classmethod
    def of(cls, pack: Pack) -> "DataSize":
        return cls(pack.shape, pack.classes, len(pack.training), pack.validation.independent)


def sized(
    settings: Settings,
    data: DataSize,
    *,
    operations: float | None,
    genomes: int | None = None,
    first: Genome | None = None,
) -> Settings:
    """With numbers for the `auto` width and brood of a search of layers.

    `operations` are what one job after another can do in the time, if the time is limited.
    `first` is the first genome, if that is given.
    """
    if not settings.layers.enabled:
        return settings
    width, brood = settings.layers.width, settings.layers.brood
    if width == "auto":
        width = _width(settings, data, operations, is_counted=genomes is not None)
    if brood == "auto":
        genome = first or _convnet(data, width)
        brood = _brood(settings, data, genome, width, operations or math.inf, genomes or math.inf)
    return replace(settings, layers=replace(settings.layers, width=width, brood=brood))


def widened_for_hosts(
    settings: Settings, data: DataSize, *, operations: float, job_seconds: float
) -> Settings:
    """With more than the usual width, where volunteers' jobs can both train it and carry it."""
    if not settings.layers.enabled or settings.layers.width != "auto":
        return settings
    most = min(settings.max_weights, math.ceil(_MOST_WEIGHTS_PER_JOB_SECOND * job_seconds))
    width = _width(replace(settings, max_weights=most), data, operations)
    if width <= _USUAL:
        return settings
    return replace(settings, layers=replace(settings.layers, width=width))


def first_genome(settings: Settings, data: DataSize) -> Genome:
    if not settings.layers.enabled:
        return minimal_genome(data.shape, data.classes)
    width = settings.layers.width
    return _convnet(data, _width(settings, data, None) if width == "auto" else width)


def first_plan(settings: Settings, data: DataSize) -> Plan:
    """Unless its length is given, a job of layers makes one pass, or several over a small set."""
    training, images = settings.training, data.training_images
    plan = replace(
        training.plan(data.shape, images), balanced=settings.metric in ("balanced", "auc")
    )
    if not settings.layers.enabled:
        return plan
    if not training.fixes_length:
        plan = replace(plan, epochs=min(math.ceil(_JOB_IMAGES / images), _MOST_EPOCHS))
    if not training.images_per_epoch and images > _LONGEST_EPOCH:
        plan = replace(plan, images_per_epoch=_LONGEST_EPOCH)
    return replace(plan, warm_up=LAYER_WARM_UP)


def _width(
    settings: Settings, data: DataSize, operations: float | None, *, is_counted: bool = False
) -> int:
    """The widest that the data is worth, the time can train, and the limits allow."""
    if operations is None or is_counted:
        most: float = _USUAL if data.training_images >= FEW_IMAGES else _NARROW
    else:
        most = max(math.sqrt(data.training_images) / 2, _USUAL)

    def fits(width: int) -> bool:
        genome = _convnet(data, width)
        try:
            check_trainable(genome, settings)
        except GenomeError:
            return False
        return width <= _NARROW or (
            _operations_wanted(genome, width, data) <= (operations or math.inf)
            and memory_bytes(genome, settings.hyperparameters.batch_size) <= _MOST_BUFFER_BYTES
        )

    return next((width for width in reversed(_WIDTHS) if width <= most and fits(width)), 1)


def _brood(
    settings: Settings,
    data: DataSize,
    genome: Genome,
    width: int,
    operations: float,
    genomes: float,
) -> int:
    """As many children as the budget can give plenty of training each."""
    if data.judges < _FEWEST_JUDGES:
        return 1
    job = job_operations(genome, first_plan(settings, data), data.training_images, 0)
    plenty = _PLENTY * _operations_wanted(genome, width, data)
    spare = min(operations, genomes * job) / plenty
    return max(math.floor(min(spare, genomes / STRETCHES, _MOST_BROOD)), 1)


def _convnet(data: DataSize, width: int) -> Genome:
    return convnet(data.shape, data.classes, width, residual=width >= _RESIDUAL).genome()


def _operations_wanted(genome: Genome, width: int, data: DataSize) -> float:
    images = _PASSES_PER_WIDTH * width * max(data.training_images, _SHORTEST_PASS)
    return images * image_work(genome, Plan()).training
