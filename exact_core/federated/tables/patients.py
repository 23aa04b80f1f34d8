"""Whose each row of a table is. A patient is held out whole, and is the unit of privacy."""

import numpy as np

from exact_core.data.readers.tables.header import key_of, text_of
from exact_core.data.readers.tables.labels import group_key
from exact_core.errors import DataError
from exact_core.federated.tables.identifiers import looks_like_patients, names_patients
from exact_core.federated.tables.raw import RawColumn, RawTable
from exact_core.federated.tables.schema import NO_GROUPS, TableSchema

_FEWEST = 6


def likely_patients(table: RawTable) -> RawColumn | None:
    """Return the coarsest column that is named for patients or, failing that, looks like them."""
    columns = [it for it in table.columns.values() if len(it.filled) >= _FEWEST]
    named = [it for it in columns if names_patients(it)]
    found = [it for it in named if it.repeats]
    if not (found or any(it.name.casefold() != "id" for it in named)):
        found = [it for it in columns if looks_like_patients(it, table)]
    return min(found or named, key=lambda it: len(it.filled), default=None)


def patient_keys(table: RawTable, schema: TableSchema) -> tuple[str, ...]:
    """Return each row's patient, which is empty if unknown, or none if each row is its own.

    Only the schema decides, so that no row changes how the others are read.
    """
    if schema.group == NO_GROUPS:
        return ()
    if not schema.group:
        found = likely_patients(table)
        if found and found.repeats and key_of(found.name) not in map(key_of, schema.columns):
            raise DataError(
                f"{table.source}: {found.name!r} seems to name patients, some with several rows. "
                f"Give --group {found.name!r} to keep each whole, or else --group none"
            )
        return ()
    if not (column := table.columns.get(key_of(schema.group))):
        raise DataError(
            f"{table.source} lacks {schema.group!r}, which names the patients. Give its column "
            "with --group, or --group none if each row is another patient"
        )
    keys = ["" if column.is_gap(n) else group_key(text_of(it)) for n, it in enumerate(column.cells)]
    return tuple(np.array(keys, object)[column.codes])
