"""From what the user calls DATA, a known name or a path, to a data set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from exact_core.data.contents import Contents
from exact_core.data.dataset import FeatureSet, ImageSet
from exact_core.data.images.arrays import images_of_blocks
from exact_core.data.known import KNOWN, read_known
from exact_core.data.labels import label_order, number_labels
from exact_core.data.notes import spell_shape
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.readers.detect import read_contents
from exact_core.data.tables.columns import Wanted, are_pixels
from exact_core.errors import DataError

Source = str | Path


def load_images(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> ImageSet:
    return _images(read_source(source, options, Wanted()), options)


def load_features(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, silo_column: str | None = None
) -> FeatureSet:
    """A table's values stay as they are. An image becomes its pixels, from 0 to 1."""
    contents = read_source(source, options, Wanted(silo_column=silo_column))
    if _has_flat_rows(contents, options):
        return _features(contents)
    images = _images(contents, options)
    if contents.silo_keys and len(contents.silo_keys) != len(images):
        raise DataError(f"silos need every listed image, but {images.notes[-1]}")
    return FeatureSet(
        features=np.divide(images.pixels.reshape(len(images), -1), 255, dtype=np.float32),
        feature_names=tuple(f"pixel {spell_shape(place)}" for place in np.ndindex(images.shape)),
        silo_keys=tuple(contents.silo_keys),
        labels=images.labels,
        classes=images.classes,
        parts=images.parts,
        notes=images.notes,
    )


def load_feature_files(
    sources: Sequence[Source], options: ReadOptions = DEFAULT_OPTIONS
) -> list[FeatureSet]:
    """All get the first one's order of features, and the labels that occur in any."""
    sets = [load_features(source, options) for source in sources]
    labels = sorted({label for data in sets for label in data.labels}, key=label_order)
    for place, source in enumerate(sources):
        try:
            sets[place] = sets[place].aligned(sets[0].feature_names, labels)
        except DataError as error:
            raise DataError(f"{source} does not match {sources[0]}: {error}") from None
    return sets


def load_either(source: Source, options: ReadOptions) -> ImageSet | FeatureSet:
    """Flat rows count as features unless their columns look like pixels."""
    contents = read_source(source, options, Wanted())
    if _has_flat_rows(contents, options):
        count = contents.blocks[0].values.shape[1]
        if not are_pixels(contents.columns, count):
            return _features(contents)
    return _images(contents, options)


def read_source(source: Source, options: ReadOptions, wanted: Wanted) -> Contents:
    if isinstance(source, str) and source in KNOWN:
        return read_known(source, lambda folder: read_contents(folder, options, wanted))
    if not source or not Path(source).exists():
        raise DataError(
            f"there is no file or folder {str(source)!r}; "
            f"the data sets known by name are {', '.join(KNOWN)}"
        )
    return read_contents(Path(source), options, wanted)


def _has_flat_rows(contents: Contents, options: ReadOptions) -> bool:
    asks_for_images = options.shape or options.size or options.colour
    return bool(contents.blocks) and contents.blocks[0].values.ndim == 2 and not asks_for_images


def _images(contents: Contents, options: ReadOptions) -> ImageSet:
    if contents.blocks:
        return images_of_blocks(contents, options)
    from exact_core.data.images.files import images_of_files  # It brings in Pillow.

    return images_of_files(contents, options)


def _features(contents: Contents) -> FeatureSet:
    labels, classes = number_labels(contents.block_labels())
    first = contents.blocks[0]
    for block in contents.blocks:
        if block.values.shape[1:] != first.values.shape[1:]:
            raise DataError(f"{first.name} and {block.name} differ in their number of features")
    numbered = tuple(str(place + 1) for place in range(first.values.shape[1]))
    return FeatureSet(
        features=np.concatenate([block.values for block in contents.blocks], dtype=np.float32),
        feature_names=contents.columns or numbered,
        silo_keys=tuple(contents.silo_keys),
        labels=labels,
        classes=classes,
        parts=contents.block_parts(),
        notes=(*contents.notes, *contents.lost),
    )
