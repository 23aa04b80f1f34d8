"""A few images of each class, as a network will see them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from exact_boinc.reports.sheets import write_sheet
from exact_core.data.dataset import ImageSet, Pixels
from exact_core.data.notes import counted
from exact_core.data.summary import label_counts

_MOST_CLASSES = 100
_TILES_IN_A_ROW = 16
_TILE_SIDE = 64


def write_contact_sheet(data: ImageSet, path: Path) -> None:
    counts = [*label_counts(data).values()][:_MOST_CLASSES]
    rows = [_row(data, number, count) for number, count in enumerate(counts)]
    if more := len(data.labels) - len(rows):
        rows.append((f"and {counted(more, 'more class', 'more classes')}", []))
    write_sheet(rows, path)


def _row(data: ImageSet, number: int, size: int) -> tuple[str, list[Image.Image]]:
    """Returns a class's caption and tiles, spread evenly over it so that all its parts show."""
    members, channels = _members(data, number, size), data.shape.channels
    are_bands = channels not in (1, 3)
    shown = np.linspace(0, channels - 1, min(channels, _TILES_IN_A_ROW)).round().astype(int)
    count = min(_TILES_IN_A_ROW // (len(shown) if are_bands else 1), len(members))
    chosen = members[np.linspace(0, len(members) - 1, count).round().astype(int)]
    label = " ".join(data.labels[number].split())[:80]
    place = "" if label.isascii() else f"class {number + 1}, "  # The font has few other letters.
    caption = f"{label} ({place}{counted(len(members), 'image')})"
    some = f"{len(shown)} of " if len(shown) < channels else ""
    caption += f", each with {some}its {channels} channels side by side" if are_bands else ""
    return caption, [_tile(data.pixels[member, shown]) for member in chosen]


def _members(data: ImageSet, number: int, count: int) -> NDArray[np.intp]:
    """Returns a class's or a label's examples, or an output's from the lowest to the highest."""
    if data.targets is None:
        return np.flatnonzero(data.classes == number)
    values = data.targets[:, number]
    return np.argsort(np.nan_to_num(values, nan=-np.inf), kind="stable")[len(values) - count :]


def _tile(pixels: Pixels) -> Image.Image:
    """Returns the image enlarged pixel by pixel, or shrunk."""
    channels, height, width = pixels.shape
    planes = pixels.transpose(1, 2, 0) if channels == 3 else np.hstack(list(pixels))
    image, longest = Image.fromarray(planes), max(height, width)
    scale = max(_TILE_SIDE // longest, 1) if longest <= 2 * _TILE_SIDE else 2 * _TILE_SIDE / longest
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return image.resize(size, Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX)
