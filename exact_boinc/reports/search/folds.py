"""A cross-validation's scores as text, and its held-out answers as CSV."""

import csv
import io
import math
from collections.abc import Iterable
from pathlib import Path

from exact_boinc.reports.scores import describe, share
from exact_boinc.reports.terminal import text_table
from exact_boinc.studies.search.cross_validation import HeldOut, Scores
from exact_boinc.studies.study import StudyError
from exact_core.data.notes import counted, first_few, printable
from exact_core.files import begins_with, check_output, write_atomically
from exact_core.formats.spreadsheet import spreadsheet_text

_COLUMNS = "name", "group", "fold"
_MOST_GROUPS, _MOST_IN_A_LINE = 50, 10


def describe_folds(found: Scores) -> str:
    """Returns the pooled scores, and then those of each fold and group."""
    folds = [
        {
            "fold": str(it.fold),
            "images": f"{it.examples:,}",
            **(
                {"loss": f"{it.loss:.4f}"}
                if it.accuracy is None
                else {"accuracy": f"{it.accuracy:.2%}"}
            ),
            "groups": _listed(it.groups),
        }
        for it in found.folds
    ]
    blocks = [describe(found.pooled), text_table(folds)]
    if found.by_group:
        parts = [
            {"the search's part": part, "groups": _listed(groups)}
            for part, groups in found.parts.items()
        ]
        blocks += [_by_group(found), text_table(parts)]
    return "\n\n".join(blocks)


def describe_effort(found: Scores) -> str:
    epochs, genomes = counted(found.epochs, "epoch"), counted(found.genomes, "genome")
    return (
        f"{len(found.folds)} folds, each trained for {epochs} after its own search of {genomes} "
        f"(the search had {found.search_genomes:,})"
    )


def check_answers_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuses to replace any table but earlier answers, since it may hold the data's labels."""
    if path.suffix.lower() != ".csv":
        raise StudyError(f"{path} must end in .csv")
    check_output(path, inputs)
    if not path.parent.is_dir():
        raise StudyError(f"the folder {path.parent} does not exist")
    if (
        path.exists()
        and path.stat().st_size
        and not begins_with(path, ",".join(_COLUMNS).encode() + b",truth")
    ):
        raise StudyError(f"{path} may be data, and would be lost; choose another name")


def write_answers(found: HeldOut, path: Path) -> None:
    """Writes a row for each image, by fold."""
    text, task = io.StringIO(), found.task
    writer, labels = csv.writer(text), list(map(printable, task.labels))
    has_one_truth = found.truths.ndim == 1
    own = ["truth", "answer", *(f"p_{it}" for it in labels)]
    if not has_one_truth:
        own = [f"{kind}_{label}" for kind in ("truth", "answer") for label in labels]
    writer.writerow([*_COLUMNS, *own])
    for row in sorted(range(len(found.names)), key=lambda it: (found.folds[it], found.names[it])):
        name, group = found.names[row], found.groups[row] if found.groups else ""
        known = spreadsheet_text(name), spreadsheet_text(group), found.folds[row]
        truth = found.truths[row]
        if has_one_truth:
            cells = [
                spreadsheet_text(labels[it]) for it in (truth, found.uncalibrated[row].argmax())
            ]
        else:
            cells = ["" if math.isnan(it) else it for it in truth]
        writer.writerow([*known, *cells, *found.probabilities[row]])
    write_atomically(path, text.getvalue().encode())


def _by_group(found: Scores) -> str:
    fold_of = {group: it.fold for it in found.folds for group in it.groups}
    rows = [
        {
            "group": _listed([it.group]),
            "fold": str(fold_of[it.group]),
            "images": f"{it.examples:,}",
            **({"accuracy": share(it.accuracy, it.interval)} if it.interval else {}),
            "loss": f"{it.loss:.4f}",
        }
        for it in found.by_group[:_MOST_GROUPS]
    ]
    more = len(found.by_group) - len(rows)
    rest = f"\n{counted(more, 'group')} did no worse; --json has all." if more else ""
    return text_table(rows) + rest


def _listed(groups: list[str]) -> str:
    """Quotes a name that would move a terminal's cursor."""
    return first_few([it if it.isprintable() else repr(it) for it in groups], _MOST_IN_A_LINE)
