"""The account that a study belongs to, and what its owner tells the public of it."""

from sqlalchemy import Column, Integer, Text

from exact_boinc.store.migrations.steps import add_column

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    add_column("studies", Column("owner", Integer))
    add_column("studies", Column("about", Text))
