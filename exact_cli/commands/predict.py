"""The commands that put a model to use: `predict` and `explain`."""

import csv
import json
import sys
from itertools import chain, islice
from pathlib import Path

import click
import numpy as np

from exact_cli.data_options import show_remarks, some_data_options
from exact_cli.options import EXISTING_FILE, output_option
from exact_core.data.notes import counted, printable
from exact_core.data.options import ReadOptions
from exact_core.data.unlabelled import InputLoader
from exact_core.errors import DataError
from exact_core.federated.sites.model import read_site_model
from exact_core.federated.sites.prediction import classifier_for
from exact_core.files import read_file
from exact_core.formats.model import read_model
from exact_core.formats.spreadsheet import spreadsheet_text
from exact_core.tasks import task_of
from exact_core.tasks.task import Answers, Task
from exact_core.training.prediction import Predictor

_input_options = some_data_options(
    *("colour", "frames", "alpha", "channel_axis", "range", "shape", "label", "images"),
    *("exclude", "ignore", "sheet", "decimal", "encoding"),
)


class _CsvOutput:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._writer = csv.writer(sys.stdout, lineterminator="\n")
        self._has_header = False

    def write(self, name: str, answer: Answers, marks: dict[str, bool]) -> None:
        if not self._has_header:
            self._writer.writerow(map(spreadsheet_text, ["input", *self._task.columns, *marks]))
            self._has_header = True
        cells = name, *self._task.cells(answer), *map(json.dumps, marks.values())
        self._writer.writerow(spreadsheet_text(it) if isinstance(it, str) else it for it in cells)


class _JsonOutput:
    def __init__(self, task: Task) -> None:
        self._task = task

    def write(self, name: str, answer: Answers, marks: dict[str, bool]) -> None:
        click.echo(json.dumps({"input": name, **self._task.fields(answer), **marks}))


@click.command()
@click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
@_input_options
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON line an input, with every probability."
)
def predict(
    model_file: Path, sources: tuple[str, ...], read_options: ReadOptions, as_json: bool
) -> None:
    """Answer for images or a table's rows, and print a line of CSV for each.

    MODEL is a .model file. An INPUT is an image file, a folder of them, or any other DATA, with or
    without labels. The model's own preprocessing is applied. An image that is unlike the training
    images is marked as unfamiliar.
    """
    classifier = classifier_for(read_file(model_file, read_site_model), read_options)
    output = (_JsonOutput if as_json else _CsvOutput)(classifier.task)
    failures, strangers = [], 0
    for source in sources:
        try:
            for names, table, unfamiliar in classifier.read(source):
                for row, name in enumerate(names):
                    marks = {} if unfamiliar is None else {"unfamiliar": bool(unfamiliar[row])}
                    output.write(printable(name), table[row], marks)
                    strangers += sum(marks.values())
        except DataError as error:
            failures.append(str(error))
    doubt = f"unlike the training images, so do not trust the answer: {counted(strangers, 'input')}"
    show_remarks([*classifier.notes, *[doubt] * bool(strangers)], classifier.warnings)
    if failures:
        raise DataError("\n".join(failures))


@click.command()
@click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
@click.argument("sources", metavar="INPUT...", nargs=-1, required=True)
@output_option
@click.option(
    "--limit",
    type=click.IntRange(1, 200),
    default=24,
    show_default=True,
    help="Draw at most so many of the first inputs.",
)
@_input_options
def explain(
    model_file: Path, sources: tuple[str, ...], output: Path, limit: int, read_options: ReadOptions
) -> None:
    """Draw where a model looked in images or signals, as a .png file.

    Each input stands beside a copy that glows where hiding it weakens the answer most.
    """
    from exact_boinc.reports.heat_maps import write_heat_maps
    from exact_boinc.reports.sheets import check_sheet_path
    from exact_core.explanation.occlusion import importance

    check_sheet_path(output)
    model = read_file(model_file, read_model)
    loader = InputLoader(model.genome.input_shape, model.preprocessing, read_options)
    batches = chain.from_iterable(map(loader.read, sources))
    inputs = list(islice((it for batch in batches for it in zip(*batch, strict=True)), limit + 1))
    if not inputs:
        raise DataError("; ".join(["no input could be read", *loader.warnings]))
    more = [f"drew the first {counted(limit, 'input')}; see --limit"] * (len(inputs) > limit)
    show_remarks([*loader.notes, *more], loader.warnings)
    names, images = zip(*inputs[:limit], strict=True)
    pixels, task = np.stack(images), task_of(model)
    answers = map(task.spelled, Predictor(model).probabilities(pixels))
    captions = [
        " ".join(printable(f"{it}: {name}").split())[:200]
        for it, name in zip(answers, names, strict=True)
    ]
    write_heat_maps(captions, pixels, importance(model, pixels), output)
    click.echo(f"Wrote {output}")
