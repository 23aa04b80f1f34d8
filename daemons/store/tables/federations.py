"""Federations, their silos and their rounds. Digests name blobs, and long texts hold JSON."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, String, Text

from daemons.store.schema import Digest, LongText, Name, table

federations = table(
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

# The row behind `daemons.master.federation.ledger.Ledger`.
federation_ledgers = table(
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

# A private silo has no `data`, and a `host` once it is enrolled.
silos = table(
    "silos",
    Column("federation_id", Integer, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", Digest),
    Column("data_bytes", BigInteger),
    Column("row_count", Integer),
    Column("host", Integer),
    Column("optimizer", Digest, nullable=False),
)

# `planned` is how many rounds the federation was to have when this one opened.
rounds = table(
    "rounds",
    Column("federation_id", Integer, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("planned", Integer, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("closed_at", Double),
)

# The row behind `daemons.master.federation.turns.Turn`, and what is kept once its round closes.
turns = table(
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
