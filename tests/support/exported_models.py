"""A model of each kind that is exported. Many have equal sides, which mislead converters."""

from array import array
from dataclasses import replace

import numpy as np

from exact_core.data.preprocessing import Preprocessing
from exact_core.federated.rows import Schema
from exact_core.federated.sites.model import PerceptronModel
from exact_core.federated.tables.schema import Category, Number, TableSchema
from exact_core.genome.chain import OUTPUT, filters_into
from exact_core.genome.genes import Edge, Node, Shape
from exact_core.genome.graph import Genome
from exact_core.genome.layout import Layout, convnet
from exact_core.search.ensemble import combined
from exact_core.transfer import architectures
from exact_core.transfer.refitting import for_images
from tests.support.layer_genomes import every_operation_genome
from tests.support.models import model_of
from tests.support.networks import every_edge_genome, genome_of, random_genome, with_poolings

_DEEP = Preprocessing(black=100, white=4000, deep=True)


def _layers(*shape, mirrored=True, residual=False, classes=3, **options):
    genome = convnet(Shape(*shape), classes, 8, residual=residual).genome()
    model = replace(model_of(genome, **options), mirrored=mirrored)
    if residual:  # Its logits are larger, and a saturated softmax would hide errors.
        last = filters_into(OUTPUT)
        model.weights.filters[last] = array("f", [w / 30 for w in model.weights.filters[last]])
    return model


def _evolved(*shape, **genes):
    layout = Layout(**{"width": 8, "stages": 2, "halvings": 2} | genes)
    return model_of(layout.chain(Shape(*shape), 3).genome())


def _banded(channels):
    bands = tuple((10.0 * band, 4000.0 / (1 + band % 3) ** 2) for band in range(channels))
    return Preprocessing(black=0, white=4000, deep=True, bands=bands)


def _pooled(source, target):
    nodes = [Node(0, "input", 0.0, *source), Node(1, "hidden", 0.5, *target)]
    nodes += [Node(2, "output", 1.0, 1, 1), Node(3, "output", 1.0, 1, 1)]
    return model_of(Genome.of(nodes, [Edge(0, 0, 1, pools=True), Edge(1, 1, 2), Edge(2, 1, 3)]))


def _small_resnet():
    random, tensors = np.random.default_rng(0), {}
    for filters, norm, shape in [
        ("conv1", "bn1", (8, 3, 7, 7)),
        ("layer1.0.conv1", "layer1.0.bn1", (8, 8, 3, 3)),
        ("layer1.0.conv2", "layer1.0.bn2", (8, 8, 3, 3)),
        ("layer2.0.conv1", "layer2.0.bn1", (16, 8, 3, 3)),
        ("layer2.0.conv2", "layer2.0.bn2", (16, 16, 3, 3)),
        ("layer2.0.downsample.0", "layer2.0.downsample.1", (16, 8, 1, 1)),
    ]:
        tensors[f"{filters}.weight"] = random.normal(0, 0.15, shape)
        for row in "weight", "bias", "running_mean", "running_var":
            tensors[f"{norm}.{row}"] = random.uniform(0.5, 1, shape[0])
    tensors |= {"fc.weight": random.normal(0, 0.3, (3, 16)), "fc.bias": np.zeros(3)}
    _, model = architectures.model_of({name: it.astype(np.float32) for name, it in tensors.items()})
    return replace(for_images(model, Shape(3, 32, 32)), mirrored=True)


def _perceptron(**columns):
    table = TableSchema(label="y", classes={"a": ("a",), "b": ("b",)}, columns=columns)
    names, centres, factors = zip(*table.features(), strict=True)
    schema = Schema(names, array("f", centres), array("f", factors), ("a", "b"), table)
    weights = np.random.default_rng(0).normal(0, 0.5, (len(names) + 1) * 4 + 5 * 2)
    return PerceptronModel(schema, (4,), "relu", array("f", weights))


_NUMBERS = {"age": Number(range=(0, 200), missing=("7",)), "dose": Number(range=(50, 250))}

MODELS = {
    "plain": lambda: _layers(3, 16, 16, mirrored=False),
    "mirrored": lambda: _layers(3, 16, 16),
    "grey": lambda: _layers(1, 9, 14, classes=2),
    "cube": lambda: _layers(8, 8, 8, classes=8),
    "row": lambda: _layers(1, 1, 1000, residual=True),
    "rows": lambda: _layers(3, 1, 130, mirrored=False),
    "column": lambda: _layers(2, 12, 1),
    "pixel": lambda: _layers(5, 1, 1, preprocessing=_banded(5)),
    "deep": lambda: _layers(1, 16, 16, preprocessing=_DEEP),
    "bands": lambda: _layers(7, 7, 7, preprocessing=_banded(7)),
    "residual": lambda: _layers(3, 60, 60, residual=True),
    "signal": lambda: _evolved(2, 1, 50, filter_width=9, dilation=2, stem=2, head="mean"),
    "separable": lambda: _evolved(3, 12, 17, depthwise=True, filter_height=5, head="position"),
    "resnet": _small_resnet,
    "operations": lambda: replace(model_of(every_operation_genome()), mirrored=True),
    "deep_operations": lambda: model_of(every_operation_genome(), preprocessing=_DEEP),
    "ensemble": lambda: combined([_layers(3, 8, 8, seed=seed) for seed in range(2)]),
    "weighted": lambda: replace(_layers(3, 8, 8, classes=3), class_weights=(1, 0.25, 0.0625)),
    "maps_weighted": lambda: replace(
        model_of(genome_of(Shape(1, 5, 5), 2, [(3, 3)])), class_weights=(0.125, 1)
    ),
    "maps": lambda: model_of(every_edge_genome()),
    "maps_cube": lambda: model_of(genome_of(Shape(3, 3, 3), 3, [(3, 3), (1, 5), (5, 1)])),
    "maps_bands": lambda: model_of(every_edge_genome(), preprocessing=_banded(2)),
    "maps_row": lambda: model_of(with_poolings(genome_of(Shape(1, 1, 9), 2, [(1, 4)]), 0, 1)),
    "maps_pooled": lambda: model_of(with_poolings(every_edge_genome(), 0)),
    "maps_shrunk": lambda: _pooled((7, 7), (3, 3)),
    "maps_grown": lambda: _pooled((3, 3), (7, 7)),
    "maps_ensemble": lambda: combined([model_of(random_genome(1), seed=it) for it in range(2)]),
    "numbers": lambda: _perceptron(**_NUMBERS),
    "categories": lambda: _perceptron(**_NUMBERS, pain=Category(categories=("dull", "sharp"))),
}


def inputs_for(model, count=3):
    random = np.random.default_rng(1)
    if not isinstance(model, PerceptronModel):
        shape, white = (count, *model.genome.input_shape), model.preprocessing.white
        values = random.random(shape) * np.linspace(0.2, 1, count).reshape(-1, 1, 1, 1) * white
        return {"images": values.round().astype(np.float32)}
    given = {"numbers": np.float32([[30, np.nan], [7, 400], [150, 60]][:count])}
    if model.schema.table.categories:
        given["categories"] = np.array([["sharp"], ["other"], ["dull"]][:count])
    return given
