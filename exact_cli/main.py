"""The `exact` command."""

import importlib
import io
import sys
from typing import Any

import click

from exact_core.errors import ExactError

# Each subcommand is the object of its name in one of these modules of `commands`.
_MODULES = {
    **dict.fromkeys(["run", "submit", "verify"], "searches"),
    **dict.fromkeys(["status", "pause", "resume", "cancel", "delete"], "studies"),
    **dict.fromkeys(["export", "report", "publish"], "results"),
    **dict.fromkeys(["login", "logout"], "login"),
    **dict.fromkeys(["train", "benchmark"], "networks"),
    **dict.fromkeys(["evaluate", "cross-validate"], "scores"),
    **{name: name for name in ("dashboard", "data", "federate", "predict", "project")},
}
_ONLY_PRINT = {"status", "predict", "evaluate", "data", "benchmark"}


class _LazyGroup(click.Group):
    """Imports a subcommand only when it is called, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"exact_cli.commands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> Any:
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
        except MemoryError as error:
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
