"""A trained network with all that prediction needs."""

import base64
from array import array
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from exact_core.data.examples import ChannelScale, Looks
from exact_core.data.memory import UNKNOWN, Memory, Trace
from exact_core.data.preprocessing import Preprocessing
from exact_core.formats.document import Reader, Writer
from exact_core.formats.network import read_genome, read_weights, write_genome, write_weights
from exact_core.formats.pack import read_objective, read_scales, write_objective, write_scales
from exact_core.genome.graph import Genome
from exact_core.genome.objective import CLASSES, Objective
from exact_core.genome.recipe import Hyperparameters
from exact_core.genome.weights import Weights

_MEMORY_SINCE = _CLASS_WEIGHTS_SINCE = _LOOKS_SINCE = 5
_MOST_STATISTICS = 64
_BYTES_IN_A_RECORD = 3 << 12


@dataclass(frozen=True, kw_only=True)
class Model:
    """A trained network, with its labels and preprocessing.

    Of the hyperparameters, prediction needs the dropout rates: it scales maps by 1 - rate. A
    `mirrored` model answers with the mean of its logits for an image and for its mirror image.
    `class_weights` bring its probabilities to the data's own class frequencies, if training drew
    the classes evenly. `memory` recognises the images and groups that it learned from, and
    `looks` those that are like them. `margins` reach from a regression's answers to the ends of
    their intervals.
    """

    genome: Genome
    labels: tuple[str, ...]
    preprocessing: Preprocessing
    scales: tuple[ChannelScale, ...]
    hyperparameters: Hyperparameters
    weights: Weights
    mirrored: bool = False
    class_weights: tuple[float, ...] = ()
    memory: Memory = UNKNOWN
    objective: Objective = CLASSES
    margins: tuple[float, ...] = ()
    looks: Looks | None = None


def write_model(model: Model) -> bytes:
    writer = Writer("model")
    write_genome(writer, model.genome)
    for label in model.labels:
        writer.record("label", label)
    writer.fields(model.preprocessing)
    write_scales(writer, model.scales)
    writer.fields(model.hyperparameters)
    write_weights(writer, model.genome, model.weights)
    if model.mirrored:
        writer.record("mirrored", True)
    if model.class_weights:
        writer.needs(_CLASS_WEIGHTS_SINCE)
        writer.floats("class_weights", array("f", model.class_weights))
    _write_memory(writer, model.memory)
    write_objective(writer, model.objective)
    if model.margins:
        writer.floats("margins", array("f", model.margins))
    if looks := model.looks:
        writer.needs(_LOOKS_SINCE)
        writer.record("looks", len(looks.mean))
        writer.floats("statistics", array("f", (*looks.mean, *looks.covariance, looks.limit)))
    return writer.finish()


def read_model(content: bytes) -> Model:
    reader = Reader(content, "model")
    genome = read_genome(reader)
    if genome != genome.with_frozen():
        raise reader.error("a model holds all its filters, so none can be frozen")
    model = Model(
        genome=genome,
        labels=tuple(reader.value("label", str) for _ in range(genome.classes)),
        preprocessing=reader.fields(Preprocessing),
        scales=read_scales(reader, genome.input_shape.channels),
        hyperparameters=reader.fields(Hyperparameters),
        weights=read_weights(reader, genome),
        mirrored=genome.has_layers and _is_mirrored(reader),
        class_weights=_read_class_weights(reader, genome.classes),
        memory=_read_memory(reader),
        objective=(objective := read_objective(reader, genome.classes)),
        margins=tuple(reader.floats("margins", genome.classes))
        if objective.scales and reader.next_is("margins")
        else (),
        looks=_read_looks(reader),
    )
    reader.finish()
    return model


def _read_looks(reader: Reader) -> Looks | None:
    if not reader.next_is("looks"):
        return None
    reader.needs(_LOOKS_SINCE)
    count = reader.value("looks", Annotated[int, Meta(ge=1, le=_MOST_STATISTICS)])
    *values, limit = reader.floats("statistics", count + count * count + 1)
    return Looks(tuple(values[:count]), tuple(values[count:]), limit)


def _is_mirrored(reader: Reader) -> bool:
    if not reader.next_is("mirrored"):
        return False
    if not reader.value("mirrored", bool):
        raise reader.error("'mirrored' is left out unless it is set")
    return True


def _read_class_weights(reader: Reader, classes: int) -> tuple[float, ...]:
    if not reader.next_is("class_weights"):
        return ()
    reader.needs(_CLASS_WEIGHTS_SINCE)
    weights = tuple(reader.floats("class_weights", classes))
    if not all(0 < weight <= 1 for weight in weights):
        raise reader.error("'class_weights' must lie above 0, up to 1")
    return weights


def _write_memory(writer: Writer, memory: Memory) -> None:
    if memory == UNKNOWN:
        return
    writer.needs(_MEMORY_SINCE)
    writer.record("memory", memory.is_whole)
    for trace in memory.traces:
        writer.record("seen", trace.kind, trace.role, trace.count)
        for text in _spelled(trace.code):
            writer.record("hashes", text)


def _spelled(code: bytes) -> list[str]:
    pieces = (code[at : at + _BYTES_IN_A_RECORD] for at in range(0, len(code), _BYTES_IN_A_RECORD))
    return [base64.urlsafe_b64encode(piece).decode().rstrip("=") for piece in pieces]


def _read_memory(reader: Reader) -> Memory:
    if not reader.next_is("memory"):
        return UNKNOWN
    reader.needs(_MEMORY_SINCE)
    is_whole, traces = reader.value("memory", bool), []
    while reader.next_is("seen"):
        (kind, role, count), texts = reader.record("seen", tuple[str, str, int]), []
        while reader.next_is("hashes"):
            texts.append(reader.value("hashes", str))
        try:
            code = base64.urlsafe_b64decode("".join(texts) + "==")
        except ValueError:
            code = b""
        if _spelled(code) != texts:
            raise reader.error("'hashes' holds a malformed value")
        fields = {"kind": kind, "role": role, "count": count, "code": code}
        traces.append(reader.checked(fields, Trace))
    if not (traces or is_whole):
        raise reader.error("'memory' is left out unless something is known")
    return Memory(tuple(traces), is_whole)
