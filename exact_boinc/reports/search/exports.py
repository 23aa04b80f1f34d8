"""The files of `exact export` for a search, and its genomes as rows."""

import csv
import io
from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from exact_boinc.reports.rendering import render
from exact_boinc.reports.search.layers import draw_layers
from exact_boinc.reports.search.network import draw_network
from exact_boinc.studies.search import records, results
from exact_boinc.studies.search.records import GenomeRecord
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import StudyError
from exact_core.formats.model import Model, write_model
from exact_core.formats.spreadsheet import spreadsheet_text
from exact_core.formats.topology import write_topology
from exact_core.genome.recipe import Hyperparameters

PART = "genome"


def genome_rows(search: Search) -> list[dict[str, Any]]:
    """Returns a row for every genome, trained or not. What is not known is None."""
    has_accuracy = search.task.merit_name == "accuracy"
    unknown = {name: None for name in _COLUMNS if name.endswith("_accuracy") and not has_accuracy}
    return [
        {name: cell(genome) for name, cell in _COLUMNS.items()} | unknown
        for genome in records.genomes(search)
    ]


def genomes_csv(search: Search) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    for row in genome_rows(search):
        # The one column with free text, which may come from a volunteer.
        writer.writerow(row | {"reason": spreadsheet_text(row["reason"] or "")})
    return text.getvalue().encode()


def network_svg(search: Search, number: int | None = None) -> bytes:
    number = records.chosen(search, number).number
    genome, title = records.topology(search, number), f"Genome {number} of {search.name}"
    if genome.has_layers:
        return render(
            "layers.svg", layers=draw_layers(genome), title=title, standalone=True
        ).encode()
    drawing = draw_network(genome, search.data.labels)
    return render("network.svg", drawing=drawing, title=title).encode()


def _onnx(model: Model) -> bytes:
    from exact_core.formats.onnx import to_onnx  # ONNX is slow to load.

    return to_onnx(model)


def ensemble_file(search: Search, suffix: str, most: int) -> tuple[bytes, list[int]]:
    """Returns an ensemble's file, and the numbers of its genomes."""
    if (write := _MODEL_FORMATS.get(suffix)) is None:
        raise StudyError(f"for an ensemble, the file must end in {' or '.join(_MODEL_FORMATS)}")
    model, numbers = results.ensemble(search, most)
    return write(model), numbers


def _topology(search: Search, number: int | None) -> bytes:
    return write_topology(records.topology(search, records.chosen(search, number).number))


def _utc(seconds: float | None) -> str | None:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else None


def _score(images: str, measure: str) -> Callable[[GenomeRecord], object]:
    return lambda genome: (score := getattr(genome, images)) and getattr(score, measure)


_COLUMNS: dict[str, Callable[[GenomeRecord], object]] = {
    "id": attrgetter("number"),
    "state": attrgetter("state"),
    "parent": lambda genome: genome.parents[0] if genome.parents else None,
    "other_parent": lambda genome: genome.parents[1] if len(genome.parents) > 1 else None,
    "operators": lambda genome: " ".join(genome.operators),
    **{name: attrgetter(name) for name in ("inserted", "in_population", "arrival", "seconds")},
    **{
        f"{images}_{measure}": _score(images, measure)
        for images in ("validation", "training", "test")
        for measure in ("loss", "accuracy")
    },
    "kept_epoch": attrgetter("kept_epoch"),
    **{name: attrgetter(f"cost.{name}") for name in ("nodes", "edges", "weights", "macs")},
    **{name: attrgetter(f"hyperparameters.{name}") for name in Hyperparameters.__struct_fields__},
    "issued_at": lambda genome: _utc(genome.issued_at),
    "finished_at": lambda genome: _utc(genome.finished_at),
    "digest": attrgetter("result_digest"),
    "reason": attrgetter("reason"),
    "merged_share": lambda genome: genome.merge and genome.merge.share,
}

_MODEL_FORMATS = {".model": write_model, ".onnx": _onnx}

FORMATS: dict[str, Callable[[Search, int | None], bytes]] = {
    ".model": lambda search, number: write_model(results.model(search, number)),
    ".onnx": lambda search, number: _onnx(results.model(search, number)),
    ".json": _topology,
    ".svg": network_svg,
    ".csv": lambda search, _: genomes_csv(search),
}
