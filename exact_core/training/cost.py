"""What a job takes, known before it runs."""

import math
from collections import Counter
from typing import NamedTuple

from exact_core.formats.job import TrainingJob
from exact_core.formats.result import largest_result_bytes
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan, is_mirrored
from exact_core.job_kind import JobCost
from exact_core.kernel.cnn import GROUP_IMAGES
from exact_core.kernel.layer_plan import uses_winograd
from exact_core.kernel.layers import memory_needed
from exact_core.kernel.schedule import WIDEST_STAGE
from exact_core.limits import USEFUL_THREADS
from exact_core.training.architecture import architecture_of

# Loading, batch norm and activation wait on memory; these make their time comparable.
_MACS_PER_TRAINED_PIXEL = 30
_MACS_PER_SCORED_PIXEL = 12
# Fitted to the times of 254 designs with AVX2 and AVX-512, since a race gives each equal time.
_MACS_PER_LAYER_PIXEL = 110
_MACS_PER_RESAMPLED_PIXEL = 220
_STEP_MACS_PER_WEIGHT, _STEP_MACS_PER_EDGE = 270, 350_000
# Winograd needs a quarter of the multiply-adds, and its transforms win some of that back.
_WINOGRAD_SHARE = 0.4
_TEXT_BYTES_PER_BYTE = 17 / 4
_TEXT_BYTES_PER_ZERO = 7  # A frozen weight's velocity.


class PackSize(NamedTuple):
    file_bytes: int
    training_images: int
    validation_images: int


def training_cost(job: TrainingJob, pack: PackSize) -> JobCost:
    """Estimates a job's needs, to which its weights, seed and data digest make no difference."""
    genome, plan, batch_size = job.genome, job.plan, job.hyperparameters.batch_size
    operations = job_operations(genome, plan, pack.training_images, pack.validation_images)
    epoch_images, state = plan.epoch_images(pack.training_images), 0
    steps = plan.epochs * -(-epoch_images // batch_size)
    if genome.has_layers:
        update = _STEP_MACS_PER_WEIGHT * genome.trained_weights
        operations += 2 * steps * (update + _STEP_MACS_PER_EDGE * genome.cost.edges)
    if job.optimizer:
        operations += steps * genome.cost.weights * job.optimizer.step_operations
        state = 4 * job.optimizer.state_size(genome.cost.weights)
    # The weights, their velocities, the best epoch's weights, and a learned optimizer's state.
    checkpoint = 3 * largest_result_bytes(genome) + _TEXT_BYTES_PER_BYTE * state
    checkpoint += _TEXT_BYTES_PER_ZERO * (genome.cost.weights - genome.trained_weights)
    labels_and_order = 12 * (pack.training_images + pack.validation_images)
    network = memory_bytes(genome, min(batch_size, epoch_images), USEFUL_THREADS)
    # Text is held as lines, joined and sealed while it is written.
    memory = pack.file_bytes + network + labels_and_order + 3 * state + 4 * checkpoint
    return JobCost(operations, memory, pack.file_bytes, checkpoint)


class ImageWork(NamedTuple):
    """Floating-point operations to train on one image, and to score one."""

    training: int
    scoring: int

    def operations(self, trained: int, scored: int) -> float:
        return float(trained * self.training + scored * self.scoring)


def image_work(genome: Genome, plan: Plan) -> ImageWork:
    cost, saved = genome.cost, _macs_saved(genome)
    views = 2 if is_mirrored(genome, plan) else 1
    per_pixel = _MACS_PER_LAYER_PIXEL if genome.has_layers else _MACS_PER_TRAINED_PIXEL
    resampled = math.prod(genome.input_shape) * (bool(plan.stretch) + bool(plan.mixup))
    waiting = per_pixel * cost.pixels + _MACS_PER_RESAMPLED_PIXEL * resampled
    return ImageWork(
        training=2 * (cost.training_macs - 3 * saved + waiting),
        scoring=2 * views * (cost.macs - saved + _MACS_PER_SCORED_PIXEL * cost.pixels),
    )


def _macs_saved(genome: Genome) -> int:
    """Counts what Winograd saves in one pass over an image."""
    if not genome.has_layers:
        return 0
    network = architecture_of(genome)
    layers = network.layers
    saved = sum(
        genome.macs(gene)
        for gene, edge in zip(genome.live_edges, network.edges, strict=True)
        if uses_winograd(edge, layers[edge.source], layers[edge.target])
    )
    return round(saved * (1 - _WINOGRAD_SHARE))


def job_operations(
    genome: Genome, plan: Plan, training_images: int, validation_images: int
) -> float:
    trained = plan.epochs * plan.epoch_images(training_images)
    scored = {
        "best-training": plan.epochs * training_images + validation_images,
        "best-validation": plan.epochs * validation_images,
        "last": validation_images,
    }[plan.keep]
    return image_work(genome, plan).operations(trained, scored)


def memory_bytes(genome: Genome, batch_size: int, threads: int = 1) -> int:
    """Counts the kernel's buffers, and the weights with their gradients and velocities."""
    if genome.has_layers:
        return (
            memory_needed(architecture_of(genome), batch_size, threads) + 20 * genome.cost.weights
        )
    # Two maps a node, and a stage's gradients.
    lanes = -(-batch_size // GROUP_IMAGES) * GROUP_IMAGES
    layers = Counter((node.depth, node.pixels) for node in genome.live_nodes)
    stage = max(min(nodes, WIDEST_STAGE) * pixels for (_, pixels), nodes in layers.items())
    maps = lanes * (2 * (genome.cost.pixels + genome.cost.nodes) + stage)
    largest_filter = max(map(genome.filter_size, genome.live_edges))
    return 4 * (maps + GROUP_IMAGES * largest_filter + 7 * genome.cost.weights)
