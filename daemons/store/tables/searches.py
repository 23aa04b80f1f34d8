"""Searches and their genomes. Text columns hold JSON, and digests name blobs or files."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, String, Text

from daemons.store.schema import Digest, LongText, Name, table

# What never changes.
searches = table(
    "searches",
    Column("id", Integer, primary_key=True),
    Column("name", Name, nullable=False, unique=True),
    Column("engine", String(16), nullable=False),
    Column("seed", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("source", LongText, nullable=False),
    Column("settings", LongText, nullable=False),
    Column("plan", Text, nullable=False),
    Column("data", LongText, nullable=False),
    Column("optimizer_digest", Digest),
)

# The row behind `daemons.master.ledger.Ledger`.
ledgers = table(
    "ledgers",
    Column("search_id", Integer, primary_key=True, autoincrement=False),
    Column("state", String(16), nullable=False),
    Column("budget_genomes", Integer),
    Column("budget_minutes", Double),
    Column("issued", Integer, nullable=False),
    Column("evaluated", Integer, nullable=False),
    Column("given_up", Integer, nullable=False),
    Column("placeholders", Integer, nullable=False),
    Column("next_node", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
    Column("clock_at", Double),
    Column("runner", String(400)),
)

genomes = table(
    "genomes",
    Column("search_id", Integer, primary_key=True, autoincrement=False),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("state", String(16), nullable=False),
    Column("in_population", Boolean, nullable=False),
    Column("replayable", Boolean, nullable=False),
    Column("parent", Integer),
    Column("other_parent", Integer),
    Column("signature", Digest, nullable=False),
    Column("fitness", Double),
    Column("arrival", Integer),
    Column("left_at", Integer),
    Column("issued_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("job_digest", Digest, nullable=False),
    Column("result_digest", Digest),
    Column("topology", Digest, nullable=False),
    Column("weights", Digest),
    Column("hyperparameters", Text, nullable=False),
    Column("operators", Text, nullable=False),
    Column("cost", Text, nullable=False),
    Column("outcome", Text),
    Column("test_score", Text),
    Column("reason", Text),
    Column("origin", LongText),
    Index("exact_genomes_by_state", "search_id", "state"),
    Index("exact_genomes_in_population", "search_id", "in_population"),
    Index("exact_genomes_replayable", "search_id", "replayable", "state"),
)
