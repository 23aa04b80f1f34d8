"""New images, brought to a model's input by the steps that its training images took."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exact_core.data.conform import Chunk
from exact_core.data.dataset import Pixels
from exact_core.data.decoders.arrays import chunks, images_for_model, levels_for_model
from exact_core.data.decoders.files import FileDecoder
from exact_core.data.listing import Block, ImageFile
from exact_core.data.notes import counted, spell_shape
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions, Request
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.readers import list_examples
from exact_core.data.sources import Source, find_source
from exact_core.genome.genes import Shape

_FILES_AT_ONCE = 256


class Batch(NamedTuple):
    """`names` are what the user knows the images by."""

    names: list[str]
    pixels: Pixels


class InputLoader:
    """`notes` tell what was changed, and `warnings` what was left out or may have been misread."""

    def __init__(
        self, shape: Shape, preprocessing: Preprocessing, options: ReadOptions = DEFAULT_OPTIONS
    ) -> None:
        self._shape = shape
        self._preprocessing = preprocessing
        self._options = options
        self._decoder = FileDecoder(shape, preprocessing)
        self._notes: list[str] = []
        self.warnings: list[str] = []

    @property
    def notes(self) -> list[str]:
        return [*self._decoder.notes(), *self._notes]

    def read(self, source: Source) -> Iterator[Batch]:
        request = Request(self._options, trained_on=self._preprocessing)
        listing = list_examples(find_source(source), request)
        self._notes += listing.notes
        self.warnings += listing.skipped
        if listing.blocks:
            yield from self.blocks(listing.blocks)
        else:
            skipped: list[str] = []
            yield from self._batches(self._decoder.chunks(listing.files, skipped), _FILES_AT_ONCE)
            self.warnings += skipped

    def paths(self, paths: Sequence[Path]) -> Iterator[Batch]:
        """Raises `DataError` at the first file that cannot be read."""
        return self._batches(map(self._decoder.chunk, map(ImageFile, paths)), _FILES_AT_ONCE)

    def blocks(self, blocks: list[Block]) -> Iterator[Batch]:
        shape, trained_on = self._shape, self._preprocessing
        levels, warnings = levels_for_model(blocks, trained_on)
        self.warnings += warnings
        arrays = [images_for_model(block, shape, trained_on, self._options) for block in blocks]
        if changed := sum(len(array) for array in arrays if array.shape[1:] != shape):
            self._notes.append(f"{counted(changed, 'image')} resized to {spell_shape(shape)}")
        return self._batches(chunks(blocks, arrays, levels, shape), 1)

    def _batches(self, decoded: Iterable[Chunk], chunks_at_once: int) -> Iterator[Batch]:
        conformed = ((chunk.names, chunk.pixels(self._shape)) for chunk in decoded)
        while some := list(itertools.islice(conformed, chunks_at_once)):
            names, pixels = zip(*some, strict=True)
            yield Batch(list(itertools.chain(*names)), np.concatenate(pixels))
