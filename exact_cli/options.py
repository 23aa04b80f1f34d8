"""Options and argument types that several commands share."""

import math
from pathlib import Path
from typing import Any

import click

from exact_core.files import check_output
from exact_core.limits import MAX_THREADS
from exact_core.training.devices import DEVICE_CHOICES

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Minutes(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        minutes = super().convert(value, param, ctx)
        if math.isnan(minutes):
            self.fail(f"{value} is not a number", param, ctx)
        return minutes


def writable(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """Refuses an output that cannot be written, before the work begins."""
    if path is None:
        return None
    check_output(path)
    if not path.parent.is_dir():
        raise click.BadParameter(f"the folder {path.parent} does not exist")
    return path


db_option = click.option(
    "--db",
    metavar="URL",
    help="The store: a file, or a mysql:// URL.  [default: $EXACT_DB, or exact.db]",
)
config_option = click.option(
    "--config", type=EXISTING_FILE, metavar="TOML", help="Read settings from this file."
)
name_option = click.option(
    "--name", metavar="N", help="What to call it in the store.  [default: the data's name]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output_option = click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    callback=writable,
    help="The file to write.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, (1 << 63) - 1), default=0, help="Decides every random draw."
)
minutes_option = click.option(
    "--minutes",
    type=_Minutes(0, 1e9, min_open=True),
    metavar="M",
    help="Stop after this much running time in all.",
)
genomes_option = click.option(
    "--genomes",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="Stop after this many genomes in all.",
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 4096),
    metavar="W",
    help="Jobs at once, which share out the cores.  [default: as suits the work]",
)
mpi_option = click.option("--mpi", is_flag=True, help="Use the ranks of mpiexec as workers.")
optimizer_option = click.option(
    "--optimizer", type=EXISTING_FILE, help="Train with this learned optimizer."
)
threads_option = click.option(
    "--threads",
    type=click.IntRange(1, MAX_THREADS),
    metavar="T",
    help="Threads for a network of layers; any number gives the same model.  [default: all cores]",
)
device_option = click.option(
    "--device",
    type=click.Choice(DEVICE_CHOICES),
    default="auto",
    help="Where layers train; each gives the same model.  [default: auto, a GPU if it is faster]",
)
metric_option = click.option(
    "--metric",
    type=click.Choice(["accuracy", "balanced", "auc"]),
    help="What training and selection aim at.  [default: balanced if the classes are uneven]",
)


yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


def note(text: str) -> None:
    click.echo(f"note: {text}", err=True)
