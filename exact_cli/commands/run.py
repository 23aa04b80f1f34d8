"""`exact run`"""

import click

from daemons.store.database import Store
from exact_cli import searches
from exact_cli.local.foreground import start_workers
from exact_cli.options import mpi_option, workers_option
from exact_cli.search_options import SearchRequest, search_options


@click.command()
@search_options
@workers_option
@mpi_option
def run(request: SearchRequest, workers: int | None, mpi: bool) -> None:
    """Evolve a network on this machine or an MPI allocation.

    DATA is mnist-sample, mnist, fashion-mnist or a path. Without --minutes or --genomes, the
    preset's number of genomes is the budget.
    """
    with start_workers(workers, mpi) as pool:
        data = request.prepare()
        with Store.open(request.db, create=True) as store:
            search = request.create(store, data, "local", pool.count)
            del data  # The store has it now.
            searches.run(search, pool)
