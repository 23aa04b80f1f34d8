"""Images that come as files. Their headers settle the shape; then each is decoded into place."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_images
from exact_core.data.contents import Contents, ImageFile
from exact_core.data.dataset import ImageSet, Pixels
from exact_core.data.images.conform import (
    BYTES,
    SIXTEEN_BITS,
    UNIT,
    Levels,
    chosen_shape,
    to_bytes,
    to_shape,
)
from exact_core.data.images.decode import Outline, UnreadableError, decode, outline
from exact_core.data.labels import number_labels
from exact_core.data.notes import counted
from exact_core.data.options import ReadOptions
from exact_core.data.preprocessing import Preprocessing
from exact_core.errors import DataError
from exact_core.genome.graph import Shape

_Result = TypeVar("_Result")


def images_of_files(contents: Contents, options: ReadOptions) -> ImageSet:
    lost = list(contents.lost)
    outlines: Counter[Outline] = Counter()
    files, deep_files = [], []
    for file, found in readable(contents.files, outline, lost):
        outlines[found] += 1
        files.append(file)
        if found.deep:
            deep_files.append(file)
    require_some(len(files), lost)
    shape = chosen_shape(_typical_shape(outlines), options)
    check_images(len(files), shape)
    preprocessing = _measured(deep_files) if 2 * len(deep_files) > len(files) else Preprocessing()

    pixels = np.empty((len(files), *shape), np.uint8)
    converter = Converter(shape, preprocessing)
    kept: list[ImageFile] = []
    for file, image in readable(files, converter.pixels, lost):
        pixels[len(kept)] = image
        kept.append(file)
    require_some(len(kept), lost)
    labels, classes = number_labels([file.label for file in kept])
    return ImageSet(
        pixels=pixels[: len(kept)],
        labels=labels,
        classes=classes,
        parts=np.array([file.part for file in kept], np.uint8),
        notes=(*converter.notes, *contents.notes, *lost),
        preprocessing=preprocessing,
    )


class Converter:
    """Brings files to one shape, and counts what that takes."""

    def __init__(self, shape: Shape, preprocessing: Preprocessing) -> None:
        self._shape = shape
        self._preprocessing = preprocessing
        self._changes: Counter[str] = Counter()

    @property
    def notes(self) -> list[str]:
        return [f"{counted(count, 'image')} {change}" for change, count in self._changes.items()]

    def pixels(self, path: Path) -> Pixels:
        values, changes = decode(path)
        levels = self._levels(values)
        channels, height, width = self._shape
        if levels != BYTES:
            changes.append(f"spread from {levels} over 0 to 255")
        if len(values) != channels:
            changes.append("made grey" if channels == 1 else "made RGB")
        if values.shape[1:] != (height, width):
            changes.append(f"resized to {height}x{width}")
        self._changes.update(changes)
        pixels: Pixels = to_shape(to_bytes(values[None], levels), self._shape)[0]
        return pixels

    def _levels(self, values: NDArray[Any]) -> Levels:
        """Among mostly 8-bit images, a deeper one keeps the brightness that a viewer gives it."""
        if values.dtype == np.uint8:
            return BYTES
        if self._preprocessing.deep:
            return Levels(self._preprocessing.black, self._preprocessing.white)
        return UNIT if values.dtype.kind == "f" else SIXTEEN_BITS


def readable(
    files: Iterable[ImageFile], read: Callable[[Path], _Result], lost: list[str]
) -> Iterator[tuple[ImageFile, _Result]]:
    for file in files:
        try:
            yield file, read(file.path)
        except UnreadableError as error:
            lost.append(str(error))


def require_some(count: int, lost: list[str]) -> None:
    if not count:
        preface = "none of the images can be read; for one, " if len(lost) > 1 else ""
        raise DataError(preface + lost[-1])


def _typical_shape(outlines: Counter[Outline]) -> Shape:
    """Colour if any image has it, at the median height and the median width."""
    return Shape(
        max(kind.shape.channels for kind in outlines),
        statistics.median_low(kind.shape.height for kind in outlines.elements()),
        statistics.median_low(kind.shape.width for kind in outlines.elements()),
    )


def _measured(files: list[ImageFile]) -> Preprocessing:
    """One range for all images, so that they keep their brightness relative to each other."""
    first_part = min(file.part for file in files)
    training = (file for file in files if file.part == first_part)
    extremes = [
        (float(image.values.min()), float(image.values.max()))
        for _, image in readable(training, decode, [])
    ]
    black, white = Levels.between(np.min(extremes), np.max(extremes)) if extremes else SIXTEEN_BITS
    return Preprocessing(black=black, white=white, deep=True)
