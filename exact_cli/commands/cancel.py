"""`exact cancel`"""

import click

from daemons.store.database import Store
from exact_cli.kinds import KINDS, kind_of
from exact_cli.options import db_option


@click.command()
@click.argument("name")
@db_option
def cancel(name: str, db: str | None) -> None:
    """End a search or federation for good. What it has found stays."""
    with Store.open(db) as store:
        KINDS[kind_of(store, name)].cancel(store, name)
    click.echo(f"Cancelled {name}.")
