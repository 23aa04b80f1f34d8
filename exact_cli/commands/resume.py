"""`exact resume`"""

import click

from daemons.master.control import Budget
from daemons.store.database import Store
from exact_cli import options, searches
from exact_cli.local.foreground import start_workers


@click.command()
@click.argument("name")
@options.minutes_option
@options.genomes_option
@options.workers_option
@options.mpi_option
@options.db_option
def resume(
    name: str,
    minutes: float | None,
    genomes: int | None,
    workers: int | None,
    mpi: bool,
    db: str | None,
) -> None:
    """Go on after an interruption or a pause, or with a larger budget."""
    with start_workers(workers, mpi) as pool, Store.open(db) as store:
        searches.resume(store, name, Budget(genomes, minutes), pool)
