"""What every command that works on this machine needs: workers, and a clean way to be stopped."""

import shlex
import signal
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import click

from exact_cli.local.processes import ProcessWorkers
from exact_cli.local.workers import Workers


def start_workers(count: int | None, mpi: bool) -> AbstractContextManager[Workers]:
    """Enter this first: under MPI, only rank 0 gets past it."""
    if not mpi:
        return ProcessWorkers(count)
    if count:
        raise click.UsageError("with --mpi the ranks are the workers, so leave out --workers")
    from exact_cli.local.mpi import mpi_workers

    return mpi_workers()


def command_line(command: str, name: str) -> str:
    """A command to suggest to the user, fit to be pasted into a shell."""
    context = click.get_current_context()
    db = ["--db", "..."] if context.params.get("db") else []
    return shlex.join(["exact", command, *db, *(["--"] if name.startswith("-") else []), name])


@contextmanager
def resumable(name: str) -> Iterator[None]:
    """Treats a batch system's SIGTERM like Ctrl-C, and says how to go on after either."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        click.echo(f"\nInterrupted. To go on: {command_line('resume', name)}", err=True)
        raise click.exceptions.Exit(128 + signal.SIGINT) from None
    finally:
        signal.signal(signal.SIGTERM, previous)
