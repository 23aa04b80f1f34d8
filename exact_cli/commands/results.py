"""The commands that hand out what a study of any kind has found."""

from pathlib import Path

import click

from exact_boinc.reports import views
from exact_boinc.reports.disclosure import Disclosure
from exact_boinc.store.database import Store
from exact_boinc.studies.actions import Publish
from exact_boinc.studies.federation.federation import Federation
from exact_boinc.studies.lifecycle import open_study
from exact_cli.options import db_option, output_option, yes_option
from exact_cli.store_lookup import place_to_change, project_option, remote_for, store_with
from exact_core.data.notes import counted
from exact_core.federated.probe import is_synthetic
from exact_core.federated.silo_file import read_silo
from exact_core.files import write_atomically
from exact_core.formats.model_files import write_export


@click.command()
@click.argument("name")
@output_option
@click.option("--genome", type=click.IntRange(1, 10**9), help="Another genome than the best.")
@click.option(
    "--ensemble",
    type=click.IntRange(min=1),
    metavar="K",
    help="Up to K of the search's networks that complement each other, as one model.",
)
@click.option("--silo", type=int, help="This silo's own model or optimizer, not the shared one.")
@yes_option
@db_option
def export(
    name: str,
    output: Path,
    genome: int | None,
    ensemble: int | None,
    silo: int | None,
    yes: bool,
    db: str | None,
) -> None:
    """Write what a search or federation has found, in the format that the file's suffix names.

    \b
    A search:
    .model      the trained network, for exact predict and exact train
    .onnx       the same, for other software, with its labels beside it in FILE.json
    .json       its topology
    .svg        a drawing of it
    .csv        a row for every genome

    \b
    A federation:
    .model      the shared model, or with --silo that site's own; also as .onnx
    .outcome    with --silo, what a private site needs for exact federate finish
    .optimizer  the learned optimizer, for --optimizer and for Python
    .common     the agreed features, for exact federate join
    .toml       the schema of its tables
    .csv        a row for every round and silo
    """
    if ensemble and (genome or silo is not None):
        raise click.UsageError("--ensemble picks its own genomes; give no --genome or --silo")
    parts = {"genome": genome, "silo": silo, "ensemble": ensemble}
    is_agreed_file = output.suffix.lower() == ".common"
    if project := remote_for(db, name):
        content, numbers = project.export(name, output.suffix, **parts)
        if views.is_other_data(output, content):  # The project cannot know where the data lies.
            raise click.ClickException(
                f"{output} may be data, and would be lost; choose another name"
            )
        if is_agreed_file:
            _confirm_rows(content, yes=yes)
        write_export(output, content)
    else:
        with Store.open(db) as store:
            study = open_study(store, name)
            if is_agreed_file and isinstance(study, Federation):
                _confirm_rows(study.file(study.common), yes=yes)
            numbers = views.export(study, output, **parts)
    if silo is not None and output.suffix.lower() in (".model", ".onnx"):
        click.echo("note: a site's own model is made without noise; keep it as its rows", err=True)
    if not ensemble:
        click.echo(f"Wrote {output}")
        return
    noun = "genomes" if len(numbers) > 1 else "genome"
    no_more = "; no other clearly lowers the validation loss" if len(numbers) < ensemble else ""
    click.echo(f"Wrote {output}, with {noun} {', '.join(map(str, numbers))}{no_more}")


def _confirm_rows(common: bytes, *, yes: bool) -> None:
    agreed = read_silo(common)
    if agreed.probe and not is_synthetic(agreed):
        rows = counted(len(agreed.probe), "row")
        click.echo(f"warning: its probe set has {rows} of the data as they are", err=True)
        if not yes:
            click.confirm("May every site see those?", abort=True, err=True)


@click.command()
@click.argument("name")
@output_option
@click.option(
    "--test-all",
    is_flag=True,
    help="Score the whole population on the test images, and sample nothing, even if that is slow.",
)
@click.option("--images", is_flag=True, help="Show the mistaken and doubtful images themselves.")
@click.option(
    "--names/--no-names",
    default=None,
    help="Name their files, relative to the data.  [default: unless they belong to groups]",
)
@click.option(
    "--figures",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help="Also write each figure there, as an SVG file.",
)
@db_option
def report(
    name: str,
    output: Path,
    test_all: bool,
    images: bool,
    names: bool | None,
    figures: Path | None,
    db: str | None,
) -> None:
    """Write a search's or federation's plots and tables as one HTML file that works offline.

    It holds none of your images unless you ask for them, and no folder outside the data.
    """
    views.check_is_page(output)
    drawn = []
    if not figures and (project := remote_for(db, name)):
        content = project.report(name, test_all=test_all, images=images, names=names)
        write_atomically(output, content)
    else:
        with store_with(db, name) as store:
            study, disclosure = open_study(store, name), Disclosure(images, names)
            drawn = views.write_report(
                study, output, test_all=test_all, disclosure=disclosure, figures=figures
            )
    beside = f", and {counted(len(drawn), 'figure')} in {figures}" if figures else ""
    click.echo(f"Wrote {output}{beside}")


@click.command()
@click.argument("name")
@click.option("--about", metavar="TEXT", help="What the study is for, in words for volunteers.")
@click.option("--withdraw", is_flag=True, help="Take it off the page again.")
@project_option
@db_option
def publish(name: str, about: str | None, withdraw: bool, on_project: bool, db: str | None) -> None:
    """Show a study on the project's page for volunteers.

    The page gives its name, this text, its progress and its best network, but none of its data.
    """
    if withdraw == (about is not None):
        raise click.UsageError("give either --about or --withdraw")
    place = place_to_change(db, name, on_project)
    place.act(name, Publish(about))
    click.echo(
        f"Within a minute, {name} in {place} is {'off' if withdraw else 'on'} the public page."
    )
