"""Checks in a moment that a device gives the CPU's bytes."""

from array import array
from itertools import cycle, islice
from math import nan

from exact_core.errors import DeviceError
from exact_core.genome.objective import CLASSES, Objective
from exact_core.kernel.layer_spec import (
    Architecture,
    Augmentation,
    Edge,
    Layer,
    Norm,
    Operation,
    Step,
)
from exact_core.kernel.layers import LayerNetwork
from exact_core.kernel.opencl.driver import Device
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.kernel.opencl.network import DeviceNetwork
from exact_core.kernel.rng import Stream

_OUTPUTS, _IMAGES, _SCALES = 3, 7, [(0.5, 0.25)] * 2
EVERY_KERNEL = Architecture(
    (
        *(Layer(2, 12, 12), Layer(9, 6, 6), Layer(10, 6, 6), Layer(8, 3, 3), Layer(19, 3, 3)),
        *(Layer(19, 3, 3), Layer(19, 1, 1, Norm.NONE, False)),
        Layer(_OUTPUTS, 1, 1, Norm.BIAS, False),
    ),
    (
        Edge(0, 1, side=3, padding=1, halved=True),
        Edge(1, 2, side=3, padding=1),
        Edge(2, 3, side=3, padding=1, halved=True),
        Edge(3, 4),
        Edge(4, 5, Operation.DEPTHWISE, side=3, padding=1),
        Edge(4, 5, Operation.MAX_POOL, side=3, padding=1),
        Edge(5, 6, Operation.GLOBAL_MEAN),
        Edge(6, 7),
    ),
)
OBJECTIVES = (
    CLASSES,
    Objective("regression", ((0.4, 0.3),) * _OUTPUTS),
    Objective("multilabel", ((0.4, 0.3),) * _OUTPUTS),
)
_CHANGES = Augmentation(
    shift=1, flip=True, turns=True, brightness=0.2, erase=2, stretch=0.2, contrast=0.3, mixup=0.5
)


def tested(device: Device) -> Kernels:
    """Returns a device's kernels if they compute as the CPU does, or raises `DeviceError`."""
    if lacking := " and ".join(device.lacks()):
        raise DeviceError(f"it lacks {lacking}")
    kernels = Kernels(device)
    cases = max(len(kernels.tiles), len(OBJECTIVES))
    for tile, objective in islice(zip(cycle(kernels.tiles), cycle(OBJECTIVES)), cases):
        if not agrees(Kernels(device, tiles=[tile]), objective):
            raise DeviceError("it fails the self-test, by getting known sums wrong")
    return kernels


def agrees(kernels: Kernels, objective: Objective) -> bool:
    on_cpu = LayerNetwork(EVERY_KERNEL, _SCALES, _IMAGES, 1, objective)
    on_device = DeviceNetwork(EVERY_KERNEL, _SCALES, _IMAGES, kernels, objective)
    return _trained(on_device, objective) == _trained(on_cpu, objective)


def _trained(network: LayerNetwork | DeviceNetwork, objective: Objective) -> list[object]:
    noise, image = Stream(0, "self-test"), EVERY_KERNEL.layers[0]
    weights = noise.normals(EVERY_KERNEL.parameter_count, 0.3)
    weights[:18] = noise.normals(18, 1e-39)  # The first map's sums are subnormal.
    network.parameters[:] = weights
    pixels = bytes(noise.below(256) for _ in range(_IMAGES * image.maps * image.pixels))
    truths: array[int] | array[float] = array("H", [n % _OUTPUTS for n in range(_IMAGES)])
    if objective != CLASSES:
        truths = array("d", [noise.choice([0, 1, nan]) for _ in range(_IMAGES * _OUTPUTS)])
    batch = noise.permutation(_IMAGES)
    found: list[object] = [network.backpropagate(pixels, truths, batch, noise, _CHANGES, 0.1, 0.6)]
    network.update(Step(muon_rate=0.03, rate=0.05, decay=0.1, renormalise=True))
    found += network.score(pixels, truths, 0, _IMAGES, True), network.is_finite()
    arrays = network.parameters, network.gradients, network.statistics, network.velocities
    return [*found, *map(bytes, arrays)]
