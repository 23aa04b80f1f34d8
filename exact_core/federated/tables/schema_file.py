"""A table's schema as the TOML file that the sites read and edit."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from exact_core.configuration import read_toml
from exact_core.data.notes import first_few
from exact_core.data.readers.tables.header import key_of
from exact_core.errors import SettingsError
from exact_core.federated.tables.raw import meaning_of
from exact_core.federated.tables.schema import TableSchema

_MOST_BYTES = 16 << 20
_ON_DRAFTS = b"""\
# This draft comes from the rows of some tables, so no epsilon can protect those tables under it.
# Delete drafted_from only when every range, typical value and category is public knowledge.
"""


def schema_text(schema: TableSchema) -> bytes:
    return (_ON_DRAFTS if schema.drafted_from else b"") + msgspec.toml.encode(schema)


def load_schema(path: Path) -> TableSchema:
    try:
        schema = msgspec.convert(_as_text(read_toml(path, _MOST_BYTES)), TableSchema)
        _check_distinct("columns", map(key_of, (*schema.label_columns, *schema.columns)))
        _check_distinct("classes", (meaning_of(it) for of in schema.classes.values() for it in of))
        for name, column in schema.categories.items():
            _check_distinct(name, map(meaning_of, (*column.categories, *column.missing)))
    except (SettingsError, msgspec.ValidationError) as error:
        raise SettingsError(f"{path}: {error}".replace("`$.", "`")) from None
    return schema


def _as_text(value: Any, key: str = "") -> Any:
    """Turn numbers into text where text is meant, since people leave the quotes off."""
    if isinstance(value, dict):
        inner = "values" if key == "classes" else ""
        return {name: _as_text(each, inner or name) for name, each in value.items()}
    if isinstance(value, list) and key in ("values", "categories", "missing"):
        return [str(each) if isinstance(each, int | float) else each for each in value]
    return str(value) if key in ("label", "group", "split") and isinstance(value, int) else value


def _check_distinct(where: str, keys: Iterable[str]) -> None:
    if repeated := [repr(key) for key, count in Counter(keys).items() if count > 1]:
        raise SettingsError(f"{first_few(repeated)} is listed twice under {where}")
