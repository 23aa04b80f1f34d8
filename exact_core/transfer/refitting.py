"""A trained model, changed to take other images or to give other classes."""

import dataclasses
from array import array
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from exact_core.data.examples import ChannelScale
from exact_core.errors import DataError, GenomeError
from exact_core.formats.model import Model
from exact_core.genome.genes import Shape
from exact_core.genome.graph import Genome
from exact_core.genome.objective import Objective
from exact_core.genome.weights import Weights

_Floats = NDArray[np.float32]


def for_images(model: Model, shape: Shape) -> Model:
    """Fits layers to any size. Other channels each get an even share of the first filters' sum."""
    genome = model.genome
    if shape == genome.input_shape:
        return model
    resized = _resized(genome, shape) if genome.has_layers else None
    if resized is None:
        describe = "{}x{}x{}".format
        raise DataError(
            f"the network takes {describe(*genome.input_shape)} images (channels, height, width), "
            f"and cannot be fitted to {describe(*shape)}"
        )
    filters, scales = dict(model.weights.filters), model.scales
    if shape.channels != genome.input_shape.channels:
        scales = (ChannelScale(*map(fmean, zip(*scales, strict=True))),) * shape.channels
        for edge in genome.weighted_edges:
            if genome.node[edge.source].kind == "input":
                old = np.array(filters[edge.id]).reshape(
                    genome.node[edge.target].maps, -1, edge.window.taps
                )
                share = sum(old.swapaxes(0, 1)) / np.float32(shape.channels)
                filters[edge.id] = _flat(np.stack([share] * shape.channels, axis=1))
    weights = Weights(filters, model.weights.norms)
    return dataclasses.replace(model, genome=resized, weights=weights, scales=scales)


def for_labels(model: Model, labels: Sequence[str]) -> Model:
    """Fits a model to other classes. A known one keeps its filters; a new one's start at zero."""
    if tuple(labels) == model.labels:
        return model
    known = {label: place for place, label in enumerate(model.labels)}
    places = [known.get(label) for label in labels]
    refit = _layer_classes if model.genome.has_layers else _single_map_classes
    genome, weights = refit(model.genome, model.weights, places)
    genome.check()
    return dataclasses.replace(
        model, genome=genome, weights=weights, labels=tuple(labels), class_weights=()
    )


def with_known_scales(objective: Objective, labels: Sequence[str], model: Model) -> Objective:
    """An output that the model knows keeps the scale that it was trained on."""
    if not objective.scales or objective.task != model.objective.task:
        return objective
    known = dict(zip(model.labels, model.objective.scales, strict=True))
    return replace(objective, scales=tuple(map(known.get, labels, objective.scales)))


def _resized(genome: Genome, shape: Shape) -> Genome | None:
    first, *others = genome.live_nodes
    nodes = {first.id: replace(first, maps=shape.channels, height=shape.height, width=shape.width)}
    into = {edge.target: edge for edge in genome.live_edges}
    for node in others:
        height, width = into[node.id].output_size(nodes[into[node.id].source])
        nodes[node.id] = replace(node, height=height, width=width)
    resized = Genome.of(nodes.values(), genome.live_edges)
    try:
        resized.check()
    except GenomeError:
        return None
    return resized


def _layer_classes(
    genome: Genome, weights: Weights, places: list[int | None]
) -> tuple[Genome, Weights]:
    [output] = genome.outputs

    def rows(values: Sequence[float]) -> _Floats:
        old = np.array(values, np.float32).reshape(output.maps, -1)
        return np.stack([0 * old[0] if place is None else old[place] for place in places])

    last = (edge.id for edge in genome.weighted_edges if edge.target == output.id)
    filters = weights.filters | {edge: _flat(rows(weights.filters[edge])) for edge in last}
    norms = weights.norms | {output.id: tuple(_flat(rows(weights.norms[output.id])))}
    nodes = (replace(node, maps=len(places)) if node is output else node for node in genome.nodes)
    return Genome.of(nodes, genome.edges), Weights(filters, norms)


def _single_map_classes(
    genome: Genome, weights: Weights, places: list[int | None]
) -> tuple[Genome, Weights]:
    """Gives every class a new node, in their order. A new class is wired as the first."""
    nodes = [node for node in genome.nodes if node.kind != "output"]
    edges = [edge for edge in genome.edges if genome.node[edge.target].kind != "output"]
    filters = {edge.id: weights.filters[edge.id] for edge in edges if edge.id in weights.filters}
    next_edge = max(edge.id for edge in genome.edges) + 1
    for number, place in enumerate(places, max(genome.node) + 1):
        output = genome.outputs[place or 0]
        nodes.append(replace(output, id=number))
        for edge in (edge for edge in genome.live_edges if edge.target == output.id):
            edges.append(replace(edge, id=next_edge, target=number))
            own = weights.filters[edge.id]
            filters[next_edge] = array("f", [0]) * len(own) if place is None else own
            next_edge += 1
    return Genome.of(nodes, edges), Weights(filters, weights.norms)


def _flat(values: _Floats) -> "array[float]":
    return array("f", values.astype(np.float32).tobytes())
