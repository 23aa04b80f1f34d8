"""One image file, decoded by Pillow as a viewer would show it."""

import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from exact_core.data.bounds import MAX_FILE_PIXELS
from exact_core.errors import DataError
from exact_core.genome.genes import Shape

_FORMATS = "PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM"
_QUARTER_TURNS = 5, 6, 7, 8


class UnreadableError(DataError):
    """One file cannot be decoded; the others may be fine."""


class Header(NamedTuple):
    """What a file's header tells. `deep` is more than 8 bits."""

    shape: Shape
    deep: bool


class Picture(NamedTuple):
    """`values` are [channel][row][column]; `changes` complete "N images were ..."."""

    values: NDArray[Any]
    changes: list[str]


def read_header(path: Path) -> Header:
    with _opened(path) as image:
        width, height = image.size
        # The base class's method reads only the header. TIFF's size is already the turned one.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        if orientation in _QUARTER_TURNS and image.format != "TIFF":
            width, height = height, width
        shape = Shape(1 if _is_grey(image) else 3, height, width)
        return Header(shape, _is_deep_grey(image) or _is_deep_colour(image))


def read_picture(path: Path) -> Picture:
    with _opened(path) as image:
        changes = []
        if getattr(image, "is_animated", False) and image.format != "MPO":
            changes.append("read from the first of several frames")
        is_grey, is_deep_colour = _is_grey(image), _is_deep_colour(image)
        if image.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
            changes.append("turned upright by the EXIF orientation")
            ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data and not _is_deep_grey(image):
            changes.append("laid on white where transparent")
        if is_deep_colour:
            values = _on_white(np.asarray(image, np.uint16) << 8 | _low_bytes(path))
        elif _is_deep_grey(image):
            values = np.asarray(image)
        else:
            values = np.asarray(_flattened(image).convert("L" if is_grey else "RGB"))
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinity")
        return Picture(np.atleast_3d(values).transpose(2, 0, 1), changes)


def _flattened(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _on_white(values: NDArray[Any]) -> NDArray[Any]:
    if values.shape[2] == 3:
        return values
    darkness = (65535 - values[..., :3]).astype(np.uint32) * values[..., 3:]
    return np.asarray(65535 - (darkness + 32767) // 65535, np.uint16)


def _low_bytes(path: Path) -> NDArray[np.uint8]:
    """Of 16-bit colour Pillow keeps the high bytes, or the low ones if told the other order."""
    with _opened(path) as image:
        mode, order = _raw_mode(image).split(";16")
        is_big = order == "B" or (order == "N" and sys.byteorder == "big")
        swapped = f"{mode};16{'L' if is_big else 'B'}"
        image.tile = [
            tile._replace(
                args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
            )
            for tile in image.tile
        ]
        return np.asarray(ImageOps.exif_transpose(image))


def _raw_mode(image: ImageFile) -> str:
    """How the file lays out its samples. Pillow forgets it once they are loaded."""
    arguments = image.tile[0].args if image.tile else None
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _is_deep_colour(image: ImageFile) -> bool:
    return _raw_mode(image).startswith(("RGB;16", "RGBA;16"))


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = image.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile]:
    too_large = f"{path} is over the limit of {MAX_FILE_PIXELS:,} pixels"
    try:
        # Pillow warns of odd metadata, and of sizes that are checked here.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_FILE_PIXELS:
                raise DataError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise DataError(too_large) from None
    except UnidentifiedImageError:
        raise UnreadableError(f"could not read {path}: it is not an image") from None
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableError(f"could not read {path}: {cause}") from None
