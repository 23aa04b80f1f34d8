"""Seeded random networks, data and jobs."""

import random
from array import array
from itertools import chain, combinations, count, product

from msgspec.structs import replace

from exact_core.data.examples import ChannelScale, Examples, Pack
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.pack import data_digest, write_pack
from exact_core.genome.genes import Edge, Node, Shape
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.network import complete_weights

SHAPE = Shape(2, 7, 9)
CLASSES = 3


def genome_of(shape, classes, hidden_sizes, joined=lambda source, target: True):
    """Hidden nodes in the given order, with an edge for each forward pair that is `joined`."""
    minimal = Genome.minimal(shape, classes)
    hidden = [
        Node(100 + index, "hidden", (index + 1) / (len(hidden_sizes) + 1), *size)
        for index, size in enumerate(hidden_sizes)
    ]
    nodes = [*minimal.inputs, *hidden, *minimal.outputs]
    pairs = [
        (source.id, target.id)
        for source in nodes
        for target in nodes
        if source.depth < target.depth and "hidden" in (source.kind, target.kind)
        if joined(source, target)
    ]
    edges = [Edge(1000 + index, *pair) for index, pair in enumerate(pairs)]
    return Genome.of(nodes, [*minimal.edges, *edges])


def every_edge_genome():
    """Smaller, equal and larger maps on each axis, in all nine combinations, and 1-pixel sides."""
    sizes = [(7, 9), (5, 9), (9, 11), (9, 4), (3, 12), (3, 14), (6, 14), (1, 5), (4, 1)]
    return genome_of(SHAPE, CLASSES, sizes)


def random_genome(seed, longest_side=9):
    draw = random.Random(seed)
    sides = [1, 1, 2, *range(2, longest_side + 1)]
    shape = Shape(draw.randint(1, 3), draw.choice(sides[3:]), draw.choice(sides))
    sizes = [(draw.choice(sides), draw.choice(sides)) for _ in range(draw.randint(3, 6))]
    return genome_of(shape, draw.randint(2, 5), sizes, lambda *_: draw.random() < 0.7)


def with_poolings(genome, seed, share=0.4):
    draw = random.Random(seed)
    edges = [replace(edge, pools=draw.random() < share) for edge in genome.edges]
    return Genome.of(genome.nodes, edges)


def layered_genome(seed):
    """Layers that share their work, but for a few edges that are missing or skip a layer."""
    draw = random.Random(seed)
    minimal = Genome.minimal(Shape(draw.randint(1, 4), 9, 8), draw.randint(2, 18))
    layers, numbers = [minimal.inputs], count(100)
    for place in range(1, 4):
        size = draw.randint(1, 11 - 2 * place), draw.randint(1, 11 - 2 * place)
        width = draw.choice([2, 3, 5, 7, 13, 26])
        layers.append([Node(next(numbers), "hidden", place / 4, *size) for _ in range(width)])
    layers.append(minimal.outputs)
    chance = {1: draw.choice([1, 1, 0.95]), 2: draw.choice([0, 0.02, 1])}
    pairs = [
        (source.id, target.id)
        for (first, sources), (second, targets) in combinations(enumerate(layers), 2)
        for source, target in product(sources, targets)
        if draw.random() < chance.get(second - first, 0)
    ]
    return Genome.of(chain(*layers), (Edge(n, *pair) for n, pair in enumerate(pairs)))


def random_weights(genome, seed):
    """With norms far from their defaults, so that the cap and the leak are both met."""
    draw = Stream(seed, "test norms")

    def norm(node):
        maps = [
            (1.5 + draw.normal(), draw.normal(), draw.normal() / 4, 1.5) for _ in range(node.maps)
        ]
        rows = list(zip(*maps, strict=True))
        return tuple(array("f", chain(*rows) if genome.norm_of(node) == "batch" else rows[2]))

    norms = {node.id: norm(node) for node in genome.normed_nodes}
    multipliers = {edge: array("f", [draw.normal()]) for edge in sorted(genome.poolings)}
    return complete_weights(Weights(multipliers, norms), genome, seed)


def learnable_pack(shape=SHAPE, classes=CLASSES, training=70, validation=70):
    """Each class is a fixed pattern under noise."""
    draw = Stream(0, "test images")
    size = shape.channels * shape.height * shape.width
    patterns = [[draw.below(96) for _ in range(size)] for _ in range(classes)]

    def examples(images):
        labels = array("H", [draw.below(classes) for _ in range(images)])
        pixels = bytes(level + draw.below(160) for label in labels for level in patterns[label])
        return Examples(pixels, labels)

    scales = tuple(ChannelScale(0.5 - channel / 16, 0.25) for channel in range(shape.channels))
    return Pack(shape, classes, scales, examples(training), examples(validation))


def job_for(pack, genome=None, plan=None, weights=None, seed=1, **hyperparameters):
    return TrainingJob(
        data_digest=data_digest(write_pack(pack)),
        seed=seed,
        plan=plan or Plan(),
        hyperparameters=Hyperparameters(**hyperparameters),
        genome=genome or every_edge_genome(),
        weights=weights or Weights(),
    )


def job_files(pack, *arguments, **options):
    return write_job(job_for(pack, *arguments, **options)), write_pack(pack)
