"""Images that come as arrays: from IDX, CIFAR-10, NumPy or the rows of a table."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exact_core import limits
from exact_core.data.bounds import check_images
from exact_core.data.contents import Block, Contents
from exact_core.data.dataset import ImageSet
from exact_core.data.images.conform import BYTES, UNIT, Levels, chosen_shape, to_bytes, to_shape
from exact_core.data.labels import number_labels
from exact_core.data.notes import counted, spell_shape
from exact_core.data.options import ReadOptions
from exact_core.data.preprocessing import Preprocessing, recorded_names
from exact_core.errors import DataError
from exact_core.genome.graph import Shape

_VALUES_AT_ONCE = 1 << 20


def images_of_blocks(contents: Contents, options: ReadOptions) -> ImageSet:
    labels, classes = number_labels(contents.block_labels())
    first = contents.blocks[0]
    row_shape = row_shape_of(first, options) if first.values.ndim == 2 else ()
    arrays = [channels_first(block, row_shape) for block in contents.blocks]
    shape = chosen_shape(Shape(*arrays[0].shape[1:]), options)
    check_images(len(classes), shape)
    levels = natural_levels(contents.blocks)

    pixels = np.empty((len(classes), *shape), np.uint8)
    done = 0
    for array in arrays:
        for rows in slices(array, shape):
            batch = to_shape(to_bytes(array[rows], levels), shape)
            pixels[done : done + len(batch)] = batch
            done += len(batch)

    notes = contents.notes + contents.lost
    if levels != BYTES:
        notes.append(f"spread the values from {levels} over 0 to 255")
    if changed := sum(len(array) for array in arrays if array.shape[1:] != shape):
        notes.append(f"resized {counted(changed, 'image')} to {spell_shape(shape)}")
    return ImageSet(
        pixels=pixels,
        labels=labels,
        classes=classes,
        parts=contents.block_parts(),
        notes=tuple(notes),
        preprocessing=Preprocessing(
            black=levels.black,
            white=levels.white,
            deep=levels != BYTES,
            row_shape=spell_shape(row_shape),
            columns=recorded_names(contents.columns),
            other_columns=recorded_names(contents.other_columns),
        ),
    )


def slices(array: NDArray[Any], shape: tuple[int, ...] = ()) -> Iterator[slice]:
    """Runs of examples that take little memory, as they are and at `shape`."""
    step = 1 + _VALUES_AT_ONCE // max(array[0].size, math.prod(shape))
    return (slice(start, start + step) for start in range(0, len(array), step))


def channels_first(block: Block, row_shape: tuple[int, ...]) -> NDArray[Any]:
    """A view as [image][channel][row][column]. Flat rows are first given `row_shape`."""
    values = block.values
    if values.ndim == 2:
        if not row_shape or values.shape[1] != math.prod(row_shape):
            raise DataError(
                f"{block.name} has {values.shape[1]:,} values a row, "
                f"which do not make an image of {spell_shape(row_shape) or 'the same shape'}"
            )
        values = values.reshape(-1, *row_shape)
    if values.ndim == 3:
        return values[:, None]
    first, last = values.shape[1], values.shape[3]
    if min(first, last) > limits.MAX_CHANNELS:
        raise DataError(
            f"{block.name} has shape {values.shape}, but the limit is {limits.MAX_CHANNELS} "
            "channels, before or after the rows and columns"
        )
    is_last = last in (1, 3) or (first not in (1, 3) and last <= first)
    return values.transpose(0, 3, 1, 2) if is_last else values


def natural_levels(blocks: list[Block]) -> Levels:
    """Values within 0 to 1 fill 0 to 255, and whole numbers within that range stay.

    Anything else goes by its extremes. The source's validation and test parts have no say.
    """
    first_part = min(int(block.parts.min()) for block in blocks)
    low, high, whole = math.inf, -math.inf, True
    for block in blocks:
        for rows in slices(block.values):
            values = block.values[rows][block.parts[rows] == first_part]
            if values.size:
                low, high = min(low, float(values.min())), max(high, float(values.max()))
                whole = whole and is_whole(values)
    if low >= 0 and 0 < high <= 1:
        return UNIT
    return BYTES if whole and low >= 0 and high <= 255 else Levels.between(low, high)


def is_whole(values: NDArray[Any]) -> bool:
    if values.dtype.kind != "f":
        return True
    return all(np.array_equal(values[rows], np.rint(values[rows])) for rows in slices(values))


def row_shape_of(block: Block, options: ReadOptions) -> tuple[int, ...]:
    if options.shape:
        return options.shape
    count = block.values.shape[1]
    if (side := math.isqrt(count)) ** 2 == count:
        return side, side
    if options.size and math.prod(options.size) == count:
        return options.size
    side = math.isqrt(count // 3)
    advice = (
        f"give --shape {side}x{side}x3 if a pixel's colours are together, else 3x{side}x{side}"
        if 3 * side**2 == count
        else "give --shape HxW, or leave other columns out with --ignore"
    )
    raise DataError(f"{block.name} has {count:,} values a row, not a square image; {advice}")
