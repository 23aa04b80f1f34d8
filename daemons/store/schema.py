"""Conventions that make a table behave alike on SQLite and MySQL."""

from typing import Any

from sqlalchemy import LargeBinary, MetaData, String, Table, Text
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import SchemaItem

metadata = MetaData()

MAX_NAME_LENGTH = 100

Name = String(MAX_NAME_LENGTH)
Digest = String(64)
LongText = Text().with_variant(mysql.LONGTEXT(), "mysql")
Chunk = LargeBinary().with_variant(mysql.MEDIUMBLOB(), "mysql")

# MySQL's default collations ignore letter case, which SQLite's does not.
TABLE_OPTIONS: dict[str, Any] = {
    "mysql_engine": "InnoDB",
    "mysql_charset": "utf8mb4",
    "mysql_collate": "utf8mb4_bin",
}


def table(name: str, *parts: SchemaItem) -> Table:
    """The prefix lets the store share a database with BOINC's tables."""
    return Table(f"exact_{name}", metadata, *parts, **TABLE_OPTIONS)
