"""A model as an ONNX graph of standard operators, from source values to probabilities.

Converters such as onnx2tf move the channels last, and lose track of them in a matrix product or a
fifth axis. So maps keep their four axes, and meet only operators that name the axes they work on.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, load_from_string, numpy_helper

from exact_core.data.levels import Levels
from exact_core.formats.model import Model
from exact_core.genome.genes import Edge, Node
from exact_core.genome.graph import Genome
from exact_core.genome.objective import Objective, TaskName
from exact_core.genome.window import pair
from exact_core.kernel.elementary import log

# From opset 11 on, Clip takes its bounds as inputs, which OpenCV up to 4.6 cannot read. So only a
# model that needs Round gets that opset.
_OPSET, _ROUNDING_OPSET, _IR_VERSION = 10, 11, 6
_INPUT = "images"
# Each task's last operator, and what its output is called.
_ENDS: dict[TaskName, tuple[str, str, dict[str, int]]] = {
    "classes": ("Softmax", "probabilities", {"axis": 1}),
    "multilabel": ("Sigmoid", "probabilities", {}),
    "regression": ("Identity", "values", {}),
}
_LOGITS_PER_DEVIATION = 8  # As in kernel/losses.pxd.
# As in kernel/c/cnn/node.h.
_LEAK, _CAP, _EPSILON = 0.1, 5.5, 1e-7
# As in kernel/c/layers/norm.h.
_LAYER_EPSILON = 1e-5


class Graph:
    """An ONNX graph being built. Each method returns the name of the value that it adds."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.operators: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, name: str, values: ArrayLike, kind: DTypeLike = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, kind), name))
        return name

    def apply(self, operator: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self.operators.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def split(self, value: str, names: list[str], axis: int) -> list[str]:
        self.operators.append(
            helper.make_node("Split", [value], names, f"{value}.split", axis=axis)
        )
        return names

    def clip(self, value: str, name: str, low: float, high: float) -> str:
        if self.opset == _OPSET:
            return self.apply("Clip", [value], name, min=low, max=high)
        bounds = self.constant(f"{name}.low", low), self.constant(f"{name}.high", high)
        return self.apply("Clip", [value, *bounds], name)

    def pad(self, value: str, name: str, rows: int, columns: int) -> str:
        pads = 2 * [0, 0, rows, columns]
        if self.opset == _OPSET:
            return self.apply("Pad", [value], name, pads=pads)
        return self.apply("Pad", [value, self.constant(f"{name}.pads", pads, np.int64)], name)

    def batch_norm(self, value: str, name: str, rows: ArrayLike, epsilon: float) -> str:
        """Adds batch norm, whose `rows` are the scales, shifts, means and variances."""
        names = (f"{name}.{row}" for row in ("scale", "shift", "mean", "variance"))
        constants = map(self.constant, names, np.reshape(rows, (4, -1)))
        return self.apply("BatchNormalization", [value, *constants], name, epsilon=epsilon)

    def affine(self, value: str, name: str, factors: ArrayLike, terms: ArrayLike) -> str:
        """Scales and shifts each map, by batch norm: OpenCV 4.6 cannot broadcast Add or Mul."""
        return self.batch_norm(value, name, np.broadcast_arrays(factors, terms, 0, 1), 0.0)

    def finish(
        self,
        inputs: list[ValueInfoProto],
        logits: str,
        labels: Sequence[str],
        metadata: dict[str, str],
        objective: Objective,
    ) -> bytes:
        metadata = {
            **metadata,
            **({"task": objective.task} if objective.scales else {}),
            **({"thresholds": json.dumps(objective.thresholds)} if objective.thresholds else {}),
        }
        operator, name, attributes = _ENDS[objective.task]
        self.apply(operator, [logits], name, **attributes)
        output = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", len(labels)])
        opsets = [helper.make_opsetid("", self.opset)]
        exported = helper.make_model(
            helper.make_graph(self.operators, "exact", inputs, [output], self.constants),
            opset_imports=opsets,
            ir_version=max(_IR_VERSION, helper.find_min_ir_version_for(opsets)),
            producer_name="exact-boinc",
            producer_version=version("exact-boinc"),
        )
        helper.set_model_props(exported, {"labels": json.dumps(labels), **metadata})
        content: bytes = exported.SerializeToString()
        return content


def to_onnx(model: Model) -> bytes:
    graph = Graph(_ROUNDING_OPSET if model.preprocessing.deep else _OPSET)
    add_network = _add_layers if model.genome.has_layers else _add_single_maps
    logits = add_network(graph, model, _normalised_images(graph, model))
    images = helper.make_tensor_value_info(
        _INPUT, TensorProto.FLOAT, ["batch", *model.genome.input_shape]
    )
    preprocessing = model.preprocessing
    metadata = {
        "input_range": json.dumps([preprocessing.black, preprocessing.white]),
        **({"channel_ranges": json.dumps(preprocessing.bands)} if preprocessing.bands else {}),
        "resize": preprocessing.resize,
        **({} if preprocessing.frames == "first" else {"frames": preprocessing.frames}),
        **({"class_weights": json.dumps(model.class_weights)} if model.class_weights else {}),
        **({"margins": json.dumps(model.margins)} if model.margins else {}),
    }
    return graph.finish([images], logits, model.labels, metadata, model.objective)


def metadata_of(content: bytes) -> dict[str, Any]:
    """Returns an exported file's metadata, with its lists as lists."""
    entries = load_from_string(content).metadata_props
    return {it.key: json.loads(it.value) if it.value[:1] == "[" else it.value for it in entries}


def _map(node: Node) -> str:
    return f"node{node.id}"


def _normalised_images(graph: Graph, model: Model) -> str:
    pixels = _INPUT
    if model.preprocessing.deep:
        levels = Levels.of(model.preprocessing)
        if levels.bands:
            lifted = graph.affine(_INPUT, "lifted", 1, -levels.offset.ravel())
            spread = graph.affine(lifted, "spread", levels.gain.ravel(), 0)
        else:
            lifted = graph.apply("Sub", [_INPUT, graph.constant("black", levels.offset)], "lifted")
            spread = graph.apply("Mul", [lifted, graph.constant("gain", levels.gain)], "spread")
        rounded = graph.apply("Round", [spread], "rounded")
        pixels = graph.clip(rounded, "pixels", 0.0, 255.0)
    mean, deviation = np.array(model.scales).T
    return graph.affine(pixels, "normalised", 1 / (255 * deviation), -mean / deviation)


def _incoming(genome: Genome) -> dict[int, list[Edge]]:
    incoming = defaultdict(list)
    for edge in genome.live_edges:
        incoming[edge.target].append(edge)
    return incoming


def _sum(graph: Graph, node: Node, terms: list[str]) -> str:
    return graph.apply("Sum", terms, f"{_map(node)}.sum") if len(terms) > 1 else terms[0]


def _add_layers(graph: Graph, model: Model, images: str) -> str:
    """Adds a network of layers, and returns its logits. Mirror images join the batch."""
    genome, incoming = model.genome, _incoming(model.genome)
    if model.mirrored:
        # A Gather or a Slice would do, but OpenCV 4.6 reads neither.
        columns = graph.split(images, [f"column{x}" for x in range(genome.input_shape.width)], 3)
        mirrored = graph.apply("Concat", columns[::-1], "mirrored", axis=3)
        images = graph.apply("Concat", [images, mirrored], "views", axis=0)
    values, norms = {genome.inputs[0].id: images}, model.weights.norms
    for node in genome.live_hidden + genome.outputs:
        name, norm = _map(node), genome.norm_of(node)
        terms = [_operation(graph, model, edge, values[edge.source]) for edge in incoming[node.id]]
        value = _sum(graph, node, terms)
        if norm == "batch":
            value = graph.batch_norm(value, f"{name}.normal", norms[node.id], _LAYER_EPSILON)
        elif norm == "bias":
            value = graph.affine(value, f"{name}.biased", 1, norms[node.id])
        values[node.id] = graph.apply("Relu", [value], name) if node.activation == "relu" else value
    value = _weighted(graph, model, value)
    if not model.mirrored:
        return _logits(graph, genome, value)
    # A ReduceMean would do, but OpenCV 4.6 gets it wrong for more than one image.
    by_view = graph.constant("by_view", [1, 1, 2, -1], np.int64)
    both = graph.apply("Reshape", [value, by_view], "both")
    return _logits(graph, genome, graph.apply("AveragePool", [both], "mean", kernel_shape=[2, 1]))


def _weighted(graph: Graph, model: Model, outputs: str) -> str:
    if model.objective.task == "regression":
        means, deviations = np.array(model.objective.scales).T
        return graph.affine(outputs, "scaled", deviations / _LOGITS_PER_DEVIATION, means)
    if not model.class_weights:
        return outputs
    return graph.affine(outputs, "weighted", 1, list(map(log, model.class_weights)))


def _logits(graph: Graph, genome: Genome, value: str) -> str:
    """Adds a row for each image. With Flatten, onnx2tf may join a whole batch into one row."""
    by_image = graph.constant("by_image", [-1, genome.classes], np.int64)
    return graph.apply("Reshape", [value, by_image], "logits")


def _operation(graph: Graph, model: Model, edge: Edge, source: str) -> str:
    name = f"edge{edge.id}"
    window: dict[str, Any] = {
        "kernel_shape": pair(edge.filter),
        "strides": pair(edge.stride),
        "pads": 2 * pair(edge.padding),
    }
    match edge.operation:
        case "identity":
            return source
        case "global_max":
            return graph.apply("GlobalMaxPool", [source], name)
        case "global_mean":
            return graph.apply("GlobalAveragePool", [source], name)
        case "max_pool":
            return graph.apply("MaxPool", [source], name, **window)
        case "mean_pool":
            # OpenCV ignores count_include_pad.
            if edge.padding:
                source = graph.pad(source, f"{name}.padded", *pair(edge.padding))
            return graph.apply("AveragePool", [source], name, **window | {"pads": 4 * [0]})
    before, maps = model.genome.node[edge.source], model.genome.node[edge.target].maps
    window |= {"dilations": pair(edge.dilation)} if edge.dilation != 1 else {}
    window |= {"group": maps} if edge.operation == "depthwise" else {}
    shape = maps, -1, *pair(edge.filter)
    filters = graph.constant(f"{name}.filter", np.reshape(model.weights.filters[edge.id], shape))
    sums = graph.apply("Conv", [source, filters], name, **window)
    if not edge.halved:
        return sums
    pooled = edge.window.pooled(before.height, before.width)
    return graph.apply("MaxPool", [sums], f"{name}.halved", kernel_shape=pooled, strides=pooled)


def _add_single_maps(graph: Graph, model: Model, images: str) -> str:
    """Adds a network of single maps, and returns its logits."""
    genome, incoming = model.genome, _incoming(model.genome)
    graph.split(images, list(map(_map, genome.inputs)), 1)

    def total(node: Node) -> str:
        terms = [
            (_pooling if e.pools else _convolution)(graph, model, e) for e in incoming[node.id]
        ]
        return _sum(graph, node, terms)

    for node in genome.live_hidden:
        name = _map(node)
        normal = graph.batch_norm(
            total(node), f"{name}.normal", model.weights.norms[node.id], _EPSILON
        )
        leaky = graph.apply("LeakyRelu", [normal], f"{name}.leaky", alpha=_LEAK)
        graph.clip(leaky, name, float(np.finfo(np.float32).min), _CAP)
    outputs = graph.apply("Concat", list(map(total, genome.outputs)), "outputs", axis=1)
    return _logits(graph, genome, _weighted(graph, model, outputs))


def _filter(model: Model, edge: Edge) -> NDArray[np.float64]:
    """Returns an edge's filter, times the factor by which evaluation makes up for dropout."""
    settings, from_input = model.hyperparameters, model.genome.node[edge.source].kind == "input"
    kept = 1 - (settings.input_dropout if from_input else settings.hidden_dropout)
    weights = np.array(model.weights.filters[edge.id], np.float64)
    return kept * weights.reshape(model.genome.filter_shape(edge))


def _convolution(graph: Graph, model: Model, edge: Edge) -> str:
    """Adds a convolution. Where the map grows, the filter is reversed and the source padded."""
    source, target = model.genome.node[edge.source], model.genome.node[edge.target]
    pads = [max(0, target.height - source.height), max(0, target.width - source.width)]
    weights = np.flip(_filter(model, edge), tuple(axis for axis, pad in enumerate(pads) if pad))
    name = f"edge{edge.id}"
    inputs = [_map(source), graph.constant(f"{name}.filter", weights[None, None])]
    return graph.apply("Conv", inputs, name, kernel_shape=weights.shape, pads=2 * pads)


def _pooling(graph: Graph, model: Model, edge: Edge) -> str:
    """Adds a fractional max pooling.

    MaxPool takes only runs of one length, so each axis gathers its runs' first pixels, their
    second ones and so on, and keeps the largest.
    """
    source, target = model.genome.node[edge.source], model.genome.node[edge.target]
    name, value = f"edge{edge.id}", _map(source)
    for axis, sides in (2, (source.height, target.height)), (3, (source.width, target.width)):
        gathered = []
        for turn, pixels in enumerate(_runs(*sides).T):
            step = f"{name}.axis{axis}.turn{turn}"
            places = graph.constant(f"{step}.pixels", pixels, np.int64)
            gathered.append(graph.apply("Gather", [value, places], step, axis=axis))
        value, *others = gathered
        for other in others:
            value = graph.apply("Max", [value, other], f"{other}.max")
    return graph.apply("Mul", [value, graph.constant(f"{name}.weight", _filter(model, edge))], name)


def _runs(source: int, target: int) -> NDArray[np.int64]:
    """Returns the windows as [target pixel][source pixels]. A short one repeats its last pixel."""
    few, many = sorted((source, target))
    bounds = (np.arange(few + 1) * many + few // 2) // few
    if target > source:
        return np.repeat(np.arange(source), np.diff(bounds))[:, None]
    return np.minimum(bounds[:-1, None] + np.arange(np.diff(bounds).max()), bounds[1:, None] - 1)
