"""A silo's data file and a holdout: a text document with the schema, then two sets of raw rows.

No message from here quotes a row, since rows may be private.
"""

from __future__ import annotations

import hashlib
import sys
from array import array
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from exact_core import limits
from exact_core.errors import DataError, FormatError
from exact_core.federated.rows import Holdout, Rows, Schema, SiloData
from exact_core.federated.settings import MAX_WIDTH
from exact_core.formats.document import Reader, Writer
from exact_core.kernel.hexfloat import all_finite

_Size = tuple[Annotated[int, Meta(ge=0, le=limits.MAX_EXAMPLES)], Literal["B", "f"], str]
_LONGEST_HEADER = 64 << 20
_OPENING = b"exact silo "


class Agreement(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    """Digests of what all silos share, by which a job tells which part of a file is wrong."""

    feature_list: str
    label_list: str
    probe_set: str

    @property
    def tag(self) -> str:
        """A name for the files of all federations that agree on these."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]


def agreement_of(data: SiloData) -> Agreement:
    features, labels = Writer("features"), Writer("labels")
    _write_features(features, data.schema)
    _write_labels(labels, data.schema)
    parts = features.finish(), labels.finish(), _raw(data.probe)
    return Agreement(*(hashlib.sha256(part).hexdigest() for part in parts))


def is_silo_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING


def write_silo(data: SiloData) -> bytes:
    return _write("silo", data.schema, data.probe, data.rows)


def read_silo(content: bytes) -> SiloData:
    data = SiloData(*_read(content, "silo"))
    if not data.probe:
        raise FormatError("the silo file has no probe set")
    return data


def write_holdout(holdout: Holdout) -> bytes:
    return _write("holdout", holdout.schema, holdout.training, holdout.test)


def read_holdout(content: bytes) -> Holdout:
    return Holdout(*_read(content, "holdout"))


def _little_endian(values: array[Any]) -> array[Any]:
    if sys.byteorder == "big":
        values = values[:]
        values.byteswap()
    return values


def _raw(rows: Rows) -> bytes:
    return _little_endian(rows.classes).tobytes() + _little_endian(rows.values).tobytes()


def _write_features(writer: Writer, schema: Schema) -> None:
    writer.record("features", len(schema.features))
    for name in schema.features:
        writer.record("feature", name)
    writer.floats("centres", schema.centres)
    writer.floats("factors", schema.factors)


def _write_labels(writer: Writer, schema: Schema) -> None:
    writer.record("labels", len(schema.labels))
    for label in schema.labels:
        writer.record("label", label)


def _write(file_type: str, schema: Schema, *parts: Rows) -> bytes:
    writer = Writer(file_type)
    _write_features(writer, schema)
    _write_labels(writer, schema)
    blobs = [_raw(rows) for rows in parts]
    for rows, blob in zip(parts, blobs, strict=True):
        writer.record("rows", len(rows), rows.values.typecode, hashlib.sha256(blob).hexdigest())
    return b"".join([writer.finish(), b"\n", *blobs])


def _read_schema(reader: Reader) -> Schema:
    width = reader.value("features", Annotated[int, Meta(ge=1, le=MAX_WIDTH)])
    features = tuple(reader.value("feature", str) for _ in range(width))
    centres, factors = reader.floats("centres", width), reader.floats("factors", width)
    classes = reader.value("labels", Annotated[int, Meta(ge=2, le=limits.MAX_CLASSES)])
    labels = tuple(reader.value("label", str) for _ in range(classes))
    return Schema(features, centres, factors, labels)


def _read(content: bytes, file_type: str) -> tuple[Schema, Rows, Rows]:
    header = content[: content.find(b"\n\n", 0, _LONGEST_HEADER) + 1] or content[:100]
    reader = Reader(header, file_type)
    schema = _read_schema(reader)
    sizes = [reader.record("rows", _Size) for _ in range(2)]
    reader.finish()

    rest = memoryview(content)[len(header) + 1 :]
    parts = []
    for count, typecode, digest in sizes:
        values, classes = array(typecode), array("H")
        length = count * (classes.itemsize + len(schema.features) * values.itemsize)
        blob, rest = rest[:length], rest[length:]
        if len(blob) != length or hashlib.sha256(blob).hexdigest() != digest:
            raise FormatError(
                f"the {file_type} file is cut short or altered: its checksum is wrong"
            )
        classes.frombytes(blob[: count * classes.itemsize])
        values.frombytes(blob[count * classes.itemsize :])
        rows = Rows(_little_endian(values), _little_endian(classes))
        if max(rows.classes, default=0) >= len(schema.labels):
            raise FormatError(f"the {file_type} file holds a class that is not in its label list")
        if typecode == "f" and not all_finite(_little_endian(values)):
            raise FormatError(f"the {file_type} file holds a value that is not a finite number")
        parts.append(rows)
    if rest:
        raise FormatError(f"the {file_type} file goes on after its end")
    return schema, parts[0], parts[1]


def check_agreement(agreement: Agreement, data: SiloData) -> None:
    found = asdict(agreement_of(data))
    for part, digest in asdict(agreement).items():
        if found[part] != digest:
            raise DataError(
                f"the silo file's {part.replace('_', ' ')} is not the one that this federation "
                "agreed on; make the file again from the federation's common file"
            )
