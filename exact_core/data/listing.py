"""What a reader returns: a source's examples, before any value is changed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_amount
from exact_core.data.splits import Part, Parts
from exact_core.data.targets import NO_LABELS, joined
from exact_core.errors import DataError
from exact_core.genome.objective import TaskName
from exact_core.limits import MAX_VALUE


class ImageFile(NamedTuple):
    """An image file with its label.

    One that lies inside another file has its `content` here, and `path` is only its name.
    `facts` are the names and cells of its row's spare columns.
    """

    path: Path
    label: str = ""
    part: Part = Part.TRAINING
    content: bytes | None = None
    group: str = ""
    facts: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, eq=False)
class Block:
    """Examples along an array's first axis. The user knows example n as `name`:`numbers[n]`.

    `facts` are the spare columns or arrays that say something of each example.
    """

    name: str
    values: NDArray[Any]
    labels: list[str] | None
    parts: Parts
    numbers: Sequence[int]
    groups: Sequence[str] = ()
    facts: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        name: str,
        values: NDArray[Any],
        labels: NDArray[Any] | None = None,
        part: Part = Part.TRAINING,
        groups: NDArray[Any] | None = None,
    ) -> "Block":
        """Make a block of one part from an array, with its values checked and its labels named."""
        if values.dtype.kind not in "buif":
            raise DataError(f"{name} holds values of type {values.dtype}, not real numbers")
        if not 2 <= values.ndim <= 4 or 0 in values.shape[1:]:
            raise DataError(f"{name} has shape {values.shape}, which is not a list of examples")

        def one_each(given: NDArray[Any], noun: str) -> list[str]:
            names = names_in(given, noun)
            if len(names) != len(values):
                raise DataError(f"{name} has {len(values):,} examples but {len(names):,} {noun}s")
            return names

        names = None if labels is None else one_each(labels, "label")
        keys = () if groups is None else one_each(groups, "group")
        if values.dtype.kind == "b":
            values = values * np.uint8(255)
        if values.size and not _are_usable(np.array([values.min(), values.max()])).all():
            usable = _are_usable(values).reshape(len(values), -1)
            # An image may have pixels without data, but a flat row may be a federation's features.
            sound = usable.all(axis=1) if values.ndim == 2 else usable.any(axis=1)
            if not sound.all():
                raise DataError(
                    f"{name}: example {sound.argmin()} holds NaN or a value beyond {MAX_VALUE:g}"
                )
        parts = np.full(len(values), part, np.uint8)
        return cls(name, values, names, parts, range(len(values)), keys)

    def names(self, start: int, count: int) -> Iterator[str]:
        return (f"{self.name}:{number}" for number in self.numbers[start : start + count])


@dataclass
class Listing:
    """A source's examples: either `blocks` of numbers, or image `files` that are still unopened.

    notes: what the reader chose or left aside.
    warnings: where another reading is plausible, with the option that gives it.
    skipped: which examples could not be read, and why.
    columns: a table's names for the values in a row, if it has a header.
    other_columns: its label column, part column and ignored ones.
    silo_keys: each example's cell in the silo column, if one was asked for.
    categories: for each column of text among the features, each example's cell.
    question: what the user must settle about groups.
    task: what the labels are. `target` names them, if they are one column or array of numbers.
    """

    blocks: list[Block] = field(default_factory=list)
    files: list[ImageFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    columns: tuple[str, ...] = ()
    other_columns: tuple[str, ...] = ()
    silo_keys: list[str] = field(default_factory=list)
    categories: dict[str, list[str]] = field(default_factory=dict)
    question: str = ""
    is_table: bool = False
    task: TaskName = "classes"
    target: str = ""

    def labels(self) -> list[str]:
        return self.block_labels() if self.blocks else [file.label for file in self.files]

    def block_labels(self) -> list[str]:
        labels: list[str] = []
        for block in self.blocks:
            if block.labels is None:
                raise DataError(f"found no labels for {block.name}")
            labels += block.labels
        return labels


def _are_usable(values: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray(np.abs(values) <= np.float64(MAX_VALUE))


def names_in(values: NDArray[Any], noun: str) -> list[str]:
    """Return the names for a vector of labels, a column of them, or one-hot rows."""
    if values.ndim > 1 and values.size == len(values):
        values = values.reshape(-1)
    elif values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    elif values.ndim == 2 and noun == "label" and values.dtype.kind in "buif":
        check_amount(len(values), 8 * values.shape[1])
        return [joined((str(at), str(it)) for at, it in enumerate(row)) for row in values]
    if values.ndim != 1:
        raise DataError(f"each example needs one {noun}, but the {noun}s have shape {values.shape}")
    if values.dtype.kind == "O":
        return [_label_name(value, noun) for value in values]
    distinct, places = np.unique(values, return_inverse=True)
    names = [_label_name(value, noun) for value in distinct]
    return [names[place] for place in places]


def _label_name(value: object, noun: str) -> str:
    if value is None or value != value:
        if noun != "label":
            raise DataError(f"some {noun}s are missing (None or NaN)")
        return ""
    if isinstance(value, list | tuple | set):
        return "".join(f"{it};" for it in value) or NO_LABELS
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return str(value)
