"""New images, brought to a model's input by the steps that its training images took."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.contents import Block, ImageFile
from exact_core.data.dataset import Pixels
from exact_core.data.images.arrays import channels_first, is_whole, row_shape_of, slices
from exact_core.data.images.conform import BYTES, SIXTEEN_BITS, UNIT, Levels, to_bytes, to_shape
from exact_core.data.images.files import Converter, readable, require_some
from exact_core.data.notes import counted, spell_shape
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.sources import Source, read_source
from exact_core.data.tables.columns import Wanted
from exact_core.errors import DataError
from exact_core.genome.graph import Shape

_FILES_AT_ONCE = 256


class Batch(NamedTuple):
    """`names` are what the user knows the images by."""

    names: list[str]
    pixels: Pixels


class Intake:
    """`notes` tell what was changed, and `doubts` what was left out or may have been misread."""

    def __init__(
        self, shape: Shape, preprocessing: Preprocessing, options: ReadOptions = DEFAULT_OPTIONS
    ) -> None:
        self._shape = shape
        self._preprocessing = preprocessing
        self._options = options
        self._converter = Converter(shape, preprocessing)
        self._notes: list[str] = []
        self.doubts: list[str] = []

    @property
    def notes(self) -> list[str]:
        return [*self._converter.notes, *self._notes]

    def read(self, source: Source) -> Iterator[Batch]:
        wanted = Wanted(trained_on=self._preprocessing)
        contents = read_source(source, self._options, wanted)
        self._notes += contents.notes
        self.doubts += contents.lost
        return self.blocks(contents.blocks) if contents.blocks else self._files(contents.files)

    def paths(self, paths: Sequence[Path]) -> Iterator[Batch]:
        """Raises `DataError` at the first file that cannot be read."""
        for start in range(0, len(paths), _FILES_AT_ONCE):
            chunk = paths[start : start + _FILES_AT_ONCE]
            yield Batch(list(map(str, chunk)), np.stack(list(map(self._converter.pixels, chunk))))

    def blocks(self, blocks: list[Block]) -> Iterator[Batch]:
        levels = self._levels(blocks)
        arrays = list(map(self._images, blocks))
        if changed := sum(len(array) for array in arrays if array.shape[1:] != self._shape):
            self._notes.append(f"{counted(changed, 'image')} resized to {spell_shape(self._shape)}")
        for block, array in zip(blocks, arrays, strict=True):
            for rows in slices(array, self._shape):
                pixels = to_shape(to_bytes(array[rows], levels), self._shape)
                numbers = block.numbers[rows][: len(pixels)]
                yield Batch([f"{block.name}:{number}" for number in numbers], pixels)

    def _files(self, files: list[ImageFile]) -> Iterator[Batch]:
        lost: list[str] = []
        images = readable(files, self._converter.pixels, lost)
        while chunk := list(itertools.islice(images, _FILES_AT_ONCE)):
            yield Batch([str(file.path) for file, _ in chunk], np.stack([p for _, p in chunk]))
        require_some(len(files) - len(lost), lost)
        self.doubts += lost

    def _images(self, block: Block) -> NDArray[Any]:
        """As [image][channel][row][column]. An array may also be one image, not a list of them."""
        channels, height, width = self._shape
        values = block.values
        if values.ndim == 2:
            row_shape = self._options.shape or self._preprocessing.row_axes
            if values.shape[1] == height * width and not row_shape:
                row_shape = height, width
            if values.shape == (height, width) and width != math.prod(row_shape):
                return values[None, None]
            return channels_first(block, row_shape or row_shape_of(block, self._options))
        if values.shape == self._shape:
            return values[None]
        if values.ndim == 3 and values.shape[1:] != (height, width):
            if values.shape[2] in (1, 3, channels):
                return values.transpose(2, 0, 1)[None]
            if values.shape[2] == 4:
                raise DataError(f"{block.name} seems to be one image with alpha; give its file")
        return channels_first(block, ())

    def _levels(self, blocks: list[Block]) -> Levels:
        """The recorded ones, unless the values are plainly on another of the usual scales."""
        recorded = levels = Levels(self._preprocessing.black, self._preprocessing.white)
        low = min(float(block.values.min()) for block in blocks)
        high = max(float(block.values.max()) for block in blocks)
        if recorded in (BYTES, UNIT) and low >= 0 and high > 0:
            if high <= 1:
                is_float = any(block.values.dtype.kind == "f" for block in blocks)
                levels = UNIT if is_float else recorded
            elif high <= 255 and all(is_whole(block.values) for block in blocks):
                levels = BYTES
            elif all(block.values.dtype.str[1:] == "u2" for block in blocks):
                levels = SIXTEEN_BITS
        if levels != recorded:
            self.doubts.append(f"{blocks[0].name}: took the values to range from {levels}")
        elif low < levels.black or high > levels.white:
            self.doubts.append(
                f"{blocks[0].name}: clipped the values, which range from {Levels(low, high)}, "
                f"to the training data's {levels}"
            )
        return levels
