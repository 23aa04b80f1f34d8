"""What became of searches' jobs on a BOINC project. It outlasts BOINC's own, purged rows."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, String, Text

from daemons.store.schema import table

# The row behind `daemons.master.dispatches.Dispatch`.
workunits = table(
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
    Index("exact_workunits_of_search", "search_id", "number"),
    Index("exact_workunits_unsettled", "settled", "boinc_id"),
)

# A copy of the part of BOINC's `result` rows that a scientist cares for.
tasks = table(
    "tasks",
    Column("workunit_id", Integer, primary_key=True, autoincrement=False),
    Column("boinc_id", Integer, primary_key=True, autoincrement=False),
    Column("host_id", Integer, nullable=False),
    Column("state", String(16), nullable=False),
    Column("credit", Double, nullable=False),
)

heartbeats = table(
    "heartbeats",
    Column("daemon", String(32), primary_key=True),
    Column("heard_at", Double, nullable=False),
)
