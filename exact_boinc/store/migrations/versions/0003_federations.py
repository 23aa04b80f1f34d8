"""Federations, their silos and their rounds."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, String, Text

from exact_boinc.store.migrations.steps import create_table
from exact_boinc.store.tables import Digest, LongText, Name

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    create_table(
        "federations",
        Column("id", Integer, primary_key=True),
        Column("name", Name, nullable=False, unique=True),
        Column("engine", String(16), nullable=False),
        Column("created_at", Double, nullable=False),
        Column("source", LongText, nullable=False),
        Column("settings", LongText, nullable=False),
        Column("policy", LongText, nullable=False),
        Column("agreement", LongText, nullable=False),
        Column("common", Digest, nullable=False),
        Column("holdout", Digest, nullable=False),
    )
    create_table(
        "federation_ledgers",
        Column("federation_id", Integer, primary_key=True, autoincrement=False),
        Column("state", String(16), nullable=False),
        Column("rounds_done", Integer, nullable=False),
        Column("rounds", Integer, nullable=False),
        Column("deadline", Double),
        Column("optimizer", Digest, nullable=False),
        Column("comparison", Digest),
        Column("runner", String(400)),
        Column("heard_at", Double),
        Column("staged", Boolean, nullable=False),
    )
    create_table(
        "silos",
        Column("federation_id", Integer, primary_key=True, autoincrement=False),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("data", Digest),
        Column("data_bytes", BigInteger),
        Column("row_count", Integer),
        Column("host", Integer),
        Column("optimizer", Digest, nullable=False),
    )
    create_table(
        "rounds",
        Column("federation_id", Integer, primary_key=True, autoincrement=False),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("planned", Integer, nullable=False),
        Column("opened_at", Double, nullable=False),
        Column("closed_at", Double),
    )
    create_table(
        "turns",
        Column("federation_id", Integer, primary_key=True, autoincrement=False),
        Column("round", Integer, primary_key=True, autoincrement=False),
        Column("silo", Integer, primary_key=True, autoincrement=False),
        Column("workunit", String(100)),
        Column("failures", Integer, nullable=False),
        Column("problem", Text),
        Column("result", Digest),
        Column("outcome", LongText),
    )
