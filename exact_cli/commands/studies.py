"""The commands that take the NAME of a study of any kind."""

import json
from pathlib import Path

import click
from rich import filesize
from rich.console import Console
from rich.table import Table

from exact_boinc.reports import views
from exact_boinc.store.database import Store
from exact_boinc.store.engines import DEFAULT_LOCATION
from exact_boinc.studies import lifecycle
from exact_boinc.studies.actions import Cancel, Delete, Pause, Resume, full_status
from exact_boinc.studies.lifecycle import open_study
from exact_cli import options
from exact_cli.foreground import command_line, run_in_foreground, show_status, start_workers
from exact_cli.options import db_option, json_option
from exact_cli.store_lookup import place_to_change, place_to_read, project_option, remote_for
from exact_core.training.devices import DeviceChoice


@click.command()
@click.argument("name", required=False)
@json_option
@db_option
def status(name: str | None, as_json: bool, db: str | None) -> None:
    """Show how a search or federation stands; without NAME, list them all."""
    if name is None:
        _list_all(db, as_json)
    else:
        found = place_to_read(db, name).status(name)
        click.echo(json.dumps(found) if as_json else views.describe(found))


def _list_all(db: str | None, as_json: bool) -> None:
    entries, project = [], remote_for(db)
    if not project or Path(DEFAULT_LOCATION).exists():
        with Store.open(db) as store:
            entries = [full_status(study, quick=True) for study in lifecycle.list_studies(store)]
    entries += project.statuses() if project else []
    if as_json:
        click.echo(json.dumps(entries))
        return
    columns = ["name", "kind", "engine", "state"]
    table = Table(*columns, "stored", "progress", box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for entry in entries:
        stored = filesize.decimal(entry["stored_bytes"])
        table.add_row(*(entry[key] for key in columns), stored, views.headline(entry))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(table)


@click.command()
@click.argument("name")
@project_option
@db_option
def pause(name: str, on_project: bool, db: str | None) -> None:
    """Hand out no more jobs until `exact resume`."""
    place = place_to_change(db, name, on_project)
    place.act(name, Pause())
    click.echo(f"Paused {name} in {place}. To go on: {command_line('resume', name)}")


@click.command()
@click.argument("name")
@project_option
@db_option
def cancel(name: str, on_project: bool, db: str | None) -> None:
    """End a search or federation for good. What it has found stays."""
    place = place_to_change(db, name, on_project)
    place.act(name, Cancel())
    click.echo(f"Cancelled {name} in {place}.")


@click.command()
@click.argument("name")
@options.yes_option
@project_option
@db_option
def delete(name: str, yes: bool, on_project: bool, db: str | None) -> None:
    """Remove a search or federation, with its data, its models and its workunits."""
    place = place_to_change(db, name, on_project)
    if not yes:
        found = place.status(name)
        study = f"{found['kind']} {name} ({views.headline(found)})"
        click.confirm(f"Delete the {study} from {place} for good?", abort=True, err=True)
    place.act(name, Delete())
    click.echo(f"Deleted {name} from {place}.")


@click.command()
@click.argument("name")
@options.minutes_option
@options.genomes_option
@click.option(
    "--rounds", type=click.IntRange(min=1), metavar="R", help="A federation's new total of rounds."
)
@options.workers_option
@options.mpi_option
@options.device_option
@project_option
@options.db_option
def resume(
    name: str,
    minutes: float | None,
    genomes: int | None,
    rounds: int | None,
    workers: int | None,
    mpi: bool,
    device: DeviceChoice,
    on_project: bool,
    db: str | None,
) -> None:
    """Go on after an interruption or a pause, or with a larger budget."""
    if mpi and on_project:
        raise click.UsageError("give either --mpi or --project")
    if not mpi and (place := place_to_change(db, name, on_project)).project:
        place.act(name, Resume(minutes, genomes, rounds))
        click.echo(f"{name} is running again, in {place}.")
        return
    with start_workers(workers, mpi, device) as pool, Store.open(db) as store:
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
