"""How fast this core trains, in the thread's own CPU time, or a device, by the clock."""

import math
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from exact_core.data.examples import ChannelScale, Examples, Pack
from exact_core.errors import DeviceError
from exact_core.formats.job import training_job
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Genome
from exact_core.genome.layout import convnet
from exact_core.genome.recipe import LAYERS, Hyperparameters, Plan
from exact_core.kernel.cnn import multiply_add_burst
from exact_core.kernel.cpu import active_path
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_EPOCHS
from exact_core.training.accelerator import Accelerator
from exact_core.training.cost import image_work
from exact_core.training.network import check_memory
from exact_core.training.trainer import Trainer

_BURST_ROUNDS = 100_000
_LAPS = 5
_MOMENT_SECONDS = 0.1


@dataclass(frozen=True)
class Speed:
    """`share_of_peak` counts useful multiply-adds only: none in idle lanes.

    They are those of the direct method, so with Winograd the share can pass 1. The peak is the
    core's, also beside a device.
    """

    simd: str
    images_per_second: float
    peak_macs_per_second: float
    share_of_peak: float
    device: str = "cpu"


def measure_speed(
    genome: Genome,
    settings: Hyperparameters,
    seconds: float = 2.0,
    accelerator: Accelerator | None = None,
) -> Speed:
    """Times training steps on random images, in laps that alternate with laps for the peak."""
    check_memory(genome, settings.batch_size)
    trainer = _trainer(genome, settings)
    images = peak = 0.0
    for _ in range(_LAPS):
        peak = max(peak, rate_of(lambda: multiply_add_burst(_BURST_ROUNDS), seconds / _LAPS / 4))
        images = max(images, rate_of(lambda: _step(trainer), seconds / _LAPS))
    device = "cpu"
    if accelerator and genome.has_layers:
        on_device = _device_speed(trainer, accelerator, seconds)
        if on_device > images or (on_device and not accelerator.must_be_faster):
            images, device = on_device, accelerator.name
    return Speed(active_path(), images, peak, images * genome.cost.training_macs / peak, device)


@cache
def operations_per_second(accelerator: Accelerator | None = None) -> float:
    """Measures one thread or a device that trains layers, in the unit of `job_operations`."""
    genome = convnet(Shape(3, 32, 32), 10, 32 if accelerator else 16).genome()
    trainer, work = _trainer(genome, LAYERS), image_work(genome, Plan()).training
    if accelerator:
        return _device_speed(trainer, accelerator, _MOMENT_SECONDS) * work
    _step(trainer)  # The first one finds its memory cold.
    return rate_of(lambda: _step(trainer), _MOMENT_SECONDS) * work


def rate_of(
    work: Callable[[], float], seconds: float, clock: Callable[[], float] = time.thread_time
) -> float:
    """Returns the amount a second of repeated `work`, which says how much it did."""
    started, amount = clock(), 0.0
    while (spent := clock() - started) < seconds:
        amount += work()
    return amount / spent


def _device_speed(trainer: Trainer, accelerator: Accelerator, seconds: float) -> float:
    """Returns images a second, or 0 if the device fails."""
    try:
        trainer.move_to(accelerator.kernels)
        _step(trainer)  # The first one chooses the tiles.
        return rate_of(lambda: _step(trainer), seconds, time.perf_counter)
    except DeviceError as error:
        accelerator.give_up(error)
        return 0.0


def _trainer(genome: Genome, settings: Hyperparameters) -> Trainer:
    plan = Plan(epochs=MAX_EPOCHS, keep="last")
    job = training_job(genome, plan, settings)
    return Trainer(job, "", _noise(genome, settings.batch_size))


def _step(trainer: Trainer) -> int:
    before = trainer.images_trained
    trainer.advance()
    return trainer.images_trained - before


def _noise(genome: Genome, batch_size: int) -> Pack:
    shape, classes = genome.input_shape, genome.classes
    count = batch_size * math.ceil(1024 / batch_size)
    draw = Stream(0, "benchmark")
    some_images = bytes(draw.below(256) for _ in range(65_521))
    size = count * math.prod(shape)
    pixels = memoryview(some_images * (size // len(some_images) + 1))[:size]
    examples = Examples(pixels, array("H", [draw.below(classes) for _ in range(count)]))
    return Pack(shape, classes, (ChannelScale(0.5, 0.3),) * shape.channels, examples, examples)
