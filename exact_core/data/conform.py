"""Step 4: every image goes to bytes and then to one shape, in training and prediction alike."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.dataset import ImageSet, Pixels, number_labels
from exact_core.data.groups import number_groups
from exact_core.data.levels import Levels, to_bytes
from exact_core.data.listing import Listing
from exact_core.data.options import ReadOptions
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.prints import Prints, image_prints
from exact_core.data.splits import Classes
from exact_core.data.targets import Table, read_targets
from exact_core.errors import DataError
from exact_core.genome.genes import Shape
from exact_core.limits import MAX_SIDE

# ITU-R BT.601 in 16-bit fixed point, as image libraries have it.
_LUMA = np.array([19595, 38470, 7471], np.uint32)


class Chunk(NamedTuple):
    """A few decoded images, at their own depth and size: [image][channel][row][column].

    `names` are what the user knows the images by. Files are converted one by one, so they bring
    the prints of their `originals`.
    """

    values: NDArray[Any]
    levels: Levels
    names: Iterable[str]
    labels: Sequence[str]
    parts: Iterable[int]
    groups: Sequence[str]
    originals: Prints | None = None

    def pixels(self, shape: Shape) -> Pixels:
        return to_shape(to_bytes(self.values, self.levels), shape)


class Decoded(NamedTuple):
    """At most `size` images, with the shape and preprocessing that suit them.

    `chunks` are decoded on demand, to spare memory, so remarks are whole only after the last.
    """

    size: int
    shape: Shape
    preprocessing: Preprocessing
    chunks: Iterator[Chunk]
    notes: Iterable[str]
    warnings: Iterable[str]


def conform(decoded: Decoded, listing: Listing, outputs: Sequence[str] = ()) -> ImageSet:
    """`outputs` are the targets of the model that the images are for."""
    pixels = np.empty((decoded.size, *decoded.shape), np.uint8)
    originals = np.zeros(decoded.size, np.uint64)
    given: list[str] = []
    names: list[str] = []
    keys: list[str] = []
    parts = bytearray()
    for chunk in decoded.chunks:
        rows = slice(len(given), len(given) + len(chunk.values))
        pixels[rows] = conformed = chunk.pixels(decoded.shape)
        if chunk.originals is not None:
            originals[rows] = chunk.originals
        elif conformed is not chunk.values:
            originals[rows] = image_prints(chunk.values)
        given += chunk.labels
        names += chunk.names
        keys += filter(None, chunk.groups)
        parts.extend(chunk.parts)
    if 0 < len(keys) < len(given):
        raise DataError(f"only {len(keys):,} of the {len(given):,} examples have a group")
    labels, classes, targets = parsed_labels(listing, given, names, outputs)
    return ImageSet(
        task=listing.task,
        targets=targets,
        pixels=pixels[: len(given)],
        labels=labels,
        classes=classes,
        parts=np.array(parts, np.uint8),
        names=names,
        groups=number_groups(keys) if keys else None,
        group_names=sorted(set(keys)),
        originals=originals[: len(given)],
        notes=tuple(decoded.notes),
        warnings=tuple(decoded.warnings),
        preprocessing=decoded.preprocessing,
    )


def parsed_labels(
    listing: Listing, given: Sequence[str], names: Sequence[str], outputs: Sequence[str]
) -> tuple[tuple[str, ...], Classes, Table | None]:
    """Return the outputs' names, and the examples' classes and targets."""
    if listing.task == "classes":
        return *number_labels(given), None
    labels, targets = read_targets(listing.task, given, names, listing.target or "y", outputs)
    return labels, np.zeros(len(given), np.uint16), targets


def chosen_shape(natural: Shape, options: ReadOptions) -> Shape:
    channels = {"grey": 1, "rgb": 3, None: natural.channels}[options.colour]
    if options.size or not options.usual_sides:
        return Shape(channels, *(options.size or natural[1:]))
    (least, most), side = options.usual_sides, math.sqrt(natural.height * natural.width)
    factor = min(max(side, least), most) / side
    height, width = (min(round(factor * it) or 1, MAX_SIDE) for it in natural[1:])
    return Shape(channels, height, width)


def check_channels(found: int, wanted: int) -> None:
    if found != wanted and {found, wanted} != {1, 3}:
        raise DataError(f"images with {found} channels cannot be given {wanted}")


def to_shape(pixels: Pixels, shape: Shape) -> Pixels:
    """Convert and resize `pixels`, which are [image][channel][row][column], to `shape`."""
    channels = pixels.shape[1]
    check_channels(channels, shape.channels)
    if channels > shape.channels:
        luma = np.einsum("nchw,c->nhw", pixels, _LUMA)
        pixels = ((luma + (1 << 15)) >> 16).astype(np.uint8)[:, None]
    if pixels.shape[2:] != shape[1:]:
        pixels = _resized(pixels, shape.height, shape.width)
    return pixels.repeat(3, axis=1) if channels < shape.channels else pixels


def _resized(pixels: Pixels, height: int, width: int) -> Pixels:
    from PIL import Image

    resized = np.empty((*pixels.shape[:2], height, width), np.uint8)
    for plane in np.ndindex(pixels.shape[:2]):
        image = Image.fromarray(pixels[plane])
        resized[plane] = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    return resized
