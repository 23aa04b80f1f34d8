"""`exact export`"""

from collections.abc import Callable
from pathlib import Path

import click

from daemons.master import records, status
from daemons.master.errors import SearchError
from daemons.master.search import Search, open_search
from daemons.store.database import Store
from exact_cli import federations
from exact_cli.kinds import kind_of
from exact_cli.options import db_option, output_option
from exact_cli.views.exports import genomes_csv, network_svg
from exact_core.files import write_atomically
from exact_core.formats.model import write_model
from exact_core.formats.topology import write_topology


def _model(search: Search, number: int | None) -> bytes:
    return write_model(status.model(search, number))


def _onnx(search: Search, number: int | None) -> bytes:
    from exact_core.formats.onnx import to_onnx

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
@click.option("--silo", type=int, help="This silo's own optimizer, not the average of all.")
@db_option
def export(name: str, output: Path, genome: int | None, silo: int | None, db: str | None) -> None:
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
    suffix = output.suffix.lower()
    with Store.open(db) as store:
        if kind_of(store, name) == "federation":
            if genome is not None:
                raise click.UsageError(f"{name} is a federation, which has no genomes")
            content = federations.export(store, name, suffix, silo)
        else:
            search = open_search(store, name)
            if silo is not None:
                raise click.UsageError(f"{name} is a search, which has no silos")
            if suffix not in _FORMATS:
                raise click.BadParameter(
                    f"{output} must end in {', '.join(_FORMATS)}", param_hint="-o"
                )
            content = _FORMATS[suffix](search, genome)
    write_atomically(output, content)
    click.echo(f"Wrote {output}")
