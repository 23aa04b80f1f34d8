"""A learned optimizer, as a file of its own or as records of another file."""

from __future__ import annotations

from array import array

from exact_core.formats.document import Reader, Writer
from exact_core.optimizer import LARGEST_WEIGHT, Inputs, Optimizer, Scale, weight_count

_CORRECTS_SINCE = 5


def write_optimizer_records(writer: Writer, optimizer: Optimizer) -> None:
    if optimizer.corrects_adamw:
        writer.needs(_CORRECTS_SINCE)
    writer.record("optimizer", optimizer.inputs, float(optimizer.scale))
    writer.floats("optimizer_weights", optimizer.weights)


def read_optimizer_records(reader: Reader) -> Optimizer:
    inputs, scale = reader.record("optimizer", tuple[Inputs, Scale])
    weights = reader.floats("optimizer_weights", weight_count(inputs))
    optimizer = Optimizer(inputs=inputs, scale=scale, weights=weights)
    if optimizer.corrects_adamw:
        reader.needs(_CORRECTS_SINCE)
    if not optimizer.is_sound:
        raise reader.error(f"an optimizer weight is larger than {LARGEST_WEIGHT:g}")
    return optimizer


def write_optimizer(optimizer: Optimizer) -> bytes:
    writer = Writer("optimizer")
    write_optimizer_records(writer, optimizer)
    return writer.finish()


def read_optimizer(content: bytes) -> Optimizer:
    reader = Reader(content, "optimizer")
    optimizer = read_optimizer_records(reader)
    reader.finish()
    return optimizer


def write_optimizer_state(writer: Writer, state: memoryview[float]) -> None:
    """Writes what an optimizer remembers, which is finite as long as the parameters are."""
    writer.floats("optimizer_state", array("f", state.tobytes()))


def restore_optimizer_state(reader: Reader, state: memoryview[float]) -> None:
    state[:] = reader.floats("optimizer_state", len(state))
