"""The commands that are a search's own: `run`, `submit` and `verify`."""

import click
from msgspec.structs import replace

from exact_boinc.local.searching import new_search
from exact_boinc.remote.submissions import search_submission
from exact_boinc.reports.search.estimates import local_estimate, receipt
from exact_boinc.reports.terminal import progress_bar, slow_progress
from exact_boinc.store.database import Store
from exact_boinc.studies.search import results
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.request import MAX_JOB_MINUTES, USUAL_JOB_MINUTES, SearchRequest
from exact_boinc.studies.search.search import Search
from exact_cli.foreground import run_in_foreground, start_workers
from exact_cli.options import db_option, device_option, mpi_option, note, workers_option, yes_option
from exact_cli.search_options import read_images, search_options
from exact_cli.store_lookup import confirm_public, remote_for, store_with
from exact_core.configuration import Table
from exact_core.data.notes import counted
from exact_core.data.options import ReadOptions
from exact_core.kernel.cpu import active_path
from exact_core.limits import MAX_EPOCHS
from exact_core.training.devices import DeviceChoice


@click.command()
@search_options
@workers_option
@mpi_option
@device_option
def run(
    request: SearchRequest,
    read_options: ReadOptions,
    db: str | None,
    workers: int | None,
    mpi: bool,
    device: DeviceChoice,
) -> None:
    """Evolve a network on this machine or an MPI allocation.

    DATA is mnist-sample, mnist, fashion-mnist or a path. Without --minutes or --genomes, the
    preset's number of genomes is the budget.
    """
    with (
        start_workers(workers, mpi, device) as pool,
        new_search(request, read_images(request, read_options), pool, db, note) as search,
    ):
        if estimate := local_estimate(search, pool.count):
            click.echo(estimate, err=True)
        run_in_foreground(search, pool)


@click.command()
@search_options
@click.option(
    "--epochs", type=click.IntRange(1, MAX_EPOCHS), metavar="E", help="Train each genome this long."
)
@click.option(
    "--job-minutes",
    type=click.FloatRange(0, MAX_JOB_MINUTES, min_open=True),
    metavar="M",
    help="Make each job take about this long on a usual host.  "
    f"[default: {USUAL_JOB_MINUTES}, unless the preset or --config fixes the epochs]",
)
@yes_option
def submit(
    request: SearchRequest,
    read_options: ReadOptions,
    db: str | None,
    epochs: int | None,
    job_minutes: float | None,
    yes: bool,
) -> None:
    """Queue a search for the volunteers of a BOINC project.

    DATA is mnist-sample, mnist, fashion-mnist or a path; its training images and a quarter of its
    validation images become public. First give `exact login` the project's URL.
    """
    if epochs and job_minutes:
        raise click.UsageError("give either --epochs or --job-minutes, not both")
    changes: Table = dict(request.changes)
    if epochs:
        changes["training"] = changes.get("training", {}) | {"epochs": epochs}
    request = replace(request, changes=changes, job_minutes=job_minutes)
    data = request.split(read_images(request, read_options), note)
    public = counted(len(data.pack.training) + len(data.pack.validation) // 4, "image")
    confirm_public(f"About {public} of {request.source}, with their classes,", db, yes=yes)
    if project := remote_for(db):
        with slow_progress("uploading") as show:
            _, text, remarks = project.submit(search_submission(request, data), show)
    else:
        with Store.open(db, create=True) as store:
            search = create_search(store, request, data, engine="boinc", note=note)
            _, text, remarks = receipt(search, [])
    click.echo(text)
    for remark in remarks:
        click.echo(remark, err=True)


@click.command()
@click.argument("name")
@click.argument("genome", type=click.IntRange(1, 10**9), required=False)
@db_option
def verify(name: str, genome: int | None, db: str | None) -> None:
    """Train a genome again, and check that the result has the same bytes.

    GENOME is the best one by default.
    """
    with store_with(db, name) as store, progress_bar(f"replaying {name}") as show:
        record = results.verify(Search.open(store, name), genome, lambda run: show(run.progress))
    click.echo(f"Genome {record.number} verified on {active_path()}: {record.result_digest}")
