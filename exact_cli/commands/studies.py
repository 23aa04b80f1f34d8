"""The commands that take the NAME of a study of any kind."""

import json
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from exact_boinc.reports import views
from exact_boinc.store.database import Store
from exact_boinc.studies import lifecycle
from exact_boinc.studies.lifecycle import open_study
from exact_boinc.studies.search.search import Search
from exact_cli import options
from exact_cli.foreground import command_line, run_in_foreground, show_status, start_workers
from exact_cli.options import db_option, json_option, output_option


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
        found = lifecycle.status(open_study(store, name))
    click.echo(json.dumps(found) if as_json else views.describe(found))


def _list_all(store: Store, as_json: bool) -> None:
    entries = [lifecycle.status(study, quick=True) for study in lifecycle.list_studies(store)]
    if as_json:
        click.echo(json.dumps(entries))
        return
    columns = ["name", "kind", "engine", "state"]
    table = Table(*columns, "progress", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for entry in entries:
        table.add_row(*(entry[key] for key in columns), views.headline(entry))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(table)


@click.command()
@click.argument("name")
@db_option
def pause(name: str, db: str | None) -> None:
    """Hand out no more jobs until `exact resume`."""
    with Store.open(db) as store:
        lifecycle.pause(open_study(store, name))
    click.echo(f"Paused. To go on: {command_line('resume', name)}")


@click.command()
@click.argument("name")
@db_option
def cancel(name: str, db: str | None) -> None:
    """End a search or federation for good. What it has found stays."""
    with Store.open(db) as store:
        lifecycle.cancel(open_study(store, name))
    click.echo(f"Cancelled {name}.")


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
        study = open_study(store, name)
        if not (minutes or genomes or rounds) and study.state() == "finished":
            larger = lifecycle.budget_options(study)
            click.echo(
                f"The budget is spent; give a larger total with {larger} to go on.", err=True
            )
            show_status(study)
            return
        lifecycle.resume(study, minutes=minutes, genomes=genomes, rounds=rounds)
        if study.state() == "interrupted":
            run_in_foreground(study, pool)
        else:
            where = "on BOINC" if study.engine == "boinc" else "in the process that has it"
            click.echo(f"{study.kind.capitalize()} {name} is running again, {where}.")


@click.command()
@click.argument("name")
@output_option
@click.option("--genome", type=click.IntRange(1, 10**9), help="Another genome than the best.")
@click.option(
    "--ensemble",
    type=click.IntRange(min=1),
    metavar="K",
    help="Up to K of the search's networks that complement each other, as one model.",
)
@click.option("--silo", type=int, help="This silo's own optimizer, not the average of all.")
@db_option
def export(
    name: str,
    output: Path,
    genome: int | None,
    ensemble: int | None,
    silo: int | None,
    db: str | None,
) -> None:
    """Write what a search or federation has found, in the format that the file's suffix names.

    \b
    A search:
    .model      the trained network, for exact predict and exact train
    .onnx       the same, for other software
    .json       its topology
    .svg        a drawing of it
    .csv        a row for every genome

    \b
    A federation:
    .optimizer  the learned optimizer, for --optimizer and for Python
    .common     the agreed features and probe set, for exact federate join
    .csv        a row for every round and silo
    """
    if ensemble and (genome or silo is not None):
        raise click.UsageError("--ensemble picks its own genomes; give no --genome or --silo")
    with Store.open(db) as store:
        if not ensemble:
            views.export(open_study(store, name), output, genome=genome, silo=silo)
            click.echo(f"Wrote {output}")
            return
        from exact_boinc.reports.search.exports import write_ensemble  # Its drawings load slowly.

        numbers = write_ensemble(Search.open(store, name), output, ensemble)
    noun = "genomes" if len(numbers) > 1 else "genome"
    no_more = "; no other clearly lowers the validation loss" if len(numbers) < ensemble else ""
    click.echo(f"Wrote {output}, with {noun} {', '.join(map(str, numbers))}{no_more}")


@click.command()
@click.argument("name")
@output_option
@click.option(
    "--test-all",
    is_flag=True,
    help="Score the whole population on the test images, even if that is slow.",
)
@db_option
def report(name: str, output: Path, test_all: bool, db: str | None) -> None:
    """Write a search's or federation's plots and tables as one HTML file that works offline."""
    with Store.open(db) as store:
        views.write_report(open_study(store, name), output, test_all=test_all)
    click.echo(f"Wrote {output}")
