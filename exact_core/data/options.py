"""What a user can say about how to read a source."""

from typing import Literal, NamedTuple

from msgspec import Struct

from exact_core.data.preprocessing import Preprocessing


class ReadOptions(Struct, frozen=True, kw_only=True):
    """Whatever is left at None is worked out from the source.

    label: the name of a table's label column.
    ignore: a table's columns that are neither pixels nor features.
    sheet: the sheet of a workbook.
    encoding: of a text table.
    decimal: the decimal mark of a text table.
    shape: the axes of the image in each flat row, such as (24, 32), (32, 32, 3) or (3, 32, 32).
    size: (height, width) to which images are resized.
    colour: whether images become grey or RGB.
    """

    label: str | None = None
    ignore: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    shape: tuple[int, ...] | None = None
    size: tuple[int, int] | None = None
    colour: Literal["grey", "rgb"] | None = None


DEFAULT_OPTIONS = ReadOptions()


class Request(NamedTuple):
    """All that a reader is told besides where the source is.

    silo_column: the column that says to which of a federation's silos each row belongs.
    trained_on: a model's preprocessing, if the examples are for that model to classify.
    """

    options: ReadOptions
    silo_column: str | None = None
    trained_on: Preprocessing | None = None

    @property
    def needs_labels(self) -> bool:
        return self.trained_on is None
