"""exact data"""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click
import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from exact_boinc.reports.contact_sheet import write_contact_sheet
from exact_boinc.reports.sheets import check_sheet_path
from exact_cli.data_options import data_options
from exact_cli.options import json_option, writable
from exact_core.data import suffixes
from exact_core.data.dataset import DataSet, ImageSet
from exact_core.data.notes import first_few, spell_shape
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_either, load_images
from exact_core.data.summary import DataSummary, summarise
from exact_core.errors import DataError
from exact_core.federated.sources import drafted, load_as_federated, load_drafted
from exact_core.tasks import TASKS


def _load_either(source: str, options: ReadOptions) -> DataSet:
    try:
        draft = drafted([source], options) if source.lower().endswith(suffixes.TABLES) else None
    except DataError as error:
        found = load_either(source, options)
        return replace(found, warnings=(f"a federation would stop: {error}", *found.warnings))
    return load_drafted(draft, source, options) if draft else load_either(source, options)


_LOADERS: dict[str | None, Callable[[str, ReadOptions], DataSet]] = {
    "images": load_images,
    "features": load_as_federated,
    None: _load_either,
}


@click.group()
def data() -> None:
    """Look at a data set before using it."""


@data.command()
@click.argument("source", metavar="DATA")
@data_options
@click.option(
    "--as",
    "kind",
    type=click.Choice(["images", "features"]),
    help="Read DATA as a search does (images) or as a federation does (features).",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=writable,
    metavar="SHEET.png",
    help="Draw some images of each class, as a network will see them.",
)
@json_option
def inspect(
    source: str, read_options: ReadOptions, kind: str | None, output: Path | None, as_json: bool
) -> None:
    """Show DATA's classes and shape, what reading changes or skips, and likely trouble."""
    if output:
        check_sheet_path(output)
    found = _LOADERS[kind](source, read_options)
    if output:
        if not isinstance(found, ImageSet):
            raise DataError(f"{source} holds features, which cannot be drawn; see --as and --shape")
        write_contact_sheet(found, output)
        click.echo(f"Wrote {output}", err=True)
    summary = summarise(found)
    if as_json:
        click.echo(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        _show(summary)


def _show(summary: DataSummary) -> None:
    axes = "channels x height x width" if len(summary.shape) > 1 else "features"
    click.echo(f"examples  {summary.examples:,}")
    if summary.groups:
        click.echo(f"groups    {summary.groups:,}")
    click.echo(f"shape     {spell_shape(summary.shape)} ({axes})")
    if summary.features:
        click.echo(f"features  {first_few(summary.features, 12)}")
    click.echo(f"digest    {summary.digest}\n")
    parts = summary.parts if len(summary.parts) > 1 else {}
    columns = {**parts, "examples": summary.classes}
    table = Table(box=None, pad_edge=False)
    table.add_column(TASKS[summary.task].noun[0], overflow="fold")
    for name in columns:
        table.add_column(name, justify="right")
    for label in summary.classes:
        table.add_row(Text(label), *(f"{counts[label]:,}" for counts in columns.values()))
    Console().print(table)
    remarks = [f"note: {note}" for note in summary.notes]
    remarks += [f"warning: {warning}" for warning in summary.warnings]
    if remarks:
        click.echo("\n".join(["", *remarks]))
