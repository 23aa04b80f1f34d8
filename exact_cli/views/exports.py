"""The `.svg` and `.csv` files of `exact export`."""

import csv
import io
from collections.abc import Callable
from datetime import UTC, datetime
from operator import attrgetter

from daemons.master import records
from daemons.master.errors import SearchError
from daemons.master.records import GenomeRecord
from daemons.master.search import Search
from exact_cli.views.network import draw_network
from exact_cli.views.rendering import render
from exact_core.formats.spreadsheet import spreadsheet_text
from exact_core.genome.recipe import Hyperparameters


def network_svg(search: Search, number: int | None = None) -> bytes:
    """Any genome of the search; by default the best one."""
    if number is None:
        if (best := records.best(search)) is None:
            raise SearchError(f"search {search.name!r} has no trained genome yet")
        number = best.number
    drawing = draw_network(records.topology(search, number), search.data.labels)
    title = f"Genome {number} of {search.name}"
    return render("network.svg", drawing=drawing, title=title).encode()


def genomes_csv(search: Search) -> bytes:
    """A row for every genome, trained or not. What is not known is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for genome in records.genomes(search):
        writer.writerow(cell(genome) for cell in _COLUMNS.values())
    return text.getvalue().encode()


def _utc(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}" if seconds else ""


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
    # The one column with free text, which may come from a volunteer.
    "reason": lambda genome: spreadsheet_text(genome.reason or ""),
}
