"""How many replicas a workunit began with, and how long its tasks took."""

from sqlalchemy import Column, Double, Integer

from exact_boinc.store.migrations.steps import add_column

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    add_column("workunits", Column("replicas", Integer, nullable=False, server_default="2"))
    for name in "sent_at", "returned_at", "run_seconds":
        add_column("tasks", Column(name, Double, nullable=False, server_default="0"))
