"""`exact pause`"""

import click

from daemons.store.database import Store
from exact_cli.kinds import KINDS, kind_of
from exact_cli.local.foreground import command_line
from exact_cli.options import db_option


@click.command()
@click.argument("name")
@db_option
def pause(name: str, db: str | None) -> None:
    """Hand out no more jobs until `exact resume`."""
    with Store.open(db) as store:
        KINDS[kind_of(store, name)].pause(store, name)
    click.echo(f"Paused. To go on: {command_line('resume', name)}")
