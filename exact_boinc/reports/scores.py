"""Scores with their intervals, as text."""

from collections.abc import Mapping, Sequence
from functools import singledispatch
from typing import Any

from msgspec.structs import asdict

from exact_boinc.reports.terminal import text_table
from exact_core.assessment.scores import FEW_EXAMPLES, Assessment, Change, Errors, Rankings, Summary
from exact_core.data.notes import counted, printable

METRICS = {"accuracy": "accuracy", "balanced": "balanced accuracy", "auc": "AUC"}
MOST_CLASSES_IN_MATRIX = 36
# Each figure's title, and how it and the ends of its interval are spelled.
FIGURES = {
    "accuracy": ("accuracy", ".2%", ".1%"),
    "balanced_accuracy": ("balanced", ".2%", ".1%"),
    "auc": ("AUC", ".4f", ".3f"),
    "recall": ("recall", ".2%", ".1%"),
    "precision": ("precision", ".2%", ".1%"),
    "mae": ("mean error", ".4g", ".4g"),
    "rmse": ("RMS error", ".4g", ".4g"),
    "r2": ("R²", ".4f", ".3f"),
}


def spelled(name: str, value: float | None, intervals: Mapping[str, Sequence[float]]) -> str:
    if value is None or name not in intervals:
        return "-"
    return "{} ({})".format(*value_and_ends(name, value, intervals[name]))


def value_and_ends(name: str, value: float, interval: Sequence[float]) -> tuple[str, str]:
    (_, fine, coarse), (low, high) = FIGURES[name], interval
    return f"{value:{fine}}", f"{low:{coarse}} to {high:{coarse}}"


def figure_lines(figures: Mapping[str, Any]) -> dict[str, str]:
    """Returns a summary's main figures by their titles, with its baseline after the first."""
    intervals = figures["intervals"]
    lines = [(FIGURES[it][0], spelled(it, figures[it], intervals)) for it in intervals]
    if "baseline_mae" in figures:
        lines.insert(
            1, ("baseline", f"{figures['baseline_mae']:.4g}, by always answering the mean")
        )
    else:
        baseline = f"{figures['majority']:.2%}, by always answering the commonest class"
        lines.insert(list(intervals).index("accuracy") + 1, ("baseline", baseline))
    return dict(lines)


def share(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return "-"
    return f"{value:.2%} ({interval[0]:.1%} to {interval[1]:.1%})"


def basis(examples: int, groups: int | None, noun: str = "image") -> str:
    return counted(examples, noun) + (f" in {counted(groups, 'group')}" if groups else "")


def caution(examples: int, groups: int | None) -> str | None:
    if (groups or examples) >= FEW_EXAMPLES:
        return None
    few = counted(groups, "group") if groups else counted(examples, "image")
    return f"these scores rest on only {few}, so quote their intervals"


def describe(found: Summary) -> str:
    more, tables = _details(found)
    lines = {
        "scored on": f"{basis(found.examples, found.groups)}, with 95% intervals",
        **figure_lines(asdict(found)),
        "loss": f"{found.score().loss:.4f}",
        **more,
        "caution": caution(found.examples, found.groups),
    }
    summary = "\n".join(f"{heading:<13}{text}" for heading, text in lines.items() if text)
    return "\n\n".join([summary, *tables])


@singledispatch
def _details(found: Summary) -> tuple[dict[str, str], list[str]]:
    """Returns further lines, and tables."""
    raise NotImplementedError


@_details.register
def _(found: Assessment) -> tuple[dict[str, str], list[str]]:
    gap = f"confidence and accuracy are {found.calibration.error:.1%} apart (ECE)"
    return {"calibration": gap}, [_classes(found), _confusion(found), _calibration(found)]


@_details.register
def _(found: Errors | Rankings) -> tuple[dict[str, str], list[str]]:
    return {}, [text_table(output_rows(found))]


def output_rows(found: Errors | Rankings) -> list[dict[str, str]]:
    """Returns a row of text for each output or label."""

    def figures(of: Any, *names: str) -> dict[str, str]:
        return {FIGURES[it][0]: spelled(it, getattr(of, it), of.intervals) for it in names}

    if isinstance(found, Errors):
        return [
            {"output": printable(it.name), "images": f"{it.examples:,}"}
            | figures(it, "mae", "rmse", "r2")
            | ({} if it.coverage is None else {"in its 90% interval": f"{it.coverage:.1%}"})
            for it in found.outputs
        ]
    return [
        {"label": printable(it.label), "images": f"{it.positives:,} of {it.examples:,}"}
        | {"threshold": f"{it.threshold:.3g}"}
        | figures(it, "auc", "accuracy", "recall", "precision")
        for it in found.labels
    ]


def describe_changes(changes: Mapping[str, Change]) -> str:
    def row(data: str, moment: str, found: Summary) -> dict[str, str]:
        first_two = list(found.figures.items())[:2]
        return {
            "test images": f"{data} data: {basis(found.examples, found.groups)}",
            "model": moment,
            **{FIGURES[name][0]: spelled(name, it, found.intervals) for name, it in first_two},
        }

    moments = Change.__struct_fields__
    return text_table(
        [row(data, when, getattr(it, when)) for data, it in changes.items() for when in moments]
    )


def _classes(found: Assessment) -> str:
    return text_table(
        [
            {
                "#": str(number),
                "class": printable(it.label),
                "images": f"{it.examples:,}",
                "recall": share(it.recall, it.intervals.get("recall")),
                "precision": share(it.precision, it.intervals.get("precision")),
            }
            for number, it in enumerate(found.classes, 1)
        ]
    )


def _confusion(found: Assessment) -> str:
    if len(found.classes) > MOST_CLASSES_IN_MATRIX:
        return "The confusion matrix is too large for a screen; --json has it."
    rows = [
        {"true #": str(truth), **{f"#{guess}": str(count) for guess, count in enumerate(row, 1)}}
        for truth, row in enumerate(found.confusion, 1)
    ]
    return f"Confusion matrix, with a column for each predicted class\n{text_table(rows)}"


def _calibration(found: Assessment) -> str:
    return text_table(
        [
            {
                "confidence": f"{it.confidence:.1%}",
                "images": f"{it.examples:,}",
                "right": share(it.accuracy, it.interval),
            }
            for it in found.calibration.bins
        ]
    )
