"""`exact export`"""

from collections.abc import Callable
from pathlib import Path

import click

from daemons.master import records, status
from daemons.master.errors import SearchError
from daemons.master.search import Search, open_search
from daemons.store.database import Store
from exact_cli.options import db_option, output_option
from exact_cli.views.exports import genomes_csv, network_svg
from exact_core.files import write_atomically
from exact_core.formats.model import write_model
from exact_core.formats.topology import write_topology


def _model(search: Search, number: int | None) -> bytes:
    return write_model(status.model(search, number))


def _onnx(search: Search, number: int | None) -> bytes:
    from exact_core.export.onnx import to_onnx

    return to_onnx(status.model(search, number))


def _topology(search: Search, number: int | None) -> bytes:
    record = records.record(search, number) if number else records.best(search)
    if record is None:
        raise SearchError(f"search {search.name!r} has no trained genome yet")
    return write_topology(records.topology(search, record.number))


_FORMATS: dict[str, Callable[[Search, int | None], bytes]] = {
    ".model": _model,
    ".onnx": _onnx,
    ".json": _topology,
    ".svg": network_svg,
    ".csv": lambda search, _: genomes_csv(search),
}


@click.command()
@click.argument("name")
@output_option
@click.option("--genome", type=click.IntRange(1, 10**9), help="Another genome than the best.")
@db_option
def export(name: str, output: Path, genome: int | None, db: str | None) -> None:
    """Write what a search has found, in the format that the file's suffix names.

    \b
    .model  the trained network, for exact predict and exact train
    .onnx   the same, for other software
    .json   its topology
    .svg    a drawing of it
    .csv    a row for every genome
    """
    write = _FORMATS.get(output.suffix.lower())
    if write is None:
        raise click.BadParameter(f"{output} must end in {', '.join(_FORMATS)}", param_hint="-o")
    with Store.open(db) as store:
        write_atomically(output, write(open_search(store, name), genome))
    click.echo(f"Wrote {output}")
