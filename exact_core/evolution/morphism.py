"""Fitting the weights of trained layers to a child, so that it starts as good as its parent.

New maps are not listened to, a new layer passes its input on, and a new residual block adds
almost nothing. Pruning drops the maps with the smallest scales.

Stored jobs are rebuilt with this, so its results never change. NumPy only moves values here.
"""

import math
from array import array

import numpy as np
from numpy.typing import NDArray

from exact_core.genome.chain import OUTPUT, Chain, Layer, filters_into, is_chain
from exact_core.genome.graph import Genome
from exact_core.genome.weights import VARIANCE_EPSILON, Norm, Weights, fresh_norm
from exact_core.kernel.rng import Stream

Floats = NDArray[np.float32]

# Not zero, since no gradient would pass the ReLU behind it.
_QUIET_SCALE = 0.01


def morph(child: Genome, parent: Genome, weights: Weights) -> Weights:
    """What is left out, the worker draws anew."""
    return (_morph_chain if is_chain(parent) else _morph_graph)(child, parent, weights)


def _morph_graph(child: Genome, parent: Genome, weights: Weights) -> Weights:
    morphed, kept = Weights(), {node.id: list(range(node.maps)) for node in parent.nodes}
    for node in child.normed_nodes:
        if node.id not in parent.node:
            if node.activation == "none":
                morphed.norms[node.id] = _with_fresh_maps(_quiet(node.maps), node.maps)
        elif node.maps == parent.node[node.id].maps:
            morphed.norms[node.id] = weights.norms[node.id]
        else:
            norm = np.array(weights.norms[node.id], np.float32).reshape(4, -1)
            kept[node.id] = _strongest(norm[0], node.maps)
            morphed.norms[node.id] = _with_fresh_maps(norm[:, kept[node.id]], node.maps)
    trained = {edge.id: edge for edge in parent.trained_edges}
    for edge in (edge for edge in child.trained_edges if edge.id in trained):
        shape = parent.node[edge.target].maps, -1, edge.filter, edge.filter
        old = np.array(weights.filters[edge.id], np.float32).reshape(shape)
        old = old[kept[edge.target]][:, kept[trained[edge.id].source]]
        layer = Layer(edge.target, child.node[edge.target].maps, edge.filter)
        filters = _with_new_maps(layer, child.node[edge.source].maps, old)
        morphed.filters[edge.id] = array("f", filters.tobytes())
    return morphed


def _morph_chain(child: Genome, parent: Genome, weights: Weights) -> Weights:
    chain, trained = Chain.of(child), Chain.of(parent)
    known = {layer.id: layer for layer in trained.layers}
    morphed, source_maps = Weights(), chain.shape.channels
    # Layer by layer, which of the parent's maps its first maps are, or pass on.
    carried = [list(range(source_maps))]
    passed_norm = np.zeros((4, 0), np.float32)
    for layer, following in zip(chain.layers, (*chain.layers[1:], None), strict=True):
        filters: Floats | None = None
        if layer.id in known:
            norm = np.array(weights.norms[layer.id], np.float32).reshape(4, -1)
            kept = carried[-2] if layer.skip else _strongest(norm[0], layer.maps)
            old = _filters(weights, layer.id, known[layer.id].maps, layer.filter)
            filters = _with_new_maps(layer, source_maps, old[kept][:, carried[-1]])
            own_norm = passed_norm = norm[:, kept]
        elif following and following.skip:
            kept = []
            own_norm = _quiet(layer.maps)
        else:
            kept = carried[-2 if layer.skip else -1][: layer.maps]
            own_norm = _restoring(passed_norm[:, : len(kept)])
            if not layer.skip:
                filters = _with_new_maps(layer, source_maps, _identity(len(kept), layer.filter))
        if filters is not None:
            morphed.filters[filters_into(layer.id)] = array("f", filters.tobytes())
        morphed.norms[layer.id] = _with_fresh_maps(own_norm, layer.maps)
        carried.append(kept)
        source_maps = layer.maps

    to_classes = _filters(weights, OUTPUT, chain.classes, 1)[:, carried[-1]]
    filters = _with_new_maps(Layer(OUTPUT, chain.classes, filter=1), source_maps, to_classes)
    morphed.filters[filters_into(OUTPUT)] = array("f", filters.tobytes())
    morphed.norms[OUTPUT] = weights.norms[OUTPUT]
    return morphed


def _filters(weights: Weights, node: int, maps: int, side: int) -> Floats:
    return np.array(weights.filters[filters_into(node)], np.float32).reshape(maps, -1, side, side)


def _strongest(scales: Floats, count: int) -> list[int]:
    ranked = sorted(range(len(scales)), key=lambda place: -abs(scales[place]))
    return sorted(ranked[:count])


def _quiet(maps: int) -> Floats:
    return np.array([[_QUIET_SCALE, 0, 0, 1]] * maps, np.float32).T


def _with_fresh_maps(norm: Floats, maps: int) -> Norm:
    rows = np.array(fresh_norm("batch", maps), np.float32).reshape(4, -1)
    rows[:, : norm.shape[1]] = norm
    return tuple(rows.ravel().tolist())


def _identity(maps: int, side: int) -> Floats:
    filters = np.zeros((maps, maps, side, side), np.float32)
    filters[:, :, side // 2, side // 2] = np.eye(maps)
    return filters


def _with_new_maps(layer: Layer, source_maps: int, kept: Floats) -> Floats:
    """The kept maps ignore the source's new ones. The layer's own new maps get random filters."""
    filters = np.zeros((layer.maps, source_maps, layer.filter, layer.filter), np.float32)
    filters[: len(kept), : kept.shape[1]] = kept
    if (new := filters[len(kept) :]).size:
        deviation = math.sqrt(1 / filters[0].size)
        drawn = Stream(layer.maps, "new maps", layer.id).normals(new.size, deviation)
        new[:] = np.reshape(drawn, new.shape)
    return filters


def _restoring(source: Floats) -> Floats:
    """A batch norm that undoes itself on the maps that come out of the `source` norm and a ReLU.

    In training it does so only as far as these guesses at their means and deviations are right.
    They are straight lines through the moments of a rectified normal distribution.
    """
    columns = []
    for scale, shift in zip(np.abs(source[0]).tolist(), source[1].tolist(), strict=True):
        mean = max(0.4 * scale + 0.5 * shift, 0.1 * scale, shift)
        deviation = min(max(0.58 * scale + 0.32 * shift, 0.15 * scale), scale)
        variance = deviation * deviation
        columns.append((math.sqrt(variance + VARIANCE_EPSILON), mean, mean, variance))
    return np.array(columns, np.float32).reshape(-1, 4).T
