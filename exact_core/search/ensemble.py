"""Several networks of one search side by side, as one network that averages their logits."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from msgspec import structs

from exact_core.data.examples import Examples
from exact_core.errors import GenomeError
from exact_core.formats.model import Model
from exact_core.genome.genes import Edge
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.kernel.descent import add_scaled
from exact_core.tasks import task_of
from exact_core.training.evaluation import probabilities


def choose(candidates: Sequence[Model], validation: Examples, most: int) -> list[int]:
    """Returns the members' places, by forward selection from the first candidate on.

    The next is always the one that lowers the loss most, which favours those that err
    differently. A gain within its standard error is not worth another network.
    """
    task = task_of(candidates[0])

    def logits(model: Model) -> np.ndarray:
        flat = probabilities(replace(model, mirrored=candidates[0].mirrored), validation.pixels)
        return task.logits(np.array(flat, np.float32).reshape(len(validation), -1))

    def losses(places: list[int]) -> np.ndarray:
        mean = np.stack([answers[place] for place in places]).mean(axis=0)
        return task.losses(task.from_logits(mean), validation)

    answers, chosen = list(map(logits, candidates)), [0]
    left = list(range(1, len(candidates)))
    while left and len(chosen) < most:
        left.remove(place := min(left, key=lambda place: losses([*chosen, place]).mean()))
        gains = losses(chosen) - losses([*chosen, place])
        if gains.mean() <= gains.std() / math.sqrt(len(gains)):
            break
        if _fit_together([candidates[each] for each in (*chosen, place)]):
            chosen.append(place)
    return chosen


def combined(members: Sequence[Model]) -> Model:
    """Joins the members at their inputs and outputs. Raises `GenomeError` past a limit."""
    first = members[0]
    nodes = [*first.genome.inputs, *first.genome.outputs]
    node_ids = count(max(node.id for node in nodes) + 1)
    edges: dict[tuple[int, int], Edge] = {}
    weights = Weights()
    for model in members:
        genome = model.genome
        renamed = {node.id: next(node_ids) for node in genome.live_hidden}
        nodes += (structs.replace(node, id=renamed[node.id]) for node in genome.live_hidden)
        for node in genome.normed_nodes:
            norm = model.weights.norms[node.id]
            if node.kind == "output":
                norm = tuple(_added(weights.norms.get(node.id), norm, 1 / len(members)))
            weights.norms[renamed.get(node.id, node.id)] = norm
        for edge in genome.live_edges:
            ends = renamed.get(edge.source, edge.source), renamed.get(edge.target, edge.target)
            new = structs.replace(edge, id=len(edges), source=ends[0], target=ends[1])
            # Edges straight from an input to an output fall together.
            if (joint := edges.setdefault(ends, new)).pools != edge.pools:
                raise GenomeError("a pooling and a convolution join the same two nodes")
            if genome.filter_size(edge):
                weights.filters[joint.id] = _added(
                    weights.filters.get(joint.id),
                    model.weights.filters[edge.id],
                    _factor(model, edge, len(members)),
                )
    whole = Genome.of(nodes, edges.values())
    whole.check()
    recipe = structs.replace(first.hyperparameters, input_dropout=0.0, hidden_dropout=0.0)
    return replace(first, genome=whole, weights=weights, hyperparameters=recipe)


def _fit_together(members: Sequence[Model]) -> bool:
    try:
        combined(members)
    except GenomeError:
        return False
    return True


def _factor(model: Model, edge: Edge, members: int) -> float:
    """Returns the factor on an edge's filters, which also makes up for its member's dropout."""
    node, recipe = model.genome.node, model.hyperparameters
    dropout = recipe.input_dropout if node[edge.source].kind == "input" else recipe.hidden_dropout
    kept = 1.0 if model.genome.has_layers else 1 - dropout
    return kept / members if node[edge.target].kind == "output" else kept


def _added(total: Sequence[float] | None, values: Sequence[float], factor: float) -> array[float]:
    found = array("f", total) if total else array("f", [0]) * len(values)
    add_scaled(found, array("f", values), factor)
    return found
