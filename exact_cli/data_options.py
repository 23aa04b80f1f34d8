"""The options that say how to read DATA, for every command that takes it."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from exact_boinc.reports.terminal import slow_progress
from exact_core import limits
from exact_core.data.options import LabelsFrom, ReadOptions
from exact_core.data.preprocessing import Alpha, ChannelAxis, Frames
from exact_core.data.progress import watching
from exact_core.genome.objective import TaskName

if TYPE_CHECKING:
    from exact_core.data.dataset import ImageSet

Command = Callable[..., Any]

_NOTES_SHOWN = 20


class _Sides(click.ParamType):  # type: ignore[type-arg]
    name = "size"

    def __init__(self, most: int) -> None:
        self._pattern = re.compile(rf"\d{{1,9}}(?:x\d{{1,9}}){{0,{most - 1}}}")

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, ...]:
        text = value.lower().replace(",", "x")
        if not self._pattern.fullmatch(text):
            self.fail(f"{value!r} is not a size such as 32 or 24x32 (height x width)", param, ctx)
        sides = tuple(map(int, text.split("x")))
        if not all(1 <= side <= limits.MAX_SIDE for side in sides):
            self.fail(f"sides must be 1 to {limits.MAX_SIDE} pixels", param, ctx)
        return sides * 2 if len(sides) == 1 else sides


_OPTIONS: dict[str, dict[str, Any]] = {
    "size": {"type": _Sides(2), "metavar": "HxW", "help": "Resize images to this size."},
    "colour": {"type": click.Choice(["grey", "rgb"]), "help": "Make images grey or RGB."},
    "frames": {
        "type": click.Choice(get_args(Frames)),
        "help": "What becomes of a z-stack, a time series or several pages.",
    },
    "alpha": {"type": click.Choice(get_args(Alpha)), "help": "What a file's alpha band is."},
    "channel_axis": {
        "type": click.Choice(get_args(ChannelAxis)),
        "help": "Where an array has its channels, if its shape leaves that open.",
    },
    "range": {
        "type": (float, float),
        "metavar": "LOW HIGH",
        "help": "The values that become black and white, in images of more than 8 bits.",
    },
    "shape": {
        "type": _Sides(3),
        "metavar": "HxW",
        "help": "The image in each row of a table, unless a grey square: HxW, HxWxC or CxHxW.",
    },
    "task": {
        "type": click.Choice(get_args(TaskName)),
        "help": "Whether an example has a class, numbers, or several labels.  "
        "[default: by the labels]",
    },
    "label": {
        "metavar": "NAME",
        "multiple": True,
        "help": "The column or array that holds the labels; may be repeated for several targets.",
    },
    "images": {"metavar": "NAME", "help": "The column or array that holds the images."},
    "group": {
        "metavar": "COLUMN",
        "help": "What keeps a patient's or a specimen's examples together: a column, an array, "
        'a DICOM tag, "folder", "names", a pattern for paths such as "patient\\d+", or "none".  '
        "[default: the groups that can be recognised]",
    },
    "labels_from": {
        "type": click.Choice(get_args(LabelsFrom)),
        "help": "What gives the images in a folder their labels.",
    },
    "exclude": {
        "metavar": "PATTERN",
        "multiple": True,
        "help": 'Leave out the files or folders that match, such as "*_dapi.tif"; may be repeated.',
    },
    "ignore": {
        "metavar": "COLUMN",
        "multiple": True,
        "help": "Leave out a table's column; may be repeated.",
    },
    "sheet": {"metavar": "NAME", "help": "The sheet of an xlsx workbook."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark of a text table."},
    "encoding": {
        "metavar": "NAME",
        "default": "utf-8",
        "show_default": True,
        "help": "The encoding of a text table, or of the names in a zip archive.",
    },
}


def some_data_options(*names: str) -> Callable[[Command], Command]:
    """Gives a command these options, gathered in its argument `read_options`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(*arguments: Any, **given: Any) -> Any:
            chosen = {name: given.pop(name) for name in names}
            label, *more = chosen.pop("label") or [None]
            read_options = ReadOptions(**chosen, label=label, more_labels=tuple(more))
            with slow_progress("reading") as show, watching(show):
                return command(*arguments, read_options=read_options, **given)

        decorated: Command = gather
        for name in reversed(names):
            decorated = click.option(f"--{name.replace('_', '-')}", **_OPTIONS[name])(decorated)
        return decorated

    return decorate


data_options = some_data_options(*_OPTIONS)
model_data_options = some_data_options(*(it for it in _OPTIONS if it != "size"))


def show_notes(data: ImageSet) -> None:
    """Tells the user, on standard error, what reading changed or skipped, and likely trouble."""
    from exact_core.data.summary import training_warnings

    show_remarks(data.notes, training_warnings(data))


def show_remarks(notes: Sequence[str], warnings: Iterable[str]) -> None:
    for note in notes[:_NOTES_SHOWN]:
        click.echo(f"note: {note}", err=True)
    if (more := len(notes) - _NOTES_SHOWN) > 0:
        click.echo(f"note: `exact data inspect` lists {more:,} more", err=True)
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
