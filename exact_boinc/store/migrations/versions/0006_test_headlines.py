"""A genome's scores on the test images, with their intervals."""

from sqlalchemy import Column, Text

from exact_boinc.store.migrations.steps import add_column

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    add_column("genomes", Column("test_headline", Text))
