"""Steps that can be repeated: MySQL cannot roll back a migration that was cut short."""

from typing import Any

from alembic import op
from sqlalchemy import Column, Table, inspect
from sqlalchemy.schema import SchemaItem

from exact_boinc.store.tables import TABLE_OPTIONS


def create_table(name: str, *parts: SchemaItem) -> Table:
    return op.create_table(f"exact_{name}", *parts, if_not_exists=True, **TABLE_OPTIONS)


def create_index(name: str, table: str, *columns: str) -> None:
    existing = inspect(op.get_bind()).get_indexes(f"exact_{table}")
    if name not in {index["name"] for index in existing}:
        op.create_index(name, f"exact_{table}", columns)


def add_column(table: str, column: Column[Any]) -> None:
    existing = inspect(op.get_bind()).get_columns(f"exact_{table}")
    if column.name not in {each["name"] for each in existing}:
        op.add_column(f"exact_{table}", column)
