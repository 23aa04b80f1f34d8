"""Running a study from a terminal: its workers, its progress, and a clean way to stop it."""

import shlex
import signal
from contextlib import AbstractContextManager

import click

from exact_boinc.local.runner import run_study
from exact_boinc.local.workers import ProcessWorkers, Workers
from exact_boinc.reports import views
from exact_boinc.studies import lifecycle
from exact_boinc.studies.lifecycle import AnyStudy
from exact_cli.options import note
from exact_core.training.devices import DeviceChoice


def start_workers(
    count: int | None, mpi: bool, device: DeviceChoice
) -> AbstractContextManager[Workers]:
    """Returns the workers' context. Enter it first: under MPI, only rank 0 gets past it."""
    if not mpi:
        return ProcessWorkers(count, device, note)
    if count:
        raise click.UsageError("with --mpi the ranks are the workers, so leave out --workers")
    from exact_boinc.local.mpi import mpi_workers

    return mpi_workers(device)


def command_line(command: str, name: str) -> str:
    """Returns a command to suggest to the user, fit to be pasted into a shell."""
    context = click.get_current_context()
    db = ["--db", "..."] if context.params.get("db") else []
    db += ["--project"] if context.params.get("on_project") else []
    return shlex.join(["exact", command, *db, *(["--"] if name.startswith("-") else []), name])


def show_status(study: AnyStudy) -> None:
    click.echo(views.describe(lifecycle.status(study)))


def run_in_foreground(study: AnyStudy, workers: Workers) -> None:
    """Treats a batch system's SIGTERM like Ctrl-C, and says how to go on after either."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with views.live_progress(study) as watch:
            run_study(study, workers, watch)
    except KeyboardInterrupt:
        click.echo(f"\nInterrupted. To go on: {command_line('resume', study.name)}", err=True)
        raise click.exceptions.Exit(128 + signal.SIGINT) from None
    finally:
        signal.signal(signal.SIGTERM, previous)
    show_status(study)
