"""From the text of each example's label to its task, and to its numbers.

Readers give every example one text. Several columns are joined into one, each with its name.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_amount, check_labels
from exact_core.data.notes import first_few
from exact_core.data.numerals import MISSING, parse_number
from exact_core.errors import DataError
from exact_core.genome.objective import TaskName
from exact_core.limits import MAX_TARGETS, MAX_VALUE

Table = NDArray[np.float64]

NO_LABELS = ";"
_NEXT, _IS = "\x1f", "\x1e"
_ANSWERS = {"yes": 1.0, "no": 0.0}
# With more different numbers, they may well be measured.
_FEW_VALUES, _FEWEST_OF_A_CLASS = 20, 3
_MOSTLY = 0.8


class Targets(NamedTuple):
    """`table` is [example][output], with NaN for a gap."""

    names: tuple[str, ...]
    table: Table


def joined(cells: Iterable[tuple[str, str]]) -> str:
    """Return one text for the names and cells of several columns."""
    return _NEXT.join(f"{name}{_IS}{cell}" for name, cell in cells)


def are_gaps(cells: Iterable[str]) -> bool:
    return all(cell.casefold() in MISSING for cell in cells)


def task_of(labels: Sequence[str], asked: TaskName | None, *, is_called_label: bool) -> TaskName:
    """Return the task that the labels call for, or ask where they leave it open."""
    counts = Counter(labels)
    if any(_IS in label for label in counts):
        if asked == "classes":
            raise DataError("each example needs one class, but has several columns of labels")
        cells = {_number(cell) for label in counts for _, cell in _cells(label, "")}
        known = {it for it in cells if it is not None and not math.isnan(it)}
        return asked or ("multilabel" if known <= {0, 1} else "regression")
    if asked:
        return asked
    if lists := [it for it in counts if ";" in it and counts.keys() & _listed(it)]:
        raise DataError(
            f"labels such as {lists[0]!r} may list several; give --task multilabel, "
            "or --task classes"
        )
    parsed = ((it, _number(it)) for it in counts)
    numbers = {it: value for it, value in parsed if value is not None and not math.isnan(value)}
    values = set(numbers.values())
    if sum(map(counts.__getitem__, numbers)) < _MOSTLY * (len(labels) - counts[""]):
        return "classes"
    if not all(it.is_integer() for it in values):
        is_few = len(values) <= min(_FEW_VALUES, len(labels) / 2)
        return "classes" if is_few else "regression"
    is_numbering = (
        len(values) > _FEW_VALUES
        and min(values) in (0, 1)
        and max(values) - min(values) < len(values)
        and min(map(counts.__getitem__, numbers)) >= _FEWEST_OF_A_CLASS
    )
    if len(values) <= _FEW_VALUES or (is_numbering and is_called_label):
        return "classes"
    raise DataError(
        f"the labels are {len(values):,} different whole numbers, from {min(values):g} to "
        f"{max(values):g}; give --task regression if they measure or count, or --task classes"
    )


def read_targets(
    task: TaskName,
    labels: Sequence[str],
    examples: Sequence[str],
    column: str,
    known: Sequence[str],
) -> Targets:
    """Parse the labels of these examples. The `known` outputs, which are a model's, come first."""
    column = known[0] if len(known) == 1 and task == "regression" else column
    lists = {it for it in labels if task == "multilabel" and _IS not in it}
    cells = {it: _cells(it, column) for it in dict.fromkeys(labels) if it not in lists}
    listed = sorted({name for it in lists for name in _listed(it)}, key=lambda it: it.zfill(9))
    in_columns = (name for row in cells.values() for name, _ in row)
    names = tuple(dict.fromkeys([*known, *in_columns, *listed]))
    if not 0 < len(names) <= MAX_TARGETS:
        raise DataError(f"there are {len(names):,} targets; there can be 1 to {MAX_TARGETS}")
    check_labels(set(names))
    check_amount(len(labels), 8 * len(names))
    places, table = {name: at for at, name in enumerate(names)}, np.zeros((len(labels), len(names)))
    for row, label, example in zip(table, labels, examples, strict=True):
        if label in lists:
            row[[places[name] for name in _listed(label)]] = 1
            row += 0 if label else math.nan
            continue
        row[:] = math.nan
        for name, cell in cells[label]:
            row[places[name]] = _target(task, cell, f"the {name!r} of {example}")
    return Targets(names, table)


def check_learnable(task: TaskName, targets: Targets) -> None:
    """Refuse an output that has one value, or none, among these training examples."""
    lows, highs = np.fmin.reduce(targets.table), np.fmax.reduce(targets.table)
    if not len(flat := np.flatnonzero(~(lows < highs))):
        return
    value, alike = lows[flat[0]], [repr(targets.names[at]) for at in flat]
    fault = "has no value in" if math.isnan(value) else f"is {value:g} in all"
    if task == "multilabel" and value == 0:
        fault = "never occurs in"
    others = f"; nor from {first_few(alike[1:])}" if alike[1:] else ""
    raise DataError(
        f"{alike[0]} {fault} the training examples, so nothing can be learned from it{others}"
    )


def scales_of(table: Table) -> tuple[tuple[float, float], ...]:
    """Return each output's mean and deviation, from exact sums that no machine changes."""
    scales = []
    for column in table.T:
        known = column[~np.isnan(column)]
        mean = math.fsum(known) / max(len(known), 1)
        scales.append((mean, math.sqrt(math.fsum((known - mean) ** 2) / max(len(known), 1)) or 1.0))
    return tuple(scales)


def _cells(label: str, column: str) -> list[tuple[str, str]]:
    if _IS not in label:
        return [(column, label)]
    return [(name, cell) for name, _, cell in (it.partition(_IS) for it in label.split(_NEXT))]


def _listed(label: str) -> list[str]:
    """Split at semicolons, or as JSON and Python spell a list, or else at spaces."""
    is_list = label[:1] == "[" and label[-1:] == "]"
    pieces = label[1:-1].split(",") if is_list else label.split(";" if ";" in label else None)
    return [name for piece in pieces if (name := piece.strip(" '\"" if is_list else None))]


def _number(cell: str) -> float | None:
    """A table's reader has taken out the marks between thousands, so a comma is a decimal one."""
    return _ANSWERS.get(cell.casefold(), parse_number(cell.replace(",", "."), "."))


def _target(task: TaskName, cell: str, where: str) -> float:
    if (number := _number(cell)) is None:
        raise DataError(f"{where} is {cell[:40]!r}, which is not a number up to {MAX_VALUE:g}")
    if task == "multilabel" and number not in (0, 1) and not math.isnan(number):
        raise DataError(f"{where} is {cell[:40]!r}, which is neither 0 nor 1")
    return number
