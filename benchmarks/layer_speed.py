"""The kernel for layer networks: speed beside PyTorch, memory, and the error of Winograd tiles.

make reference
.venv/bin/python -m benchmarks.layer_speed
.venv/bin/python -m benchmarks.layer_speed --laps 1 --batch 4 --large-side 32 --large-batch 2
"""

import time
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from math import ceil
from multiprocessing import get_context
from typing import Any

import click
import numpy as np
import psutil
from msgspec.structs import replace
from numpy.polynomial.polynomial import polyfromroots
from numpy.typing import NDArray

from exact_core.genome.genes import Shape
from exact_core.genome.layout import Layout
from exact_core.kernel.cpu import active_path
from exact_core.kernel.layer_plan import uses_winograd
from exact_core.kernel.layer_spec import (
    Architecture,
    Augmentation,
    Edge,
    Layer,
    Norm,
    Operation,
    Step,
)
from exact_core.kernel.layers import LayerNetwork, memory_needed
from exact_core.kernel.opencl.kernels import Kernels
from exact_core.kernel.opencl.network import DeviceNetwork
from exact_core.kernel.rng import Stream
from exact_core.training.architecture import architecture_of
from exact_core.training.devices import find_accelerator

STEP = Step(muon_rate=0.03, rate=0.05, decay=5e-4, renormalise=True)
SMOOTHING = 0.1
SAME: dict[str, Any] = {"side": 3, "padding": 1}
# A tile's side, and the positive points that it uses beside their negatives, 0 and infinity.
TILES = [(2, [1.0]), (4, [1.0, 2.0]), (4, [0.625, 1.5]), (6, [0.5, 1.0, 2.0])]


class Stack:
    def __init__(self, side: int) -> None:
        self.layers, self.edges = [Layer(3, side, side)], list[Edge]()

    def add(
        self, maps: int, norm: Norm = Norm.BATCH, relu: bool = True, back: int = 1, **window: Any
    ) -> None:
        edge = Edge(len(self.layers) - back, len(self.layers), **window)
        side, _ = edge.output_size(self.layers[edge.source])
        self.layers.append(Layer(maps, side, side, norm, relu))
        self.edges.append(edge)

    def finish(self, pool: Operation, classes: int) -> Architecture:
        self.add(self.layers[-1].maps, Norm.NONE, relu=False, operation=pool)
        self.add(classes, Norm.BIAS, relu=False)
        return Architecture(tuple(self.layers), tuple(self.edges))


def stem_cnn(side: int) -> Architecture:
    """Returns three stages behind a strided stem, for large images."""
    stack = Stack(side)
    stack.add(32, side=4, stride=4)
    for maps in 64, 128, 256:
        stack.add(maps, halved=True, **SAME)
        stack.add(maps, **SAME)
    return stack.finish(Operation.GLOBAL_MAX, 1000)


def resnet_18(side: int) -> Architecture:
    stack = Stack(side)
    stack.add(64, side=7, stride=2, padding=3)
    stack.add(64, Norm.NONE, relu=False, operation=Operation.MAX_POOL, stride=2, **SAME)
    for maps in 64, 64, 128, 128, 256, 256, 512, 512:
        widens = maps > stack.layers[-1].maps
        stack.add(maps, stride=2 if widens else 1, **SAME)
        stack.add(maps, relu=False, **SAME)
        if widens:
            stack.add(maps, relu=False, back=3, stride=2)
        stack.add(maps, Norm.NONE, operation=Operation.IDENTITY)
        last = len(stack.layers) - 1
        stack.edges.append(Edge(last - (2 if widens else 3), last, Operation.IDENTITY))
    return stack.finish(Operation.GLOBAL_MEAN, 1000)


def searched_networks(batch: int) -> dict[str, tuple[Architecture, int]]:
    """Returns the usual network, and three kinds that races choose, with their batch sizes."""
    image, signal, narrow = Shape(3, 32, 32), Shape(1, 1, 427), {"width": 16, "growth": 0.4}
    changes: dict[str, tuple[Shape, int, dict[str, Any]]] = {
        "convnet": (image, batch, {}),
        "narrow": (image, batch // 4, narrow),
        "signal": (signal, batch // 4, narrow | {"filter_width": 9, "head": "mean"}),
        "depthwise": (image, batch // 2, {"depthwise": True, "growth": 0.4}),
    }
    return {
        name: (
            architecture_of(replace(Layout.usual(shape, 32), **genes).chain(shape, 10).genome()),
            size,
        )
        for name, (shape, size, genes) in changes.items()
    }


def kernel_step(
    architecture: Architecture, batch: int, threads: int, kernels: Kernels | None = None
) -> Callable[[], None]:
    image = architecture.layers[0]
    layout = architecture, [(0.5, 0.25)] * image.maps, batch
    network = DeviceNetwork(*layout, kernels) if kernels else LayerNetwork(*layout, threads)
    noise = Stream(0, "benchmark")
    network.parameters[:] = noise.normals(architecture.parameter_count, 0.05)
    for layer, at in zip(architecture.layers[1:], architecture.norm_slices[1:], strict=True):
        if layer.norm == Norm.BATCH:
            network.parameters[at] = array("f", [1] * layer.maps + [0] * layer.maps)
    pixels = np.random.default_rng(0).bytes(batch * image.maps * image.pixels)
    labels = array("H", [noise.below(10) for _ in range(batch)])
    augmentation = Augmentation(shift=2, flip=True)

    def step() -> None:
        examples = noise.permutation(batch)
        network.backpropagate(pixels, labels, examples, noise, augmentation, SMOOTHING, 0.1)
        network.update(STEP)
        assert network.is_finite()

    return step


def timed(step: Callable[[], None]) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time over all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    step()
    return time.perf_counter() - wall, time.process_time() - cpu


def compare_speed(batch: int, thread_counts: Sequence[int], laps: int, gpu: bool) -> None:
    # Here, so that PyTorch is no part of the memory that is measured.
    from benchmarks._pytorch_layers import training_step

    device = find_accelerator("opencl" if gpu else "cpu")
    place = device.name if device else f"`{active_path()}`"
    print(f"| on {place} | batch | threads | kernel: images/s | PyTorch: images/s | times |")
    print("|---|---|---|---|---|---|")
    for name, (net, size) in searched_networks(batch).items():
        steps = [
            step
            for threads in thread_counts
            for step in (
                kernel_step(net, size, threads, device.kernels if device else None),
                training_step(net, size, threads, STEP, "cuda" if gpu else "cpu"),
            )
        ]
        # In turns, so that the machine's drift meets every row alike. The first of two steps fills
        # the caches, and outlasts the other side's spinning threads.
        seconds = [[[timed(step), timed(step)][1][0] for step in steps] for _ in range(laps)]
        speeds = iter(size / np.median(seconds, axis=0))
        for threads, ours, theirs in zip(thread_counts, speeds, speeds, strict=True):
            figures = f"{ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f}"
            print(f"| {name} | {size} | {threads} | {figures} |")


def train_large(architecture: Architecture, batch: int, threads: int) -> tuple[float, int]:
    """Returns a step's CPU seconds, and the bytes that the whole process then holds."""
    step = kernel_step(architecture, batch, threads)
    return min(timed(step)[1] for _ in range(2)), psutil.Process().memory_info().rss


def measure_memory(side: int, batch: int, threads: int) -> None:
    print(f"\n| {side}x{side}, batch {batch} | kernel, MB | process, MB | images a CPU second |")
    print("|---|---|---|---|")
    for name, architecture in ("stem CNN", stem_cnn(side)), ("ResNet-18", resnet_18(side)):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, resident = fresh.submit(train_large, architecture, batch, threads).result()
        needed = memory_needed(architecture, batch, threads)
        print(f"| {name} | {needed / 1e6:.0f} | {resident / 1e6:.0f} | {batch / seconds:,.1f} |")


def winograd_matrices(side: int, positive: Sequence[float]) -> list[NDArray[Any]]:
    """Returns the Toom-Cook transforms of the pixels, the filter and the products."""
    points = [0.0, *positive, *(-point for point in positive)]
    others = [[other for other in points if other != point] for point in points]
    gaps = [np.prod(np.subtract(point, rest)) for point, rest in zip(points, others, strict=True)]
    pixels = [[*polyfromroots(rest), 0] for rest in others] + [[*polyfromroots(points)]]
    filters = np.vander(points, 3, increasing=True) / np.array(gaps)[:, None]
    products = np.vstack([np.vander(points, side, increasing=True), np.eye(side)[-1]]).T
    return [np.array(pixels), np.vstack([filters, [0, 0, 1]]), products]


def tile_error(matrices: list[NDArray[Any]], maps: int = 96) -> float:
    """Returns single precision's error, relative to the outputs' root mean square."""
    numbers, span = np.random.default_rng(0), matrices[0].shape[1]
    tiles = numbers.standard_normal((64, maps, span, span), np.float32).clip(0)
    weights = numbers.standard_normal((16, maps, 3, 3), np.float32)

    def outputs(pixels: NDArray[Any], filters: NDArray[Any], products: NDArray[Any]) -> Any:
        factors = pixels @ tiles @ pixels.T, filters @ weights @ filters.T
        return products @ np.einsum("tiyx,oiyx->toyx", *factors) @ products.T

    single, double = outputs(*(it.astype(np.float32) for it in matrices)), outputs(*matrices)
    return float(np.linalg.norm(single - double) / np.linalg.norm(double))


def tile_work(side: int) -> float:
    """Returns the multiply-adds in `convnet`'s wide convolutions, over the direct method's."""
    (net, _), tiled, direct = searched_networks(1)["convnet"], 0, 0
    for edge in net.edges:
        source, target = net.layers[edge.source], net.layers[edge.target]
        if uses_winograd(edge, source, target):
            tiled += source.maps * target.maps * (ceil(source.height / side) * (side + 2)) ** 2
            direct += source.maps * target.maps * source.pixels * edge.window.taps
    return tiled / direct


def compare_tiles() -> None:
    print("\n| tile | points | relative error | share of the multiply-adds |")
    print("|---|---|---|---|")
    for side, positive in TILES:
        points = ", ".join(f"±{point:g}" for point in positive)
        error = tile_error(winograd_matrices(side, positive))
        print(f"| {side}x{side} | 0, {points} | {error:.1e} | {tile_work(side):.2f} |")


@click.command(help=__doc__)
@click.option("--laps", default=30, show_default=True, help="Timed steps for each row.")
@click.option("--batch", default=128, show_default=True, help="Of convnet.")
@click.option("--threads", default=[1, 2], multiple=True, show_default=True)
@click.option("--large-side", default=224, show_default=True, help="For the memory table.")
@click.option("--large-batch", default=16, show_default=True)
@click.option("--gpu", is_flag=True, help="Time OpenCL against PyTorch on CUDA.")
def main(
    laps: int, batch: int, threads: list[int], large_side: int, large_batch: int, gpu: bool
) -> None:
    compare_speed(batch, threads, laps, gpu)
    measure_memory(large_side, large_batch, max(threads))
    compare_tiles()


if __name__ == "__main__":
    main()
