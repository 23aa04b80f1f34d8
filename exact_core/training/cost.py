"""What a job takes, known before it runs."""

from collections import Counter

from exact_core.formats.job import Job
from exact_core.genome.graph import Genome
from exact_core.kernel.cnn import GROUP_IMAGES
from exact_core.kernel.schedule import WIDEST_STAGE
from exact_core.metaopt.optimizer import STEP_OPERATIONS
from exact_core.training.recipe import Plan

# Loading, batch norm and activation wait on memory; these make their time comparable.
_MACS_PER_TRAINED_PIXEL = 30
_MACS_PER_SCORED_PIXEL = 12


def training_operations(genome: Genome) -> int:
    """Floating-point operations to train on one image."""
    return 2 * (genome.cost.training_macs + _MACS_PER_TRAINED_PIXEL * genome.cost.pixels)


def scoring_operations(genome: Genome) -> int:
    return 2 * (genome.cost.macs + _MACS_PER_SCORED_PIXEL * genome.cost.pixels)


def job_operations(
    genome: Genome, plan: Plan, training_images: int, validation_images: int
) -> float:
    trained = plan.epochs * plan.epoch_images(training_images)
    scored = {
        "best-training": plan.epochs * training_images + validation_images,
        "best-validation": plan.epochs * validation_images,
        "last": validation_images,
    }[plan.keep]
    return float(trained * training_operations(genome) + scored * scoring_operations(genome))


def optimizer_operations(job: Job, training_images: int) -> float:
    """What a learned optimizer adds to `job_operations`."""
    if job.optimizer is None:
        return 0.0
    epoch_steps = -(-job.plan.epoch_images(training_images) // job.hyperparameters.batch_size)
    return float(job.plan.epochs * epoch_steps * job.genome.cost.weights * STEP_OPERATIONS)


def memory_bytes(genome: Genome, batch_size: int) -> int:
    """The kernel's buffers: two maps a node, a stage's gradients, and the weights' companions."""
    lanes = -(-batch_size // GROUP_IMAGES) * GROUP_IMAGES
    layers = Counter((node.depth, node.pixels) for node in genome.live_nodes)
    stage = max(min(nodes, WIDEST_STAGE) * pixels for (_, pixels), nodes in layers.items())
    maps = lanes * (2 * (genome.cost.pixels + genome.cost.nodes) + stage)
    largest_filter = max(map(genome.filter_size, genome.live_edges))
    return 4 * (maps + GROUP_IMAGES * largest_filter + 7 * genome.cost.weights)
