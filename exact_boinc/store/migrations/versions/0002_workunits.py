"""Searches' workunits and their tasks."""

from sqlalchemy import Boolean, Column, Double, Integer, String, Text

from exact_boinc.store.migrations.steps import create_index, create_table

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    create_table(
        "workunits",
        Column("id", Integer, primary_key=True),
        Column("search_id", Integer, nullable=False),
        Column("number", Integer, nullable=False),
        Column("name", String(100), nullable=False, unique=True),
        Column("boinc_id", Integer),
        Column("share_start", Double, nullable=False),
        Column("operations", Double, nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("problem", Text),
        Column("settled", Boolean, nullable=False),
    )
    create_index("exact_workunits_of_search", "workunits", "search_id", "number")
    create_index("exact_workunits_unsettled", "workunits", "settled", "boinc_id")
    create_table(
        "tasks",
        Column("workunit_id", Integer, primary_key=True, autoincrement=False),
        Column("boinc_id", Integer, primary_key=True, autoincrement=False),
        Column("host_id", Integer, nullable=False),
        Column("state", String(16), nullable=False),
        Column("credit", Double, nullable=False),
    )
    create_table(
        "heartbeats",
        Column("daemon", String(32), primary_key=True),
        Column("heard_at", Double, nullable=False),
    )
