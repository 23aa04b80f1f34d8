"""The commands that say how good a network is: `evaluate` and `cross-validate`."""

from pathlib import Path
from typing import get_args

import click
import msgspec

from exact_boinc.local.workers import usable_cores
from exact_boinc.reports.scores import describe
from exact_boinc.reports.search.folds import (
    check_answers_output,
    describe_effort,
    describe_folds,
    write_answers,
)
from exact_boinc.reports.terminal import progress_bar
from exact_boinc.studies.search import cross_validation
from exact_boinc.studies.search.search import Search
from exact_cli.data_options import model_data_options, show_remarks
from exact_cli.options import (
    EXISTING_FILE,
    db_option,
    device_option,
    json_option,
    note,
    threads_option,
    writable,
)
from exact_cli.store_lookup import store_with
from exact_core.assessment.scores import Summary
from exact_core.data.options import ReadOptions
from exact_core.files import read_file
from exact_core.formats.model import read_model
from exact_core.formats.model_files import check_model_output, save_model
from exact_core.limits import MAX_EPOCHS
from exact_core.training.devices import DeviceChoice, find_accelerator
from exact_core.transfer.scoring import Scored, evaluate_model
from exact_core.transfer.start import images_for


@click.command()
@click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
@click.argument("source", metavar="DATA")
@click.option(
    "--part",
    type=click.Choice(get_args(Scored)),
    help="The images that a search holds out for its test, or all.  "
    "[default: the test part if DATA has one, else all]",
)
@model_data_options
@json_option
def evaluate(
    model_file: Path, source: str, part: Scored | None, read_options: ReadOptions, as_json: bool
) -> None:
    """Score a .model file on labelled images, with 95% intervals.

    For classes it gives accuracy, balanced accuracy, AUC, each class's recall and precision, the
    confusion matrix and the calibration; for regression the errors, and for several labels each
    one's AUC. Images that the model was trained on are left out, with their copies and groups.
    """
    model = read_file(model_file, read_model)
    images = images_for(model, source, read_options)
    show_remarks(images.notes, images.warnings)
    found, notes, warnings = evaluate_model(model, images, part)
    show_remarks(notes, warnings)
    _show(found, as_json)


@click.command("cross-validate")
@click.argument("name")
@click.option(
    "--folds",
    type=click.IntRange(2),
    help=f"[default: {cross_validation.USUAL_FOLDS}, or one for each of fewer groups]",
)
@click.option(
    "--epochs",
    type=click.IntRange(1, MAX_EPOCHS),
    help="Of each fit.  [default: as many as the search made, within a limit]",
)
@click.option(
    "--genomes",
    type=click.IntRange(1, 10**9),
    help="Of each fold's own search.  [default: as many as the search had, within a limit]",
)
@click.option(
    "--answers",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=writable,
    help="Write every image's held-out answer to this .csv file.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=writable,
    help="Then fit all the data, and write this .model or .onnx file.",
)
@threads_option
@device_option
@json_option
@db_option
def cross_validate(
    name: str,
    folds: int | None,
    epochs: int | None,
    genomes: int | None,
    answers: Path | None,
    output: Path | None,
    threads: int | None,
    device: DeviceChoice,
    as_json: bool,
    db: str | None,
) -> None:
    """Score a search on all its data, by repeating it without each fold in turn.

    The folds keep the search's groups whole. It runs on this machine.
    """
    with store_with(db, name) as store, progress_bar(f"cross-validating {name}") as show:
        search = Search.open(store, name)
        if output:
            check_model_output(output, search.input_paths())
        if answers:
            check_answers_output(answers, search.input_paths())
        found, held_out, model = cross_validation.cross_validate(
            search,
            folds,
            epochs=epochs,
            genomes=genomes,
            fits_all=output is not None,
            threads=threads or usable_cores(),
            accelerator=find_accelerator(device, note),
            show=show,
        )
    click.echo(describe_effort(found), err=True)
    if answers:
        write_answers(held_out, answers)
        click.echo(f"Wrote {answers}", err=True)
    if output and model:
        save_model(model, output)
        click.echo(f"Wrote {output}, which is fitted to all the images", err=True)
    click.echo(msgspec.json.encode(found.flat()).decode() if as_json else describe_folds(found))


def _show(found: Summary, as_json: bool) -> None:
    click.echo(msgspec.json.encode(found).decode() if as_json else describe(found))
