"""Images that come as files. Their headers settle the shape; then they are decoded one by one."""

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_images
from exact_core.data.conform import BYTES, SIXTEEN_BITS, UNIT, Chunk, Decoded, Levels, chosen_shape
from exact_core.data.decoders.pillow import Header, UnreadableError, read_header, read_picture
from exact_core.data.listing import ImageFile, Listing
from exact_core.data.notes import counted
from exact_core.data.options import ReadOptions
from exact_core.data.preprocessing import Preprocessing
from exact_core.errors import DataError
from exact_core.genome.genes import Shape

_Result = TypeVar("_Result")


def decode_files(listing: Listing, options: ReadOptions) -> Decoded:
    skipped = list(listing.skipped)
    headers: Counter[Header] = Counter()
    files, deep_files = [], []
    for file, header in _readable(listing.files, lambda file: read_header(file.path), skipped):
        headers[header] += 1
        files.append(file)
        if header.deep:
            deep_files.append(file)
    shape = chosen_shape(_typical_shape(headers), options)
    check_images(len(files), shape)
    preprocessing = _measured(deep_files) if 2 * len(deep_files) > len(files) else Preprocessing()

    decoder = FileDecoder(shape, preprocessing)
    notes = itertools.chain(decoder.notes(), listing.notes, skipped)  # Lazy: decoding adds some.
    return Decoded(len(files), shape, preprocessing, decoder.chunks(files, skipped), notes)


class FileDecoder:
    """Decodes files that are to get one shape, and counts what that changes."""

    def __init__(self, shape: Shape, preprocessing: Preprocessing) -> None:
        self._shape = shape
        self._preprocessing = preprocessing
        self._changes: Counter[str] = Counter()

    def notes(self) -> Iterator[str]:
        for change, count in self._changes.items():
            yield f"{counted(count, 'image')} {change}"

    def chunks(self, files: list[ImageFile], skipped: list[str]) -> Iterator[Chunk]:
        """One for each file. The reason why a file cannot be read is added to `skipped`."""
        return (chunk for _, chunk in _readable(files, self.chunk, skipped))

    def chunk(self, file: ImageFile) -> Chunk:
        values, changes = read_picture(file.path)
        levels = self._levels(values)
        channels, height, width = self._shape
        if levels != BYTES:
            changes.append(f"spread from {levels} over 0 to 255")
        if len(values) != channels:
            changes.append("made grey" if channels == 1 else "made RGB")
        if values.shape[1:] != (height, width):
            changes.append(f"resized to {height}x{width}")
        self._changes.update(changes)
        return Chunk(values[None], levels, [str(file.path)], [file.label], [file.part])

    def _levels(self, values: NDArray[Any]) -> Levels:
        """Among mostly 8-bit images, a deeper one keeps the brightness that a viewer gives it."""
        if values.dtype == np.uint8:
            return BYTES
        if self._preprocessing.deep:
            return Levels(self._preprocessing.black, self._preprocessing.white)
        return UNIT if values.dtype.kind == "f" else SIXTEEN_BITS


def _readable(
    files: list[ImageFile], read: Callable[[ImageFile], _Result], skipped: list[str]
) -> Iterator[tuple[ImageFile, _Result]]:
    """Passes over the files that cannot be read, unless that is all of them."""
    earlier = len(skipped)
    for file in files:
        try:
            yield file, read(file)
        except UnreadableError as error:
            skipped.append(str(error))
    if len(skipped) - earlier == len(files):
        preface = "none of the images can be read; for one, " if len(skipped) > 1 else ""
        raise DataError(preface + skipped[-1])


def _typical_shape(headers: Counter[Header]) -> Shape:
    """Colour if any image has it, at the median height and the median width."""
    return Shape(
        max(header.shape.channels for header in headers),
        statistics.median_low(header.shape.height for header in headers.elements()),
        statistics.median_low(header.shape.width for header in headers.elements()),
    )


def _measured(files: list[ImageFile]) -> Preprocessing:
    """One range for all images, so that they keep their brightness relative to each other."""
    first_part = min(file.part for file in files)
    extremes = []
    for file in (file for file in files if file.part == first_part):
        with suppress(UnreadableError):  # It is reported when its pixels are wanted.
            values = read_picture(file.path).values
            extremes.append((float(values.min()), float(values.max())))
    black, white = Levels.between(np.min(extremes), np.max(extremes)) if extremes else SIXTEEN_BITS
    return Preprocessing(black=black, white=white, deep=True)
