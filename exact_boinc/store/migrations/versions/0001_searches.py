"""Names, blobs, searches and genomes."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, String, Text

from exact_boinc.store.migrations.steps import create_index, create_table
from exact_boinc.store.tables import Chunk, Digest, LongText, Name

revision = "0001"
down_revision = None


def upgrade() -> None:
    lock = create_table("write_lock", Column("id", Integer, primary_key=True, autoincrement=False))
    op.execute(lock.delete())
    op.execute(lock.insert().values(id=1))
    create_table(
        "names",
        Column("name", Name, primary_key=True),
        Column("kind", String(16), nullable=False),
    )
    create_table(
        "blobs",
        Column("digest", Digest, primary_key=True),
        Column("size", BigInteger, nullable=False),
        Column("holders", Integer, nullable=False),
    )
    create_table(
        "blob_chunks",
        Column("digest", Digest, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("content", Chunk, nullable=False),
    )
    create_table(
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
    create_table(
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
    create_table(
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
    )
    create_index("exact_genomes_by_state", "genomes", "search_id", "state")
    create_index("exact_genomes_in_population", "genomes", "search_id", "in_population")
    create_index("exact_genomes_replayable", "genomes", "search_id", "replayable", "state")
