"""Drawing an image or a signal under the map of where a model looked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from exact_boinc.reports.sheets import write_sheet
from exact_core.data.dataset import Pixels

Importance = NDArray[np.float32]

_SIDE, _SIGNAL_SIZE, _MOST_TRACES = 192, (384, 96), 16
_GLOW, _OPACITY, _INK = (255, 64, 0), 0.7, "#10151b"


def as_picture(pixels: Pixels) -> Image.Image:
    """Three channels are colour, and any other number is averaged."""
    planes = pixels.transpose(1, 2, 0) if len(pixels) == 3 else pixels.mean(axis=0)
    return Image.fromarray(planes.astype(np.uint8))


def plain_picture(pixels: Pixels) -> Image.Image:
    """Returns an image enlarged, or a signal's channels as lines."""
    channels, height, width = pixels.shape
    if min(height, width) > 1:
        scale = _SIDE / max(height, width)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        blocks = Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
        return as_picture(pixels).resize(size, blocks).convert("RGB")
    picture, traces = Image.new("RGB", _SIGNAL_SIZE, "white"), pixels.reshape(channels, -1)
    across = np.linspace(0, picture.width - 1, traces.shape[1])
    for trace in traces[:_MOST_TRACES]:
        down = (picture.height - 3) * (1 - (trace - traces.min()) / (np.ptp(traces) or 1)) + 1
        ImageDraw.Draw(picture).line(list(zip(across, down, strict=True)), _INK)
    return picture


def heat_map(pixels: Pixels, importance: Importance) -> Image.Image:
    """Returns the picture in grey, with a glow where it matters."""
    picture = plain_picture(pixels).convert("L").convert("RGB")
    values = importance.reshape(1, -1) if 1 in importance.shape else importance
    mask = Image.fromarray((255 * _OPACITY * values).astype(np.uint8))
    picture.paste(_GLOW, mask=mask.resize(picture.size, Image.Resampling.BILINEAR))
    return picture


def write_heat_maps(
    captions: Sequence[str], pixels: Pixels, importance: Importance, path: Path
) -> None:
    pairs = (
        [plain_picture(it), heat_map(it, own)] for it, own in zip(pixels, importance, strict=True)
    )
    write_sheet(list(zip(captions, pairs, strict=True)), path)
