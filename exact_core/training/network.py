"""A genome and its weights at work in the kernel, behind one interface for both arithmetics."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from array import array
from collections import Counter
from functools import cached_property

from exact_core.data.examples import ChannelScale, Examples
from exact_core.errors import GenomeError
from exact_core.genome.genes import Edge
from exact_core.genome.graph import Genome
from exact_core.genome.objective import CLASSES, Objective
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights, fresh_norm
from exact_core.kernel import cnn, layers
from exact_core.kernel.descent import round_to_bfloat16
from exact_core.kernel.hexfloat import all_finite
from exact_core.kernel.layer_spec import Step
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.kernel.opencl.network import DeviceNetwork
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_THREADS, MAX_TRAINING_BYTES
from exact_core.training.architecture import architecture_of, augmentation_of
from exact_core.training.cost import memory_bytes

_FASTEST_BATCH = 64
_EVALUATION_BYTES = 256 << 20
# Pooled features are all positive and large, so filters by He's rule would start far too sure.
_HE_GAIN, _CLASS_GAIN = 2, 0.25
# The kernel multiplies decay by rate in single precision, however small the rate.
_MOST_DECAY = 1e30


class Network(ABC):
    """A network in either kernel.

    Both kernels lay out their numbers alike: the filters, then what each node's norm learns.
    """

    kernel: cnn.Network | layers.LayerNetwork | DeviceNetwork

    def __init__(self, genome: Genome, settings: Hyperparameters) -> None:
        self._genome, self._settings = genome, settings

    @property
    def parameters(self) -> array[float]:
        return self.kernel.parameters

    @property
    def gradients(self) -> array[float]:
        return self.kernel.gradients

    @property
    def statistics(self) -> array[float]:
        return self.kernel.statistics

    @property
    @abstractmethod
    def velocities(self) -> array[float]: ...

    @abstractmethod
    def is_finite(self) -> bool:
        """Says whether all parameters and statistics are."""

    @abstractmethod
    def backpropagate(
        self, examples: Examples, batch: array[int], noise: Stream, plan: Plan, seen: float
    ) -> tuple[float, int]:
        """Sets the gradients. Returns the batch's summed loss and its count correct.

        `seen` is how many images the running statistics rest on so far.
        """

    @abstractmethod
    def descend(self, rate: float, momentum: float, decay: float) -> None:
        """Takes one step with momentum, in which the filters lose the share `decay`."""

    @abstractmethod
    def score(self, examples: Examples, start: int, stop: int) -> tuple[float, int]: ...

    @abstractmethod
    def probabilities(self, pixels: bytes | memoryview) -> array[float]:
        """Returns the class probabilities as a flat array, [image][class]."""

    def weights(self) -> Weights:
        """Returns a copy of the weights, without the frozen filters."""
        genome, weights = self._genome, Weights()
        at = running_at = 0
        for edge in genome.weighted_edges:
            size = genome.filter_size(edge)
            if not edge.frozen:
                weights.filters[edge.id] = self.parameters[at : at + size]
            at += size
        for node in genome.normed_nodes:
            running = 2 * node.maps if genome.norm_of(node) == "batch" else 0
            learned = running or node.maps
            weights.norms[node.id] = (
                *self.parameters[at : at + learned],
                *self.statistics[running_at : running_at + running],
            )
            at += learned
            running_at += running
        return weights

    def set_weights(self, weights: Weights) -> None:
        genome, parameters, statistics = self._genome, array("f"), array("f")
        for edge in genome.weighted_edges:
            if len(weights.filters.get(edge.id, ())) != genome.filter_size(edge):
                raise GenomeError(f"the filter of edge {edge.id} does not fit its nodes")
            parameters += weights.filters[edge.id]
        for node in genome.normed_nodes:
            parameters.extend(weights.norms[node.id][: 2 * node.maps])
            statistics.extend(weights.norms[node.id][2 * node.maps :])
        memoryview(self.parameters)[:] = parameters
        memoryview(self.statistics)[:] = statistics


class _SingleMaps(Network):
    """A network of single maps, in arithmetic version 1."""

    kernel: cnn.Network

    def __init__(
        self,
        genome: Genome,
        settings: Hyperparameters,
        scales: tuple[ChannelScale, ...],
        batch_size: int,
    ) -> None:
        super().__init__(genome, settings)
        dropout = settings.input_dropout, settings.hidden_dropout
        self.kernel = cnn.Network(genome, scales, batch_size, *dropout)

    @cached_property
    def velocities(self) -> array[float]:
        return array("f", [0]) * len(self.parameters)

    def is_finite(self) -> bool:
        return all_finite(self.parameters) and all_finite(self.statistics)

    def backpropagate(
        self, examples: Examples, batch: array[int], noise: Stream, plan: Plan, seen: float
    ) -> tuple[float, int]:
        alpha = self._settings.batch_norm_alpha
        return self.kernel.backpropagate(
            examples.pixels, examples.labels, batch, noise, plan.shift, alpha, plan.flip
        )

    def descend(self, rate: float, momentum: float, decay: float) -> None:
        self.kernel.nesterov_step(self.velocities, rate, momentum, decay)

    def score(self, examples: Examples, start: int, stop: int) -> tuple[float, int]:
        return self.kernel.score(examples.pixels, examples.labels, start, stop)

    def probabilities(self, pixels: bytes | memoryview) -> array[float]:
        return self.kernel.probabilities(pixels)


class Layers(Network):
    """A network of layers, in arithmetic version 2."""

    kernel: layers.LayerNetwork | DeviceNetwork

    def __init__(
        self,
        genome: Genome,
        settings: Hyperparameters,
        scales: tuple[ChannelScale, ...],
        batch_size: int,
        mirrored: bool,
        threads: int,
        objective: Objective,
    ) -> None:
        super().__init__(genome, settings)
        self._layout, self._objective = (architecture_of(genome), scales, batch_size), objective
        self.kernel = layers.LayerNetwork(*self._layout, threads, objective)
        self._batch_size, self._mirrored = batch_size, mirrored

    @property
    def velocities(self) -> array[float]:
        return self.kernel.velocities

    def is_finite(self) -> bool:
        return self.kernel.is_finite()

    def move_to(self, kernels: Kernels) -> None:
        """Goes on with the same numbers on a device."""
        moved = DeviceNetwork(*self._layout, kernels, self._objective)
        moved.parameters[:], moved.statistics[:] = self.parameters, self.statistics
        moved.velocities[:] = self.velocities
        self.kernel = moved

    def backpropagate(
        self, examples: Examples, batch: array[int], noise: Stream, plan: Plan, seen: float
    ) -> tuple[float, int]:
        augmentation, smoothing = augmentation_of(plan), self._settings.label_smoothing
        # An epoch's last batch may be a few images, and comes just before the scoring.
        alpha = self._settings.batch_norm_alpha * len(batch) / self._batch_size
        # Fresh statistics are a plain mean at first, or a short training would be scored with them.
        alpha = max(alpha, len(batch) / (seen + len(batch)))
        return self.kernel.backpropagate(
            examples.pixels, examples.truths, batch, noise, augmentation, smoothing, alpha
        )

    def descend(self, rate: float, momentum: float, decay: float) -> None:
        """Takes one step. Muon's filters keep their length, which replaces their decay."""
        step = Step(
            rate=rate,
            momentum=momentum,
            decay=min(decay / rate, _MOST_DECAY) if rate else 0.0,
            muon_rate=rate * self._settings.muon_factor,
            muon_momentum=self._settings.muon_momentum,
            renormalise=True,
        )
        self.kernel.update(step)

    def score(self, examples: Examples, start: int, stop: int) -> tuple[float, int]:
        return self.kernel.score(examples.pixels, examples.truths, start, stop, self._mirrored)

    def probabilities(self, pixels: bytes | memoryview) -> array[float]:
        return self.kernel.probabilities(pixels, self._mirrored)


def build_network(
    genome: Genome,
    weights: Weights,
    hyperparameters: Hyperparameters,
    scales: tuple[ChannelScale, ...],
    batch_size: int | None = None,
    *,
    mirrored: bool = False,
    threads: int = 1,
    objective: Objective = CLASSES,
) -> Network:
    """Builds a genome's network in the kernel, with these weights.

    Without a batch size, the network is for evaluation. Single maps use one thread.
    """
    if batch_size is None:
        # The filters are prepared anew for each batch, and take their room whatever its size.
        most = min(memory_bytes(genome, 1) + _EVALUATION_BYTES, MAX_TRAINING_BYTES)
        fitting = (size for size in (_FASTEST_BATCH, 16, 4) if memory_bytes(genome, size) <= most)
        batch_size = next(fitting, 1)
    check_memory(genome, batch_size)
    if not genome.has_layers and objective != CLASSES:
        raise GenomeError(f"single maps learn only classes; {objective.task} needs layers")
    network = (
        Layers(
            genome,
            hyperparameters,
            scales,
            batch_size,
            mirrored,
            min(threads, MAX_THREADS),
            objective,
        )
        if genome.has_layers
        else _SingleMaps(genome, hyperparameters, scales, batch_size)
    )
    network.set_weights(weights)
    return network


def calibrated(
    genome: Genome,
    weights: Weights,
    hyperparameters: Hyperparameters,
    scales: tuple[ChannelScale, ...],
    images: Examples,
) -> Weights:
    """Returns a layer network's weights, with batch norm's statistics measured on these images."""
    size = min(hyperparameters.batch_size, len(images))
    network = build_network(genome, weights, hyperparameters, scales, size)
    assert isinstance(network, Layers)
    for batch in range(len(images) // size):
        examples = array("I", range(batch * size, (batch + 1) * size))
        network.kernel.calibrate(images.pixels, examples, 1 / (batch + 1))
    return network.weights()


def in_bfloat16(weights: Weights) -> Weights:
    """Returns the weights with their filters rounded. Norms are few, and stay as they are."""
    filters = {edge: values[:] for edge, values in weights.filters.items()}
    for values in filters.values():
        round_to_bfloat16(values)
    return Weights(filters, weights.norms)


def check_memory(genome: Genome, batch_size: int) -> None:
    if (needed := memory_bytes(genome, batch_size)) > MAX_TRAINING_BYTES:
        raise GenomeError(
            f"at batch size {batch_size} this network needs {needed >> 20:,} MiB; "
            f"the limit is {MAX_TRAINING_BYTES >> 20:,} MiB"
        )


def complete_weights(weights: Weights, genome: Genome, seed: int) -> Weights:
    """Returns weights for exactly the trained parts, with He initialisation for missing filters."""
    fan_in: Counter[int] = Counter()
    for edge in genome.edges:
        fan_in[edge.target] += genome.filter_size(edge) // genome.node[edge.target].maps

    def drawn(edge: Edge) -> array[float]:
        if edge.pools:
            return array("f", [1])
        to_classes = genome.has_layers and genome.node[edge.target].kind == "output"
        deviation = math.sqrt((_CLASS_GAIN if to_classes else _HE_GAIN) / fan_in[edge.target])
        return Stream(seed, "filter", edge.id).normals(genome.filter_size(edge), deviation)

    filters = {e.id: weights.filters.get(e.id) or drawn(e) for e in genome.trained_edges}
    norms = {
        node.id: weights.norms.get(node.id) or fresh_norm(genome.norm_of(node), node.maps)
        for node in genome.normed_nodes
    }
    return Weights(filters, norms)
