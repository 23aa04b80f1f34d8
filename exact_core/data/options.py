"""What a user can say about how to read a source."""

from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from exact_core.data.preprocessing import Alpha, ChannelAxis, Frames, Preprocessing
from exact_core.errors import DataError
from exact_core.genome.genes import Shape
from exact_core.genome.objective import TaskName
from exact_core.limits import MAX_VALUE

LabelsFrom = Literal["folders", "inner-folders", "list", "names"]

_COLOURS: dict[int, Literal["grey", "rgb"]] = {1: "grey", 3: "rgb"}


class ReadOptions(Struct, frozen=True, kw_only=True):
    """The options for reading a source. Whatever is left at None is worked out from the source.

    task: whether the labels are classes, numbers, or several labels for each example.
    label: the column or array that holds the labels. `more_labels` are further ones.
    images: the column or array that holds the images.
    group: what says which examples belong together: a column, an array, a DICOM tag, "folder",
        "names", a pattern for paths, or "none".
    labels_from: what gives the images in a folder their labels.
    exclude: patterns for the names or paths of files that are no examples.
    ignore: a table's columns that are neither pixels nor features.
    sheet: the sheet of a workbook.
    encoding: of a text table.
    decimal: the decimal mark of a text table.
    shape: the axes of the image in each flat row, such as (24, 32), (32, 32, 3) or (3, 32, 32).
    size: (height, width) to which images are resized.
    colour: whether images become grey or RGB.
    frames: what becomes of a file with several frames, such as a z-stack.
    alpha: what a file's alpha band is.
    channel_axis: where the channels are in an array, or a file saved from one.
    range: the values that become black and white, unless they have 8 bits.
    usual_sides: without `size`, images are scaled until their mean side lies between these.
    outputs: a model's targets. They come first, and are read from a table that has such columns.
    """

    task: TaskName | None = None
    label: str | None = None
    more_labels: tuple[str, ...] = ()
    images: str | None = None
    group: str | None = None
    labels_from: LabelsFrom | None = None
    exclude: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    shape: tuple[int, ...] | None = None
    size: tuple[int, int] | None = None
    colour: Literal["grey", "rgb"] | None = None
    frames: Frames | None = None
    alpha: Alpha | None = None
    channel_axis: ChannelAxis | None = None
    range: tuple[float, float] | None = None
    usual_sides: tuple[int, int] | None = None
    outputs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.range and not -MAX_VALUE <= self.range[0] < self.range[1] <= MAX_VALUE:
            raise DataError("the range must be two numbers, the lower one first")
        if min((*(self.size or ()), *(self.shape or ())), default=1) < 1:
            raise DataError("an image's sides must be 1 or more")

    def as_for(self, shape: Shape, trained_on: Preprocessing) -> "ReadOptions":
        """Return a copy with a model's choices wherever the user has made none."""
        return replace(
            self,
            size=self.size or shape[1:],
            colour=self.colour or _COLOURS.get(shape.channels),
            frames=self.frames or trained_on.frames,
            alpha=self.alpha or trained_on.alpha,
            channel_axis=self.channel_axis or trained_on.channel_axis,
            range=self.range or ((trained_on.black, trained_on.white) if trained_on.deep else None),
        )


DEFAULT_OPTIONS = ReadOptions()


class Request(NamedTuple):
    """All that a reader is told besides where the source is.

    silo_column: the column that says to which of a federation's silos each row belongs.
    trained_on: a model's preprocessing, if the examples are for that model to classify.
    finds_groups: the examples are to be split or scored, so groups are kept whole unasked.
    """

    options: ReadOptions
    silo_column: str | None = None
    trained_on: Preprocessing | None = None
    finds_groups: bool = False

    @property
    def needs_labels(self) -> bool:
        return self.trained_on is None
