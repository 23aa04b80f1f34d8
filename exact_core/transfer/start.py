"""What the user starts from: one of our models or a pretrained network, and the data for it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from exact_core.data.conform import chosen_shape
from exact_core.data.dataset import ImageSet
from exact_core.data.examples import PreparedData
from exact_core.data.listing import Block
from exact_core.data.notes import first_few
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.data.sources import Source
from exact_core.data.unlabelled import InputLoader
from exact_core.errors import DataError, ExactError
from exact_core.files import read_file
from exact_core.formats.model import Model, read_model
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.transfer.earlier import CANNOT_TELL, REMEDY, as_known_to, can_be_tested
from exact_core.transfer.hub import PRETRAINED, download, read_pretrained
from exact_core.transfer.refitting import for_images, for_labels, with_known_scales

# ImageNet's filters make little of smaller images, and larger ones leave too few steps.
_SIDES_IF_CHEAP, _SIDES_IF_COSTLY, _CHEAP_MACS = (160, 176), (96, 112), 5e8
# Every trained weight costs Muon's time in each step, and a volunteer's traffic in each job.
_MOST_TRAINED_WEIGHTS = 3_000_000
_SMALLEST_FROZEN, _LARGEST_TRAINED = 1 << 16, 1 << 20


class Start:
    """A trained network to start from. Only a pretrained one has a `credit`, with its licence.

    It is no tuple, so that msgspec leaves it to the hooks that send it as a model file.
    """

    def __init__(self, model: Model, name: str, credit: str = "") -> None:
        self.model, self.name, self.credit = model, name, credit

    @property
    def description(self) -> str:
        return f"{self.name} ({self.credit})" if self.credit else self.name


class Beginning(NamedTuple):
    """A model fitted to new data. The pack has its frozen filters, and `weights` the others."""

    data: PreparedData
    genome: Genome
    weights: Weights


def is_pretrained(name: str) -> bool:
    return name.lower().endswith(".safetensors") or name in (it.name for it in PRETRAINED)


def open_start(name: str) -> Start:
    """Opens a .model file, a pretrained network's name on the hub, or the file of one."""
    if is_pretrained(name):
        paths = (download(network) for network in PRETRAINED if network.name == name)
        name, credit, model = read_pretrained(next(paths, Path(name)))
        return Start(model, name, credit)
    if not Path(name).is_file():
        raise ExactError(
            f"{name} is neither a file nor {' or '.join(it.name for it in PRETRAINED)}"
        )
    return Start(read_file(Path(name), read_model), name)


def images_for(model: Model, source: Source | list[Block], options: ReadOptions) -> ImageSet:
    """Reads images and labels as the model's own were, unless the options say otherwise."""
    task = model.objective.task
    if options.task not in (None, task):
        raise DataError(f"the model's task is {task}, not {options.task}")
    outputs = model.labels if model.objective.scales else ()
    return _in_form_of(model, source, replace(options, task=task, outputs=outputs))


def _in_form_of(model: Model, source: Source | list[Block], options: ReadOptions) -> ImageSet:
    shape = chosen_shape(model.genome.input_shape, options)
    return load_images(source, options, InputLoader(shape, model.preprocessing, options))


def load_for(start: Start | None, source: Source | list[Block], options: ReadOptions) -> ImageSet:
    """Reads the data. If it has all the classes of one of our models, those come first."""
    if start is None:
        return load_images(source, options)
    if start.credit:
        sides = _SIDES_IF_CHEAP if start.model.genome.cost.macs < _CHEAP_MACS else _SIDES_IF_COSTLY
        return load_images(source, replace(options, usual_sides=sides))
    model = start.model
    keeps_task = model.objective.scales and options.task in (None, model.objective.task)
    images = as_known_to(model, (images_for if keeps_task else _in_form_of)(model, source, options))
    absent = [repr(label) for label in model.labels if label not in images.labels]
    if len(absent) == len(model.labels) or images.task != model.objective.task:
        return images
    if not can_be_tested(images):
        raise DataError(f"{CANNOT_TELL}, so the test might be on its own images; {REMEDY}")
    if not absent:
        return with_classes_of(model, images)
    note = f"left out the model's classes that have no images here: {first_few(absent, 20)}"
    return dataclasses.replace(images, notes=(*images.notes, note))


def with_classes_of(model: Model, images: ImageSet, also: Sequence[str] = ()) -> ImageSet:
    """Gives the images the model's classes, then their own, and then those of other data `also`."""
    own, known = dict.fromkeys((*images.labels, *also)), set(model.labels)
    notes = list(images.notes)
    if new := [repr(label) for label in own if label not in known]:
        notes.append(f"added these classes to the model's: {first_few(new, 20)}")
    return dataclasses.replace(images.with_labels((*model.labels, *own)), notes=tuple(notes))


def begin(model: Model, data: PreparedData) -> Beginning:
    objective = data.pack.objective
    if objective.task != model.objective.task:
        model = dataclasses.replace(model, labels=("",) * len(model.labels))
    elif objective.task == "regression":
        objective = with_known_scales(objective, data.labels, model)
    model = for_labels(for_images(model, data.pack.shape), data.labels)
    filters = dict(model.weights.filters)
    frozen = {edge: filters.pop(edge) for edge in _to_freeze(model.genome)}
    pack = dataclasses.replace(data.pack, scales=model.scales, frozen=frozen, objective=objective)
    return Beginning(
        dataclasses.replace(data, pack=pack),
        model.genome.with_frozen(frozen),
        Weights(filters, model.weights.norms),
    )


def _to_freeze(genome: Genome) -> list[int]:
    """Returns the edges with the largest filters. The batch norm behind them still learns."""
    if not genome.has_layers:
        return []
    dense = (edge for edge in genome.weighted_edges if edge.operation == "convolution")
    hidden = [edge for edge in dense if genome.node[edge.target].kind == "hidden"]
    trained, frozen = genome.cost.weights, []
    for edge in sorted(hidden, key=genome.filter_size, reverse=True):
        size = genome.filter_size(edge)
        if size >= (_SMALLEST_FROZEN if trained > _MOST_TRAINED_WEIGHTS else _LARGEST_TRAINED):
            trained -= size
            frozen.append(edge.id)
    return frozen
