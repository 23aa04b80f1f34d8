"""Scores with their intervals, as text."""

from collections.abc import Mapping, Sequence

from exact_boinc.reports.terminal import text_table
from exact_core.assessment.scores import FEW_EXAMPLES, Assessment, Change, Headline
from exact_core.data.notes import counted, printable

METRICS = {"accuracy": "accuracy", "balanced": "balanced accuracy", "auc": "AUC"}
MOST_CLASSES_IN_MATRIX = 36


def share(value: float | None, interval: Sequence[float] | None) -> str:
    if value is None or interval is None:
        return "-"
    return f"{value:.2%} ({interval[0]:.1%} to {interval[1]:.1%})"


def area(value: float, interval: Sequence[float]) -> str:
    return f"{value:.4f} ({interval[0]:.3f} to {interval[1]:.3f})"


def basis(examples: int, groups: int | None, noun: str = "image") -> str:
    return counted(examples, noun) + (f" in {counted(groups, 'group')}" if groups else "")


def caution(examples: int, groups: int | None) -> str | None:
    if (groups or examples) >= FEW_EXAMPLES:
        return None
    few = counted(groups, "group") if groups else counted(examples, "image")
    return f"these scores rest on only {few}, so quote their intervals"


def describe(found: Assessment) -> str:
    lines = {
        "scored on": f"{basis(found.examples, found.groups)}, with 95% intervals",
        "accuracy": share(found.accuracy, found.intervals["accuracy"]),
        "baseline": f"{found.majority:.2%}, by always answering the commonest class",
        "balanced": share(found.balanced_accuracy, found.intervals["balanced_accuracy"]),
        "AUC": found.auc is not None and area(found.auc, found.intervals["auc"]),
        "loss": f"{found.loss:.4f}",
        "calibration": f"confidence and accuracy are {found.calibration.error:.1%} apart (ECE)",
        "caution": caution(found.examples, found.groups),
    }
    summary = "\n".join(f"{heading:<13}{text}" for heading, text in lines.items() if text)
    return "\n\n".join([summary, _classes(found), _confusion(found), _calibration(found)])


def describe_changes(changes: Mapping[str, Change]) -> str:
    def row(data: str, moment: str, found: Headline) -> dict[str, str]:
        return {
            "test images": f"{data} data: {basis(found.examples, found.groups)}",
            "model": moment,
            "accuracy": share(found.accuracy, found.intervals["accuracy"]),
            "balanced": share(found.balanced_accuracy, found.intervals["balanced_accuracy"]),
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
