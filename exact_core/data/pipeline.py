"""From what the user calls DATA to a labelled data set, in one pass.

`prepare_images` shows the five steps. The other functions here, and `unlabelled` for prediction,
take the same steps and leave out those that they have no use for.
"""

from collections.abc import Callable, Sequence

import numpy as np

from exact_core.data.conform import conform
from exact_core.data.dataset import FeatureSet, ImageSet, label_order, number_labels
from exact_core.data.decoders import decode
from exact_core.data.examples import PreparedData
from exact_core.data.listing import Block, Listing
from exact_core.data.notes import spell_shape
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions, Request
from exact_core.data.readers import list_examples
from exact_core.data.readers.tables.columns import are_pixels
from exact_core.data.sources import Source, find_source
from exact_core.data.splits import Validation
from exact_core.errors import DataError


def prepare_images(
    source: Source,
    options: ReadOptions,
    validation: Validation = "training",
    fraction: float = 0.1,
    *,
    report: Callable[[ImageSet], None],
) -> PreparedData:
    """`report` sees the images before the split, since their notes may explain its refusal."""
    location = find_source(source)  # 1. Find the source.
    listing = list_examples(location, Request(options))  # 2. List its examples.
    decoded = decode(listing, options)  # 3. Decode them.
    images = conform(decoded)  # 4. Conform them to 8 bits and one shape.
    del location, listing, decoded  # The split copies the pixels, and needs the memory.
    report(images)
    return images.prepare(validation, fraction)  # 5. Split them.


def load_images(source: Source, options: ReadOptions = DEFAULT_OPTIONS) -> ImageSet:
    listing = list_examples(find_source(source), Request(options))
    return conform(decode(listing, options))


def load_arrays(blocks: list[Block]) -> ImageSet:
    """For examples that are already in memory."""
    return conform(decode(Listing(blocks), DEFAULT_OPTIONS))


def load_features(
    source: Source, options: ReadOptions = DEFAULT_OPTIONS, silo_column: str | None = None
) -> FeatureSet:
    """A table's values stay as they are. An image becomes its pixels, from 0 to 1."""
    listing = list_examples(find_source(source), Request(options, silo_column))
    if _has_flat_rows(listing, options):
        return _features(listing)
    images = conform(decode(listing, options))
    if listing.silo_keys and len(listing.silo_keys) != len(images):
        raise DataError(f"silos need every listed image, but {images.notes[-1]}")
    return FeatureSet(
        features=np.divide(images.pixels.reshape(len(images), -1), 255, dtype=np.float32),
        feature_names=tuple(f"pixel {spell_shape(place)}" for place in np.ndindex(images.shape)),
        silo_keys=tuple(listing.silo_keys),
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
    listing = list_examples(find_source(source), Request(options))
    if _has_flat_rows(listing, options):
        count = listing.blocks[0].values.shape[1]
        if not are_pixels(listing.columns, count):
            return _features(listing)
    return conform(decode(listing, options))


def _has_flat_rows(listing: Listing, options: ReadOptions) -> bool:
    asks_for_images = options.shape or options.size or options.colour
    return bool(listing.blocks) and listing.blocks[0].values.ndim == 2 and not asks_for_images


def _features(listing: Listing) -> FeatureSet:
    labels, classes = number_labels(listing.block_labels())
    first = listing.blocks[0]
    for block in listing.blocks:
        if block.values.shape[1:] != first.values.shape[1:]:
            raise DataError(f"{first.name} and {block.name} differ in their number of features")
    numbered = tuple(str(place + 1) for place in range(first.values.shape[1]))
    return FeatureSet(
        features=np.concatenate([block.values for block in listing.blocks], dtype=np.float32),
        feature_names=listing.columns or numbered,
        silo_keys=tuple(listing.silo_keys),
        labels=labels,
        classes=classes,
        parts=np.concatenate([block.parts for block in listing.blocks]),
        notes=(*listing.notes, *listing.skipped),
    )
