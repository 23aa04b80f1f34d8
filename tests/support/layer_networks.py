"""Architectures and batches for the tests of the layer kernel."""

import hashlib
import random
from array import array
from dataclasses import replace
from functools import partial

import numpy as np

from exact_core.genome.window import shortened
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
from exact_core.kernel.rng import Stream

SAME = {"side": 3, "padding": 1}
PLAIN = Augmentation()
FIRST_CHANGES = Augmentation(shift=2, flip=True, turns=True, brightness=0.2, erase=3)
EVERY_CHANGE = replace(FIRST_CHANGES, stretch=0.3, contrast=0.4, mixup=0.5)


class Sketch:
    """Grows an architecture, working out each layer's size."""

    def __init__(self, maps, height, width):
        self.layers, self.edges = [Layer(maps, height, width)], []

    @property
    def last(self):
        return len(self.layers) - 1

    def add(self, maps=None, *, source=None, norm=Norm.BATCH, relu=True, **window):
        edge = Edge(self.last if source is None else source, self.last + 1, **window)
        before = self.layers[edge.source]
        size = edge.output_size(before)
        self.layers.append(Layer(maps or before.maps, *size, norm, relu))
        self.edges.append(edge)
        return self

    def join(self, source, **window):
        self.edges.append(Edge(source, self.last, **window))
        return self

    def finish(self, classes=3, pool=Operation.GLOBAL_MEAN):
        self.add(operation=pool, norm=Norm.NONE, relu=False)
        self.add(classes, norm=Norm.BIAS, relu=False)
        return Architecture(tuple(self.layers), tuple(self.edges))


def random_architecture(seed):
    chance = random.Random(seed)
    height = 1 if seed % 4 == 3 else chance.randint(5, 18)
    sketch = Sketch(chance.choice([1, 3, 9]), height, chance.randint(5, 18))
    for _ in range(chance.randint(2, 5)):
        window = random_window(chance, sketch.layers[-1])
        maps = chance.choice([1, 5, 8, 16, 17, 35]) if "operation" not in window else None
        norm = chance.choice([Norm.BATCH, *Norm])
        sketch.add(maps, norm=norm, relu=chance.random() < 0.7, **window)
        for source in chance.choices(range(sketch.last), k=30):
            window = random_window(chance, sketch.layers[source])
            if fits(Edge(source, sketch.last, **window), sketch.layers) and chance.random() < 0.3:
                sketch.join(source, **window)
    chance.shuffle(sketch.edges)
    pool = chance.choice([Operation.GLOBAL_MAX, Operation.GLOBAL_MEAN])
    return sketch.finish(chance.choice([2, 10, 19]), pool)


def random_window(chance, source):
    def axis(dilations):
        side, dilation = chance.choice([1, 2, 3, 3, 3, 5]), chance.choice(dilations)
        span = (side - 1) * dilation + 1
        padding = chance.choice([span // 2, chance.randrange(span)])
        return side, chance.choice([1, 1, 1, 2, 3]), padding, dilation

    def some_window(dilations=(1, 1, 1, 2, 3)):
        down = axis(dilations)
        sides = zip(down, chance.choice([down, axis(dilations)]), strict=True)
        names = "side", "stride", "padding", "dilation"
        return dict(zip(names, map(shortened, sides), strict=True))

    while True:
        pooling = chance.choice([Operation.MAX_POOL, Operation.MEAN_POOL])
        window = chance.choice(
            [{**some_window(), "halved": chance.random() < 0.3}] * 4
            + [{**some_window(), "operation": Operation.DEPTHWISE}]
            + [{**some_window([1]), "operation": pooling}, {"operation": Operation.IDENTITY}]
        )
        height, width = Edge(0, 1, **window).output_size(source)
        if height >= min(source.height, 2) and width >= 2:
            return window


def fits(edge, layers):
    source, target = layers[edge.source], layers[edge.target]
    size = edge.output_size(source)
    same_maps = edge.operation == Operation.CONVOLUTION or source.maps == target.maps
    return same_maps and size == (target.height, target.width)


class Trial:
    """A network with seeded weights and statistics, and one batch for it."""

    def __init__(self, architecture, images, *, batch_size=None, threads=1, seed=0, build=None):
        numbers = np.random.default_rng(seed)
        first, last = architecture.layers[0], architecture.layers[-1]
        self.architecture, self.batch_size = architecture, batch_size or images
        shape = images, first.maps, first.height, first.width
        self.images = numbers.integers(0, 256, shape, np.uint8)
        self.pixels = self.images.tobytes()
        self.labels = array("H", numbers.integers(0, last.maps, images).tolist())
        self.examples = array("I", range(images))
        self.scales = [(0.4 + channel / 100, 0.3) for channel in range(first.maps)]
        build = build or partial(LayerNetwork, threads=threads)
        self.network = build(architecture, self.scales, self.batch_size)

        parameters = np.asarray(self.network.parameters)
        parameters[:] = numbers.uniform(0.2, 1, len(parameters))
        for edge, at in zip(architecture.edges, architecture.filter_slices, strict=True):
            terms = architecture.filter_size(edge) / architecture.layers[edge.target].maps or 1
            parameters[at] = numbers.normal(0, terms**-0.5, at.stop - at.start)
        statistics = np.asarray(self.network.statistics)
        statistics[:] = numbers.uniform(0.3, 1, len(statistics))

    def backpropagate(self, augmentation=PLAIN, smoothing=0.1, alpha=1.0):
        batch = self.pixels, self.labels, self.examples
        return self.network.backpropagate(*batch, self.noise(), augmentation, smoothing, alpha)

    @staticmethod
    def noise():
        return Stream(1, "augmentation")


def every_kind_of_edge():
    sketch = Sketch(3, 14, 14).add(9, halved=True, **SAME).add(36, **SAME)
    sketch.add(36, **SAME).join(2, operation=Operation.IDENTITY)
    sketch.add(20, halved=True, **SAME).join(3, side=3, stride=2)
    sketch.add(operation=Operation.MAX_POOL, **SAME).join(4, operation=Operation.MEAN_POOL, **SAME)
    return sketch.finish(5, Operation.GLOBAL_MAX)


def digest_of_training(architecture, batch_size, build=LayerNetwork, changes=EVERY_CHANGE):
    """All is drawn from a Stream, so that no version of NumPy has a say."""
    noise, image = Stream(7, "test"), architecture.layers[0]
    network = build(architecture, [(0.5, 0.25)] * image.maps, batch_size)
    network.parameters[:] = noise.normals(architecture.parameter_count, 0.3)
    pixels = bytes(noise.below(256) for _ in range(batch_size * image.maps * image.pixels))
    labels = array("H", [noise.below(2) for _ in range(batch_size)])
    outcomes = []
    for images, renormalise in (batch_size, False), (batch_size - 3, True):
        batch = pixels, labels, noise.permutation(images)
        outcomes.append(network.backpropagate(*batch, noise, changes, 0.1, 0.6))
        step = Step(muon_rate=0.03, rate=0.05, muon_decay=0.1, decay=0.1, renormalise=renormalise)
        network.update(step)
    outcomes.append(network.score(pixels, labels, 0, batch_size, mirrored=True))
    arrays = network.parameters, network.gradients, network.statistics, network.velocities
    everything = repr(outcomes).encode(), *arrays, network.probabilities(pixels)
    assert b"nan" not in everything[0]
    return hashlib.sha256(b"".join(everything)).hexdigest()[:16]
