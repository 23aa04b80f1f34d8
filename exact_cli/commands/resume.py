"""`exact resume`"""

import click

from daemons.master.ledger import Budget
from daemons.store.database import Store
from exact_cli import federations, options, searches
from exact_cli.kinds import kind_of
from exact_cli.local.foreground import start_workers


@click.command()
@click.argument("name")
@options.minutes_option
@options.genomes_option
@click.option(
    "--rounds", type=click.IntRange(min=1), metavar="R", help="A federation's new total of rounds."
)
@options.workers_option
@options.mpi_option
@options.db_option
def resume(
    name: str,
    minutes: float | None,
    genomes: int | None,
    rounds: int | None,
    workers: int | None,
    mpi: bool,
    db: str | None,
) -> None:
    """Go on after an interruption or a pause, or with a larger budget."""
    with start_workers(workers, mpi) as pool, Store.open(db) as store:
        if kind_of(store, name) == "federation":
            if minutes or genomes:
                raise click.UsageError(f"{name} is a federation, whose budget is --rounds")
            federations.resume(store, name, rounds, pool)
        elif rounds:
            raise click.UsageError(f"--rounds is for a federation, and {name} is none")
        else:
            searches.resume(store, name, Budget(genomes, minutes), pool)
