"""The `exact` command. Subcommand NAME is the object NAME in the module `commands.NAME`."""

import importlib
import pkgutil
from typing import Any

import click

from exact_cli import commands
from exact_core.errors import ExactError


class _LazyGroup(click.Group):
    """Imports a subcommand only when it is called, so that none pays for another's libraries."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ExactError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly on it.
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(cause) from error
        except MemoryError as error:
            raise click.ClickException("this machine ran out of memory") from error


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="exact-boinc")
def main() -> None:
    """Evolve convolutional networks and meta-train optimizers, here or on BOINC."""
