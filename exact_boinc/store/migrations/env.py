"""Run by Alembic, on the connection that `exact_boinc.store.upgrade` has locked."""

from alembic import context

from exact_boinc.store.upgrade import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
