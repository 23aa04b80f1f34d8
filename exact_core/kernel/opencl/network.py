"""`LayerNetwork`'s calls, answered by a device. The host picks images and draws for them."""

from __future__ import annotations

from array import array
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain
from typing import TypeAlias

from exact_core.genome.objective import CLASSES, Objective
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.layer_plan import Plan
from exact_core.kernel.layer_spec import Architecture, Augmentation, Step
from exact_core.kernel.layers import placements
from exact_core.kernel.opencl.driver import Launch
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.kernel.opencl.memory import Memory
from exact_core.kernel.opencl.passes import Passes
from exact_core.kernel.opencl.tables import BatchSettings
from exact_core.kernel.opencl.update import Update
from exact_core.kernel.rng import Stream

Pixels = bytes | memoryview
Truths: TypeAlias = "array[int] | array[float]"

_SIFTED = 4096
_OUTCOME = 3  # The doubles of one in loss.cl.


class DeviceNetwork:
    """As in layers.pyi. Any call may raise `DeviceError`, after which the network is of no use."""

    def __init__(
        self,
        architecture: Architecture,
        scales: Sequence[tuple[float, float]],
        batch_size: int,
        kernels: Kernels,
        objective: Objective = CLASSES,
    ) -> None:
        architecture.check_ends(scales, objective)
        self._net, self._batch_size, self._kernels = architecture, batch_size, kernels
        self._task, self._image = objective.task, architecture.layers[0]
        self._image_bytes = self._image.maps * self._image.pixels
        self._outputs = architecture.layers[-1].maps
        self._truth_width = 1 if objective.task == "classes" else self._outputs

        device, plan = kernels.device, Plan(architecture, batch_size, threads=1, width=1)
        self._memory = Memory(device, architecture, plan, batch_size)
        self._update = Update(kernels, architecture, plan, self._memory)
        factors = ((1 / (255 * deviation), -mean / deviation) for mean, deviation in scales)
        self._channel_scales = device.holding(array("f", chain.from_iterable(factors)))
        self._output_scales = device.holding(array("d", chain.from_iterable(objective.scales)))
        self._pixels = device.zeros(batch_size, self._image_bytes)
        self._placements = device.zeros(batch_size, len(placements(self._image, 1)))
        self._truths = device.zeros(batch_size * self._truth_width, 8)
        self._logits, self._answers = (device.zeros(batch_size * self._outputs) for _ in range(2))
        self._outcomes, self._sifted = device.zeros(batch_size * _OUTCOME, 8), device.zeros(_SIFTED)
        self._prepared: dict[Hashable, list[Launch]] = {}

    @property
    def parameters(self) -> array[float]:
        return self._memory.parameters.fetch()

    @property
    def gradients(self) -> array[float]:
        return self._memory.gradients.fetch()

    @property
    def statistics(self) -> array[float]:
        return self._memory.statistics.fetch()

    @property
    def velocities(self) -> array[float]:
        return self._update.velocities.fetch()

    def backpropagate(
        self,
        pixels: Pixels,
        truths: Truths,
        examples: array[int],
        noise: Stream,
        augmentation: Augmentation,
        smoothing: float,
        alpha: float,
    ) -> tuple[float, int]:
        images = len(examples)
        self._send_images(pixels, examples, BatchSettings(alpha, smoothing))
        self._send_truths(truths, examples)
        self._placements.write(placements(self._image, images, False, noise, augmentation))
        passes = self._passes(images)
        step = chain(self._forward(passes, training=True), self._loss(images), passes.backward())
        self._run(("train", images), step)
        return self._tally(images, 0.0, 0)

    def calibrate(self, pixels: Pixels, examples: array[int], alpha: float) -> None:
        images = len(examples)
        self._send_images(pixels, examples, BatchSettings(alpha))
        self._placements.write(placements(self._image, images))
        self._run(("calibrate", images), self._forward(self._passes(images), training=True))

    def score(
        self, pixels: Pixels, truths: Truths, start: int, stop: int, mirrored: bool = False
    ) -> tuple[float, int]:
        total = 0.0, 0
        for batch in self._batches(start, stop):
            self._send_truths(truths, batch)
            self._infer(pixels, batch, mirrored)
            total = self._tally(len(batch), *total)
        return total

    def probabilities(self, pixels: Pixels, mirrored: bool = False) -> array[float]:
        if len(pixels) % self._image_bytes:
            raise ValueError("the pixels are not whole images of the network's input shape")
        answers = array("f")
        for batch in self._batches(0, len(pixels) // self._image_bytes):
            self._infer(pixels, batch, mirrored)
            self._answers.read_into(some := array("f", [0]) * (len(batch) * self._outputs))
            answers += some
        return answers

    def update(self, step: Step) -> None:
        self._update.set_rules(step)
        kind = step.newton_steps, step.renormalise
        self._run(("update", kind), self._update.launches(*kind))

    def is_finite(self) -> bool:
        self._run("sift", self._sifting())
        self._sifted.read_into(sifted := array("f", [0]) * _SIFTED)
        return all_finite(sifted)

    def _run(self, name: Hashable, launches: Iterator[Launch]) -> None:
        """Queues launches, which are prepared only the first time that they have this name."""
        memory = self._memory
        for mirrored in memory.parameters, memory.gradients, memory.statistics:
            mirrored.send_back()
        self._update.velocities.send_back()
        if name not in self._prepared:
            self._prepared[name] = list(launches)
        for launch in self._prepared[name]:
            launch()

    def _batches(self, start: int, stop: int) -> Iterator[range]:
        size = self._batch_size
        return (range(first, min(first + size, stop)) for first in range(start, stop, size))

    def _send_images(
        self, pixels: Pixels, examples: Sequence[int], settings: BatchSettings
    ) -> None:
        size, view = self._image_bytes, memoryview(pixels)
        if not 0 < len(examples) <= self._batch_size:
            raise ValueError("the batch does not fit the network's buffers")
        batch = b"".join([view[example * size : (example + 1) * size] for example in examples])
        if len(batch) < len(examples) * size:
            raise IndexError(f"there is no example {max(examples)}")
        self._pixels.write(batch)
        self._memory.settings.write(array("d", settings))

    def _send_truths(self, truths: Truths, examples: Sequence[int]) -> None:
        width = self._truth_width
        batch = array("d", [truths[it * width + n] for it in examples for n in range(width)])
        if self._task == "classes" and max(batch, default=0) >= self._outputs:
            raise ValueError("an example has a label for which there is no output")
        self._truths.write(batch)

    def _infer(self, pixels: Pixels, batch: range, mirrored: bool) -> None:
        images = len(batch)
        self._send_images(pixels, batch, BatchSettings())
        for second_view in (False, True)[: 1 + mirrored]:
            self._placements.write(placements(self._image, images, second_view))
            view = self._forward(self._passes(images), training=False, second_view=second_view)
            self._run(("infer", images, second_view), view)
        self._run(("loss", images), self._loss(images))

    def _tally(self, images: int, loss: float, correct: int) -> tuple[float, int]:
        self._outcomes.read_into(outcomes := array("d", [0]) * (images * _OUTCOME))
        for at in range(0, len(outcomes), _OUTCOME):  # `sum` would round in its own way.
            loss = loss + outcomes[at] + outcomes[at + 1]
            correct += int(outcomes[at + 2])
        return loss, correct

    def _passes(self, images: int) -> Passes:
        return Passes(self._kernels, self._net, self._memory, images)

    def _forward(
        self, passes: Passes, *, training: bool, second_view: bool = False
    ) -> Iterator[Launch]:
        each, (first, *_, last) = self._kernels.each, self._memory.layers
        images = self._pixels, self._channel_scales, self._placements
        yield each("draw_images", passes.images * first.values, first.shape, *images, first.sums)
        yield from passes.forward(training)
        read = last.shape, second_view, last.sums, last.norm
        yield each("read_logits", passes.images * last.values, *read, self._logits)

    def _loss(self, images: int) -> Iterator[Launch]:
        yield self._kernels.each(
            f"{self._task}_loss",
            *(images, self._outputs, self._batch_size, self._memory.settings, self._placements),
            *(self._truths, self._output_scales, self._logits),
            *(self._answers, self._memory.layers[-1].gradients, self._outcomes),
        )

    def _sifting(self) -> Iterator[Launch]:
        counts = self._net.parameter_count, self._net.statistic_count
        arrays = self._memory.parameters.buffer, self._memory.statistics.buffer
        yield self._kernels.each("sift", _SIFTED, *counts, *arrays, self._sifted)
