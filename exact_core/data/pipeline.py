"""From what the user calls DATA to a labelled data set, in one pass.

`load_images` shows four steps, and `ImageSet.prepare` is the fifth: the split. The other functions
here, and `unlabelled` for prediction, leave out the steps that they have no use for.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from msgspec import structs

from exact_core.data.bounds import check_amount
from exact_core.data.conform import conform, parsed_labels
from exact_core.data.dataset import FeatureSet, ImageSet, label_order
from exact_core.data.decoders import decode
from exact_core.data.examples import ImageForm
from exact_core.data.groups import NO_GROUP, number_groups
from exact_core.data.listing import Block, Listing
from exact_core.data.notes import first_few, spell_shape
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions, Request
from exact_core.data.readers import list_examples, settle_task
from exact_core.data.readers.grouping import NONE
from exact_core.data.readers.tables.columns import are_pixels
from exact_core.data.sources import Location, Source, find_source
from exact_core.errors import DataError

if TYPE_CHECKING:
    from exact_core.data.unlabelled import InputLoader

_Data = TypeVar("_Data", ImageSet, FeatureSet)


def load_images(
    source: Source | list[Block],
    options: ReadOptions = DEFAULT_OPTIONS,
    loader: "InputLoader | None" = None,
) -> ImageSet:
    """Read labelled images from a source, or from blocks in memory.

    A `loader` decodes as a model expects.
    """
    decoder = loader.decode if loader else partial(decode, options=options)
    if isinstance(source, list):
        settle_task(listing := Listing(source), options)
        images = conform(decoder(listing), listing, options.outputs)
        return replace(images, has_told_groups=images.groups is not None or options.group == NONE)
    request = Request(options, finds_groups=True)
    with find_source(source, options) as location:  # 1. Find the source.
        listing = list_examples(location, request)  # 2. List its examples.
        decoded = decoder(listing)  # 3. Decode them.
        images = conform(decoded, listing, options.outputs)  # 4. Give them 8 bits and one shape.
        return _named(_shown(images, location), listing, location, options)


def load_features(
    source: Source,
    options: ReadOptions = DEFAULT_OPTIONS,
    silo_column: str | None = None,
    form: ImageForm | None = None,
) -> FeatureSet:
    """Read labelled features: a table's values as they are, or an image's pixels from 0 to 1."""
    with find_source(source, options) as location:
        listing = list_examples(location, Request(options, silo_column, finds_groups=True))
        if listing.question:
            raise DataError(location.shown(listing.question))
        if form:
            from exact_core.data.unlabelled import InputLoader

            decoded = InputLoader(*form, options).decode(listing)
        elif _has_flat_rows(listing, options):
            return _shown(_features(listing, options), location)
        else:
            decoded = decode(listing, options)
        images = _shown(conform(decoded, listing, options.outputs), location)
    if listing.silo_keys and len(listing.silo_keys) != len(images):
        raise DataError(f"silos need every listed image, but {images.notes[-1]}")
    return FeatureSet(
        features=np.divide(images.pixels.reshape(len(images), -1), 255, dtype=np.float32),
        feature_names=pixel_names(images.shape),
        images=ImageForm(images.shape, images.preprocessing),
        silo_keys=tuple(listing.silo_keys),
        labels=images.labels,
        classes=images.classes,
        task=images.task,
        targets=images.targets,
        parts=images.parts,
        groups=images.groups,
        group_keys=_keys(
            images.group_names[it] for it in (() if images.groups is None else images.groups)
        ),
        notes=images.notes,
        warnings=images.warnings,
    )


def _keys(groups: Iterable[str]) -> tuple[str, ...]:
    return tuple("" if name == NO_GROUP else name for name in groups)


def pixel_names(shape: Sequence[int]) -> tuple[str, ...]:
    return tuple(f"pixel {spell_shape(place)}" for place in np.ndindex(*shape))


def load_feature_files(
    sources: Sequence[Source], options: ReadOptions = DEFAULT_OPTIONS, form: ImageForm | None = None
) -> list[FeatureSet]:
    """Read several sources, with the first one's order of features and the labels of any.

    Each also gets the categories of any.
    """
    sets = [load_features(sources[0], options, form=form)]
    options = structs.replace(options, task=sets[0].task)
    sets += (load_features(source, options, form=sets[0].images) for source in sources[1:])
    labels = sorted({label for data in sets for label in data.labels}, key=label_order)
    categories = [name for data in sets for name in data.feature_names if "=" in name]
    names = {name.casefold(): name for name in (*sets[0].feature_names, *categories)}
    for place, source in enumerate(sources):
        try:
            sets[place] = sets[place].aligned(list(names.values()), labels)
        except DataError as error:
            raise DataError(f"{source} does not match {sources[0]}: {error}") from None
    return sets


def load_either(source: Source, options: ReadOptions) -> ImageSet | FeatureSet:
    """Read images or features. Flat rows are features unless their columns look like pixels."""
    with find_source(source, options) as location:
        listing = list_examples(location, Request(options, finds_groups=True))
        if _has_flat_rows(listing, options):
            count = listing.blocks[0].values.shape[1]
            are_features = listing.categories or not are_pixels(listing.columns, count)
            if are_features and listing.task == "classes":
                return _shown(_features(listing, options), location)
        images = _shown(conform(decode(listing, options), listing), location)
        return _named(images, listing, location, options)


def _named(
    images: ImageSet, listing: Listing, location: Location, options: ReadOptions
) -> ImageSet:
    names, is_told = list(map(location.shown, images.names)), bool(options.group)
    return replace(images, names=names, question=listing.question, has_told_groups=is_told)


def _shown(data: _Data, location: Location) -> _Data:
    notes, warnings = (tuple(map(location.shown, it)) for it in (data.notes, data.warnings))
    return replace(data, notes=notes, warnings=warnings)


def _has_flat_rows(listing: Listing, options: ReadOptions) -> bool:
    asks_for_images = options.shape or options.size or options.colour
    return bool(listing.blocks) and listing.blocks[0].values.ndim == 2 and not asks_for_images


def _features(listing: Listing, options: ReadOptions) -> FeatureSet:
    given = listing.block_labels()
    examples = [f"example {n}" for n in range(len(given) * (listing.task != "classes"))]
    labels, classes, targets = parsed_labels(listing, given, examples, options.outputs)
    first = listing.blocks[0]
    for block in listing.blocks:
        if block.values.shape[1:] != first.values.shape[1:]:
            raise DataError(f"{first.name} and {block.name} differ in their number of features")
    numbered = tuple(str(place + 1) for place in range(first.values.shape[1]))
    features = np.concatenate([block.values for block in listing.blocks], dtype=np.float32)
    names, notes = [*(listing.columns or numbered)], [*listing.notes, *listing.skipped]
    for column, cells in listing.categories.items():
        categories, places = np.unique(cells, return_inverse=True)
        names += [f"{column}={category}" for category in categories]
        check_amount(len(features), len(names))
        features = np.hstack([features, np.eye(len(categories), dtype=np.float32)[places]])
        notes.append(
            f"made a feature of each category in {column!r}: {first_few(list(categories))}"
        )
    keys = [key for block in listing.blocks for key in block.groups]
    return FeatureSet(
        groups=number_groups(keys) if keys else None,
        group_keys=_keys(keys),
        features=features,
        feature_names=tuple(names),
        silo_keys=tuple(listing.silo_keys),
        labels=labels,
        classes=classes,
        task=listing.task,
        targets=targets,
        parts=np.concatenate([block.parts for block in listing.blocks]),
        notes=tuple(notes),
        warnings=tuple(filter(None, [*listing.warnings, listing.question])),
    )
