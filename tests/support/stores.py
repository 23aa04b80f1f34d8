"""Looking into a store without the product's own queries."""

from sqlalchemy import inspect, text

_OF_NO_STUDY = "schema", "heartbeats", "write_lock"


def leftovers(store):
    """The rows that belong to studies, counted by table."""

    def count(connection):
        names = inspect(connection).get_table_names()
        return {
            name: connection.scalar(text(f"select count(*) from {name}"))
            for name in names
            if not name.endswith(_OF_NO_STUDY)
        }

    return {name: rows for name, rows in store.read(count).items() if rows}
