from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Double, Float

from exact_boinc.store import upgrade
from exact_boinc.store.tables import metadata


def test_the_migrations_build_the_tables_that_the_code_uses(store):
    def differences(connection):
        options = {"version_table": upgrade.VERSION_TABLE}
        return compare_metadata(MigrationContext.configure(connection, opts=options), metadata)

    assert store.read(differences) == []
    assert store.read(upgrade.describe)[0] == upgrade.latest_version()


def test_no_column_is_single_precision():
    types = [column.type for table in metadata.tables.values() for column in table.columns]
    assert {type(found) for found in types if isinstance(found, Float)} == {Double}
