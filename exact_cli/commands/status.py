"""`exact status`"""

import json
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from daemons.store.database import Store
from exact_cli.kinds import KINDS, kind_of
from exact_cli.options import db_option, json_option


@click.command()
@click.argument("name", required=False)
@json_option
@db_option
def status(name: str | None, as_json: bool, db: str | None) -> None:
    """Show how a search or federation stands; without NAME, list them all."""
    with Store.open(db) as store:
        if name is None:
            _list_all(store, as_json)
            return
        kind = kind_of(store, name)
        found = KINDS[kind].status(store, name) | {"kind": kind}
    click.echo(json.dumps(found) if as_json else KINDS[kind].describe(found))


def _list_all(store: Store, as_json: bool) -> None:
    entries: list[dict[str, Any]] = [
        found | {"kind": kind} for kind in KINDS for found in KINDS[kind].overview(store)
    ]
    if as_json:
        click.echo(json.dumps(entries))
        return
    columns = ["name", "kind", "engine", "state"]
    table = Table(*columns, "progress", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for entry in entries:
        table.add_row(*(entry[key] for key in columns), KINDS[entry["kind"]].headline(entry))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(table)
