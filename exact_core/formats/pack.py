"""The data file of a training job: a small text document, then raw labels, pixels and filters."""

from __future__ import annotations

import hashlib
import math
from array import array
from typing import Annotated

from msgspec import Meta

from exact_core import limits
from exact_core.data.examples import ChannelScale, Examples, Pack
from exact_core.errors import FormatError
from exact_core.formats.document import Reader, Writer
from exact_core.formats.network import FROZEN_SINCE
from exact_core.genome.genes import Id, Shape
from exact_core.genome.objective import CLASSES, Objective, TaskName

_Channels = Annotated[int, Meta(ge=1, le=limits.MAX_CHANNELS)]
_Side = Annotated[int, Meta(ge=1, le=limits.MAX_SIDE)]
_Count = Annotated[int, Meta(ge=1, le=limits.MAX_EXAMPLES)]
_Scale = tuple[Annotated[float, Meta(ge=0, le=1)], Annotated[float, Meta(ge=1e-9, le=1)]]
_TargetScale = tuple[
    Annotated[float, Meta(ge=-limits.MAX_VALUE, le=limits.MAX_VALUE)],
    Annotated[float, Meta(gt=0, le=limits.MAX_VALUE)],
]
_Frozen = tuple[Id, Annotated[int, Meta(ge=1, le=limits.MAX_WEIGHTS)]]
_LONGEST_HEADER = 1 << 16
_MANY_CHANNELS_SINCE = _TASKS_SINCE = 5


def data_digest(content: bytes) -> str:
    """Returns the SHA-256 by which a job names its data file."""
    return hashlib.sha256(content).hexdigest()


def write_scales(writer: Writer, scales: tuple[ChannelScale, ...]) -> None:
    for mean, deviation in scales:
        writer.record("scale", float(mean), float(deviation))


def read_scales(reader: Reader, channels: int) -> tuple[ChannelScale, ...]:
    return tuple(ChannelScale(*reader.record("scale", _Scale)) for _ in range(channels))


def write_objective(writer: Writer, objective: Objective) -> None:
    if objective != CLASSES:
        writer.needs(_TASKS_SINCE)
        writer.record("task", objective.task)
        for mean, deviation in objective.scales:
            writer.record("target", float(mean), float(deviation))


def read_objective(reader: Reader, outputs: int) -> Objective:
    if not reader.next_is("task"):
        if outputs < 2:
            raise reader.error("there must be at least two classes")
        return CLASSES
    reader.needs(_TASKS_SINCE)
    if (task := reader.value("task", TaskName)) == CLASSES.task:
        raise reader.error("'task' is left out for classes")
    return Objective(task, tuple(reader.record("target", _TargetScale) for _ in range(outputs)))


def write_pack(pack: Pack) -> bytes:
    writer = Writer("pack")
    writer.record("shape", *pack.shape)
    if pack.shape.channels > limits.FEW_CHANNELS:
        writer.needs(_MANY_CHANNELS_SINCE)
    writer.record("classes", pack.classes)
    write_objective(writer, pack.objective)
    write_scales(writer, pack.scales)
    writer.record("examples", len(pack.training), len(pack.validation))
    frozen = sorted(pack.frozen.items())
    for edge, filters in frozen:
        writer.record("frozen", edge, len(filters))
        writer.needs(FROZEN_SINCE)
    parts: list[bytes | memoryview] = [writer.finish(), b"\n"]
    for examples in pack.training, pack.validation:
        parts += examples.encoded()
    return b"".join(parts + [filters.tobytes() for _, filters in frozen])


def read_pack(content: bytes) -> Pack:
    """Reads a data file. The pixels are views of `content`, not copies."""
    header_end = content.find(b"\n\n", 0, _LONGEST_HEADER) + 1
    reader = Reader(content[:header_end], "pack")
    shape = Shape(*reader.record("shape", tuple[_Channels, _Side, _Side]))
    if shape.channels > limits.FEW_CHANNELS:
        reader.needs(_MANY_CHANNELS_SINCE)
    classes = reader.value("classes", Annotated[int, Meta(ge=1, le=limits.MAX_CLASSES)])
    objective = read_objective(reader, classes)
    scales = read_scales(reader, shape.channels)
    counts = reader.record("examples", tuple[_Count, _Count])
    sizes = []
    while reader.next_is("frozen"):
        sizes.append(reader.record("frozen", _Frozen))
        reader.needs(FROZEN_SINCE)
    reader.finish()

    rest = memoryview(content)[header_end + 1 :]
    example_bytes = bytes_of_example(shape, objective)
    if len(rest) != sum(counts) * example_bytes + 4 * sum(size for _, size in sizes):
        raise FormatError("the pack's size is not what its header declares")
    parts = []
    for count in counts:
        parts.append(Examples.decoded(rest[: count * example_bytes], count, objective))
        check_truths(parts[-1], classes, objective)
        rest = rest[count * example_bytes :]
    frozen = {}
    for edge, size in sizes:
        frozen[edge], rest = array("f", bytes(rest[: 4 * size])), rest[4 * size :]
    return Pack(shape, classes, scales, parts[0], parts[1], frozen, objective)


def bytes_of_example(shape: Shape, objective: Objective) -> int:
    return 2 + 8 * len(objective.scales) + math.prod(shape)


def check_truths(examples: Examples, classes: int, objective: Objective) -> None:
    if max(examples.labels, default=0) >= (1 if objective.scales else classes):
        raise FormatError("the data holds a label that is not one of its classes")
    if any(abs(target) > limits.MAX_VALUE for target in examples.targets):
        raise FormatError("the data holds a target that is too large")
