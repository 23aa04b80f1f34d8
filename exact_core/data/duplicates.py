"""Examples that are the same, or nearly so, on both sides of a split."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from exact_core.data.dataset import FeatureSet, ImageSet, Pixels
from exact_core.data.notes import counted
from exact_core.data.splits import Indices, Part, Parts, rows_of
from exact_core.errors import DataError

_MOST_CHECKED, _MOST_COMPARED = 500, 20_000
_THUMBNAIL_SIDE, _IMAGES_AT_ONCE, _QUERIES_AT_ONCE = 12, 256, 64
# A twin is this many times nearer than the neighbour of that rank, which stands for a stranger.
_TIMES_NEARER, _STRANGER_RANK = 3, 20
_SHARE_BY_CHANCE, _COUNT_BY_CHANCE = 0.01, 2
# How much accuracy the twins may give to a classifier that takes the nearest image's label.
_TOLERATED_GAIN, _DEVIATIONS = 0.05, 2


def repeated_rows(data: FeatureSet) -> Iterator[str]:
    """Yield warnings of a table's equal rows, which a federation may put on both sides."""
    hashes = (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in data.values)
    prints = np.fromiter(hashes, "S16", len(data))
    training = np.unique(prints[data.parts == Part.TRAINING])
    for part in Part.VALIDATION, Part.TEST:
        name = part.name.lower()
        if shared := int(np.isin(prints[data.parts == part], training).sum()):
            yield (
                f"duplicates: {counted(shared, 'row')} present in both training and {name} data, "
                f"which flatters the {name} accuracy"
            )
    if repeats := int(np.sum(data.parts == Part.TRAINING)) - len(training):
        yield (
            f"duplicates: {counted(repeats, 'row')} repeated within the training data; "
            "a split may put copies on both sides"
        )


def copy_notes(data: ImageSet) -> Iterator[str]:
    """Yield a note of the images that repeat another, as it is, mirrored or turned."""
    prints = data.identity.prints
    _, firsts, counts = np.unique(prints, return_index=True, return_counts=True)
    if copies := len(data) - len(firsts):
        twins = np.flatnonzero(prints == prints[firsts[counts > 1].min()])
        yield (
            f"duplicates: {counted(copies, 'image')} repeated, perhaps mirrored or turned. Such "
            f"twins stay in one part, and count as one: {data.named(twins)}"
        )


def near_duplicates(data: ImageSet, parts: Parts) -> Iterator[str]:
    """Yield a warning if held-out images look like training images without being their copies.

    Raises `DataError` if that flatters the scores, unless the user has said what the groups are.
    """
    training, *others = rows_of(parts)
    training, held_out = training[:_MOST_COMPARED], np.concatenate(others)
    held_out = held_out[:: 1 + len(held_out) // _MOST_CHECKED]
    # Within a small class the stranger would be of another, and every image would seem a twin.
    sizes = np.bincount(data.kinds[training])
    rank = min(_STRANGER_RANK, int(np.median(sizes[sizes > 0])) // 2 + 1)
    if rank < 2:
        return
    places, distances = _neighbours(
        _thumbnails(data.pixels, held_out), _thumbnails(data.pixels, training), rank
    )
    are_twins = _TIMES_NEARER * distances < distances[:, -1:]
    twins = np.flatnonzero(are_twins[:, 0])
    if len(twins) <= max(_SHARE_BY_CHANCE * len(held_out), _COUNT_BY_CHANCE):
        return
    closest = twins[distances[twins, 0].argmin()]
    pair = np.array([held_out[closest], training[places[closest, 0]]])
    found = (
        f"near-duplicates: {len(twins):,} of {counted(len(held_out), 'held-out image')} checked "
        f"have a twin among the training images, such as {data.named(pair)}"
    )
    # Mere look-alikes tell no more of an image's label than its next neighbours do.
    agree = data.kinds[training[places]] == data.kinds[held_out, None]
    gains = agree[twins, 0].astype(int) - agree[twins, are_twins[twins].argmin(axis=1)]
    beyond_luck = _DEVIATIONS * np.sqrt(np.count_nonzero(gains))
    if gains.sum() > max(_TOLERATED_GAIN * len(held_out), beyond_luck) and not data.has_told_groups:
        raise DataError(
            f"{found}. That would flatter the scores; give --group to say which images show one "
            "specimen, or --group none if they are independent"
        )
    yield f"{found}. If they show one specimen, give --group, or the scores will be too good"


def _neighbours(
    queries: NDArray[np.float32], points: NDArray[np.float32], count: int
) -> tuple[Indices, NDArray[np.float64]]:
    """Finds the places and distances of each query's nearest points, the nearest first."""
    places, squares = [], []
    others = points.astype(np.float64)  # In single precision, a twin's distance would cancel out.
    norms = np.einsum("ij,ij->i", others, others)
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        piece = queries[start : start + _QUERIES_AT_ONCE].astype(np.float64)
        table = norms - 2 * piece @ others.T + np.square(piece).sum(axis=1, keepdims=True)
        near = np.argpartition(table, count - 1)[:, :count]
        near = np.take_along_axis(near, np.take_along_axis(table, near, 1).argsort(), 1)
        places.append(near)
        squares.append(np.take_along_axis(table, near, 1))
    return np.concatenate(places), np.sqrt(np.concatenate(squares).clip(0))


def _thumbnails(pixels: Pixels, rows: Indices) -> NDArray[np.float32]:
    """Flat and standardised, so that exposure makes no difference."""

    def shrunk(images: NDArray[np.floating]) -> NDArray[np.floating]:
        for axis in 2, 3:
            side = images.shape[axis]
            starts = np.unique(np.arange(_THUMBNAIL_SIDE) * side // _THUMBNAIL_SIDE)
            sums = np.add.reduceat(images, starts, axis).swapaxes(axis, -1)
            images = (sums / np.diff(starts, append=side).astype(np.float32)).swapaxes(axis, -1)
        return images.reshape(len(images), -1)

    pieces = np.split(rows, range(_IMAGES_AT_ONCE, len(rows), _IMAGES_AT_ONCE))
    flat = np.concatenate([shrunk(pixels[piece].astype(np.float32)) for piece in pieces])
    flat -= flat.mean(axis=1, keepdims=True)
    return np.asarray(flat / flat.std(axis=1, keepdims=True).clip(1e-3))
