"""A silo's data file and a holdout: a text document with the schema, then sets of raw rows.

No message from here quotes a row, since rows may be private.
"""

from __future__ import annotations

import hashlib
import math
import sys
from array import array
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple

from exact_core import limits
from exact_core.data.examples import ImageForm
from exact_core.data.preprocessing import Preprocessing
from exact_core.errors import DataError, FormatError
from exact_core.federated.privacy.terms import Limit, read_terms, write_terms
from exact_core.federated.rows import Count, Holdout, Rows, Schema, SiloData
from exact_core.federated.settings import MAX_WIDTH
from exact_core.federated.tables.schema import (
    PATIENTS_SINCE,
    SINCE,
    read_table_schema,
    write_table_schema,
)
from exact_core.formats.document import Reader, Writer
from exact_core.formats.pack import read_objective, write_objective
from exact_core.genome.genes import Shape
from exact_core.kernel.hexfloat import all_finite

_Rows = Annotated[int, Meta(ge=0, le=limits.MAX_EXAMPLES)]
_Size = tuple[int, str, str, bool]
_Side = Annotated[int, Meta(ge=1, le=limits.MAX_SIDE)]
_Secret = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]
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
    writer = Writer("silo")
    write_schema(writer, data.schema)
    if data.secret:
        writer.record("secret", data.secret)
    if data.limit:
        writer.record("limit", *map(float, astuple(data.limit)))
    if data.secret or data.limit or data.test:
        writer.needs(SINCE)
    if data.terms:
        write_terms(writer, data.terms)
    if data.counted:
        writer.needs(PATIENTS_SINCE)
        writer.record("counted", *astuple(data.counted))
    return _with_rows(writer, data.probe, data.rows, *filter(None, [data.test]))


def read_silo(content: bytes) -> SiloData:
    reader, rest = _open(content, "silo")
    schema = read_schema(reader)
    secret = reader.value("secret", _Secret) if reader.next_is("secret") else ""
    limit = reader.record("limit", Limit) if reader.next_is("limit") else None
    terms = read_terms(reader)
    if counted := reader.record("counted", Count) if reader.next_is("counted") else None:
        reader.needs(PATIENTS_SINCE)
    sizes = [_read_size(reader) for _ in range(2)]
    if reader.next_is("rows"):
        sizes.append(_read_size(reader))
    if secret or limit or len(sizes) > 2:
        reader.needs(SINCE)
    reader.finish()
    probe, rows, test, *_ = *_read_rows(rest, sizes, schema, "silo"), Rows.none()
    return SiloData(schema, probe, rows, test, secret, limit, terms, counted)


def write_holdout(holdout: Holdout) -> bytes:
    writer = Writer("holdout")
    write_schema(writer, holdout.schema)
    return _with_rows(writer, holdout.training, holdout.test)


def read_holdout(content: bytes) -> Holdout:
    reader, rest = _open(content, "holdout")
    schema = read_schema(reader)
    sizes = [_read_size(reader) for _ in range(2)]
    reader.finish()
    return Holdout(schema, *_read_rows(rest, sizes, schema, "holdout"))


def _little_endian(values: array[Any]) -> array[Any]:
    if sys.byteorder == "big":
        values = values[:]
        values.byteswap()
    return values


def _raw(rows: Rows) -> bytes:
    parts = rows.classes, rows.values, rows.groups, rows.targets
    return b"".join(_little_endian(it).tobytes() for it in parts)


def _write_features(writer: Writer, schema: Schema) -> None:
    writer.record("features", len(schema.features))
    for name in schema.features:
        writer.record("feature", name)
    writer.floats("centres", schema.centres)
    writer.floats("factors", schema.factors)
    if schema.table:
        write_table_schema(writer, schema.table)
    elif schema.images:
        writer.needs(SINCE)
        writer.record("images", *schema.images.shape)
        writer.fields(schema.images.preprocessing)


def _write_labels(writer: Writer, schema: Schema) -> None:
    writer.record("labels", len(schema.labels))
    for label in schema.labels:
        writer.record("label", label)
    write_objective(writer, schema.objective)


def write_schema(writer: Writer, schema: Schema) -> None:
    _write_features(writer, schema)
    _write_labels(writer, schema)


def _with_rows(writer: Writer, *parts: Rows) -> bytes:
    blobs = [_raw(rows) for rows in parts]
    for rows, blob in zip(parts, blobs, strict=True):
        writer.record("rows", len(rows), rows.values.typecode, hashlib.sha256(blob).hexdigest())
        if rows.groups:
            writer.needs(PATIENTS_SINCE)
            writer.record("grouped", True)
    return b"".join([writer.finish(), b"\n", *blobs])


def _read_size(reader: Reader) -> _Size:
    count, typecode, digest = reader.record("rows", tuple[_Rows, Literal["B", "f"], str])
    if is_grouped := reader.next_is("grouped") and reader.value("grouped", bool):
        reader.needs(PATIENTS_SINCE)
    return count, typecode, digest, is_grouped


def read_schema(reader: Reader) -> Schema:
    width = reader.value("features", Annotated[int, Meta(ge=1, le=MAX_WIDTH)])
    features = tuple(reader.value("feature", str) for _ in range(width))
    centres, factors = reader.floats("centres", width), reader.floats("factors", width)
    table = read_table_schema(reader) if reader.next_is("label_column") else None
    images = None
    if not table and reader.next_is("images"):
        reader.needs(SINCE)
        shape = Shape(*reader.record("images", tuple[_Side, _Side, _Side]))
        images = ImageForm(shape, reader.fields(Preprocessing))
    classes = reader.value("labels", Annotated[int, Meta(ge=1, le=limits.MAX_CLASSES)])
    labels = tuple(reader.value("label", str) for _ in range(classes))
    objective = read_objective(reader, classes)
    if (images and math.prod(images.shape) != width) or (
        table
        and (len(list(table.features())), len(table.outputs), table.objective)
        != (width, classes, objective)
    ):
        raise reader.error("the features and labels do not fit their source")
    return Schema(features, centres, factors, labels, table, images, objective)


def _open(content: bytes, file_type: str) -> tuple[Reader, memoryview]:
    header = content[: content.find(b"\n\n", 0, _LONGEST_HEADER) + 1] or content[:100]
    return Reader(header, file_type), memoryview(content)[len(header) + 1 :]


def _read_rows(rest: memoryview, sizes: list[_Size], schema: Schema, file_type: str) -> list[Rows]:
    parts = []
    for count, typecode, digest, is_grouped in sizes:
        values, classes, groups, targets = array(typecode), array("H"), array("I"), array("d")
        ungrouped = count * (classes.itemsize + len(schema.features) * values.itemsize)
        grouped = ungrouped + is_grouped * count * groups.itemsize
        length = grouped + count * len(schema.objective.scales) * targets.itemsize
        blob, rest = rest[:length], rest[length:]
        if len(blob) != length or hashlib.sha256(blob).hexdigest() != digest:
            raise FormatError(
                f"the {file_type} file is cut short or altered: its checksum is wrong"
            )
        classes.frombytes(blob[: count * classes.itemsize])
        values.frombytes(blob[count * classes.itemsize : ungrouped])
        groups.frombytes(blob[ungrouped:grouped])
        targets.frombytes(blob[grouped:])
        arrays: tuple[array[Any], ...] = values, classes, groups, targets
        rows = Rows(*map(_little_endian, arrays))
        if any(abs(target) > limits.MAX_VALUE for target in rows.targets):
            raise FormatError(f"the {file_type} file holds a target that is too large")
        if max(rows.classes, default=0) >= len(schema.labels):
            raise FormatError(f"the {file_type} file holds a class that is not in its label list")
        if typecode == "f" and not all_finite(_little_endian(values)):
            raise FormatError(f"the {file_type} file holds a value that is not a finite number")
        parts.append(rows)
    if rest:
        raise FormatError(f"the {file_type} file goes on after its end")
    return parts


def check_agreement(agreement: Agreement, data: SiloData) -> None:
    found = asdict(agreement_of(data))
    for part, digest in asdict(agreement).items():
        if found[part] != digest:
            raise DataError(
                f"the silo file's {part.replace('_', ' ')} is not the one that this federation "
                "agreed on; make the file again from the federation's common file"
            )
