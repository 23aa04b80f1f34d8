"""A model as an ONNX graph of standard operators, from source values to probabilities."""

import json
from collections import defaultdict
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from exact_core.data.conform import Levels
from exact_core.formats.model import Model
from exact_core.genome.graph import Edge, Node

# Those of ONNX 1.8, which runtimes of every age read.
_OPSET, _IR_VERSION = 13, 7
_INPUT, _OUTPUT = "images", "probabilities"
# As in kernel/c/cnn/node.h.
_LEAK, _CAP, _EPSILON = 0.1, 5.5, 1e-7


class _Graph:
    """Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.operators: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, name: str, values: ArrayLike, kind: DTypeLike = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, kind), name))
        return name

    def apply(self, operator: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self.operators.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name


def to_onnx(model: Model) -> bytes:
    graph = _Graph()
    _add_inputs(graph, model)
    _add_network(graph, model)
    images = helper.make_tensor_value_info(
        _INPUT, TensorProto.FLOAT, ["batch", *model.genome.input_shape]
    )
    probabilities = helper.make_tensor_value_info(
        _OUTPUT, TensorProto.FLOAT, ["batch", len(model.labels)]
    )
    exported = helper.make_model(
        helper.make_graph(graph.operators, "exact", [images], [probabilities], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="exact-boinc",
        producer_version=version("exact-boinc"),
    )
    preprocessing = model.preprocessing
    metadata = {
        "labels": json.dumps(model.labels),
        "input_range": json.dumps([preprocessing.black, preprocessing.white]),
        "resize": preprocessing.resize,
    }
    helper.set_model_props(exported, metadata)
    content: bytes = exported.SerializeToString()
    return content


def _map(node: Node) -> str:
    return f"node{node.id}"


def _add_inputs(graph: _Graph, model: Model) -> None:
    pixels = _INPUT
    if model.preprocessing.deep:
        levels = Levels(model.preprocessing.black, model.preprocessing.white)
        lifted = graph.apply("Sub", [_INPUT, graph.constant("black", levels.black)], "lifted")
        spread = graph.apply("Mul", [lifted, graph.constant("gain", levels.gain)], "spread")
        rounded = graph.apply("Round", [spread], "rounded")
        ends = graph.constant("darkest", 0), graph.constant("brightest", 255)
        pixels = graph.apply("Clip", [rounded, *ends], "pixels")
    mean, deviation = 255 * np.array(model.scales).T[:, :, None, None]
    centred = graph.apply("Sub", [pixels, graph.constant("mean", mean)], "centred")
    normalised = graph.apply("Div", [centred, graph.constant("deviation", deviation)], "normalised")
    channels = list(map(_map, model.genome.inputs))
    graph.operators.append(helper.make_node("Split", [normalised], channels, "channels", axis=1))


def _add_network(graph: _Graph, model: Model) -> None:
    genome = model.genome
    incoming = defaultdict(list)
    for edge in genome.live_edges:
        incoming[edge.target].append(edge)

    def total(node: Node) -> str:
        terms = [
            (_pooling if e.pools else _convolution)(graph, model, e) for e in incoming[node.id]
        ]
        return graph.apply("Sum", terms, f"{_map(node)}.sum") if len(terms) > 1 else terms[0]

    for node in genome.live_hidden:
        name = _map(node)
        norm = model.weights.norms[node.id]._asdict()
        inputs = [total(node), *(graph.constant(f"{name}.{key}", [norm[key]]) for key in norm)]
        normal = graph.apply("BatchNormalization", inputs, f"{name}.normal", epsilon=_EPSILON)
        leaky = graph.apply("LeakyRelu", [normal], f"{name}.leaky", alpha=_LEAK)
        graph.apply("Min", [leaky, graph.constant(f"{name}.cap", _CAP)], name)
    outputs = graph.apply("Concat", list(map(total, genome.outputs)), "outputs", axis=1)
    graph.apply("Softmax", [graph.apply("Flatten", [outputs], "logits")], _OUTPUT, axis=1)


def _filter(model: Model, edge: Edge) -> NDArray[np.float64]:
    """It takes in the factor by which evaluation makes up for dropout."""
    settings, from_input = model.hyperparameters, model.genome.node[edge.source].kind == "input"
    kept = 1 - (settings.input_dropout if from_input else settings.hidden_dropout)
    weights = np.array(model.weights.filters[edge.id], np.float64)
    return kept * weights.reshape(model.genome.filter_shape(edge))


def _convolution(graph: _Graph, model: Model, edge: Edge) -> str:
    """Along an axis on which the map grows, the filter is reversed and the source padded."""
    source, target = model.genome.node[edge.source], model.genome.node[edge.target]
    pads = [max(0, target.height - source.height), max(0, target.width - source.width)]
    weights = np.flip(_filter(model, edge), tuple(axis for axis, pad in enumerate(pads) if pad))
    name = f"edge{edge.id}"
    inputs = [_map(source), graph.constant(f"{name}.filter", weights[None, None])]
    return graph.apply("Conv", inputs, name, kernel_shape=weights.shape, pads=2 * pads)


def _pooling(graph: _Graph, model: Model, edge: Edge) -> str:
    """MaxPool takes only runs of one length, so each axis gathers its runs and reduces them."""
    source, target = model.genome.node[edge.source], model.genome.node[edge.target]
    name, value = f"edge{edge.id}", _map(source)
    for axis, sides in (2, (source.height, target.height)), (3, (source.width, target.width)):
        runs = graph.constant(f"{name}.runs{axis}", _runs(*sides), np.int64)
        value = graph.apply("Gather", [value, runs], f"{name}.gathered{axis}", axis=axis)
        value = graph.apply("ReduceMax", [value], f"{name}.max{axis}", axes=[axis + 1], keepdims=0)
    return graph.apply("Mul", [value, graph.constant(f"{name}.weight", _filter(model, edge))], name)


def _runs(source: int, target: int) -> NDArray[np.int64]:
    """[target pixel][source pixels]; a short run repeats its last pixel."""
    few, many = sorted((source, target))
    bounds = (np.arange(few + 1) * many + few // 2) // few
    if target > source:
        return np.repeat(np.arange(source), np.diff(bounds))[:, None]
    return np.minimum(bounds[:-1, None] + np.arange(np.diff(bounds).max()), bounds[1:, None] - 1)
