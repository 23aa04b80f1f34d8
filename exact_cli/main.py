"""The `exact` command."""

import importlib
import io
import sys
from typing import Any, NamedTuple

import click

from exact_cli import address_space
from exact_core.errors import ExactError


class _Entry(NamedTuple):
    """A subcommand's module in `commands`, and the first sentence of its help."""

    module: str
    summary: str


_COMMANDS = {
    "benchmark": _Entry("networks", "Measure how fast one core, or a GPU, trains a network."),
    "cancel": _Entry("studies", "End a search or federation for good."),
    "cross-validate": _Entry(
        "scores",
        "Score a search on all its data, by repeating it without each fold in turn.",
    ),
    "dashboard": _Entry(
        "dashboard", "Serve live, read-only pages of all searches and federations, until Ctrl-C."
    ),
    "data": _Entry("data", "Look at a data set before using it."),
    "delete": _Entry(
        "studies", "Remove a search or federation, with its data, its models and its workunits."
    ),
    "evaluate": _Entry("scores", "Score a .model file on labelled images, with 95% intervals."),
    "explain": _Entry("predict", "Draw where a model looked in images or signals, as a .png file."),
    "export": _Entry(
        "results",
        "Write what a search or federation has found, in the format that the file's suffix names.",
    ),
    "federate": _Entry(
        "federate", "Train a model, or an LSTM optimizer, over several silos of data."
    ),
    "login": _Entry("login", "Work with the BOINC project at URL from now on."),
    "logout": _Entry("login", "Forget the project and the account key."),
    "pause": _Entry("studies", "Hand out no more jobs until `exact resume`."),
    "predict": _Entry(
        "predict", "Answer for images or a table's rows, and print a line of CSV for each."
    ),
    "project": _Entry(
        "project", "Install the suite in a BOINC project, check it, back it up, or take it out."
    ),
    "publish": _Entry("results", "Show a study on the project's page for volunteers."),
    "report": _Entry(
        "results",
        "Write a search's or federation's plots and tables as one HTML file that works offline.",
    ),
    "resume": _Entry("studies", "Go on after an interruption or a pause, or with a larger budget."),
    "run": _Entry("searches", "Evolve a network on this machine or an MPI allocation."),
    "status": _Entry(
        "studies", "Show how a search or federation stands; without NAME, list them all."
    ),
    "submit": _Entry("searches", "Queue a search for the volunteers of a BOINC project."),
    "train": _Entry("networks", "Train one network, and write it as a .model or .onnx file."),
    "verify": _Entry(
        "searches", "Train a genome again, and check that the result has the same bytes."
    ),
}
_ONLY_PRINT = {"status", "predict", "evaluate", "data", "benchmark"}


class _LazyGroup(click.Group):
    """Imports a subcommand only when it is called, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"exact_cli.commands.{_COMMANDS[cmd_name].module}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the subcommands without importing them, which would take seconds."""
        stubs = [click.Command(name, help=entry.summary) for name, entry in _COMMANDS.items()]
        click.Group(commands=stubs).format_commands(ctx, formatter)

    def invoke(self, ctx: click.Context) -> Any:
        address_space.economise()
        try:
            outcome = super().invoke(ctx)
            sys.stdout.flush()  # At exit, a full disk would give a traceback.
            return outcome
        except ExactError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly on it.
        except OSError as error:
            _drop_unwritable_output()
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from error
        except (MemoryError, ImportError, RuntimeError) as error:
            if not address_space.is_exhausted(error):
                raise
            raise click.ClickException("this machine ran out of memory") from error


def _drop_unwritable_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="exact-boinc")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Evolve convolutional networks and meta-train optimizers, here or on BOINC."""
    if sys.stdout is None:
        if ctx.invoked_subcommand in _ONLY_PRINT:
            raise click.ClickException("standard output is closed, so the answer would be lost")
        sys.stdout = io.StringIO()
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A Windows pipe lacks most letters.
