"""One image file, decoded as a viewer would show it."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from exact_core.data.bounds import MAX_FILE_PIXELS
from exact_core.errors import DataError
from exact_core.genome.graph import Shape

_FORMATS = "PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM"
_QUARTER_TURNS = 5, 6, 7, 8


class UnreadableError(DataError):
    """One file cannot be decoded; the others may be fine."""


class Outline(NamedTuple):
    """What a file's header tells. `deep` is more than 8 bits."""

    shape: Shape
    deep: bool


class Decoded(NamedTuple):
    """`values` are [channel][row][column]; `changes` complete "N images were ..."."""

    values: NDArray[Any]
    changes: list[str]


def outline(path: Path) -> Outline:
    with _opened(path) as image:
        width, height = image.size
        # The base class's method reads only the header. TIFF's size is already the turned one.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        if orientation in _QUARTER_TURNS and image.format != "TIFF":
            width, height = height, width
        return Outline(Shape(1 if _is_grey(image) else 3, height, width), _is_deep(image))


def decode(path: Path) -> Decoded:
    with _opened(path) as file:
        changes = []
        if getattr(file, "is_animated", False) and file.format != "MPO":
            changes.append("read from the first of several frames")
        if file.getexif().get(ExifTags.Base.Orientation, 1) in range(2, 9):
            changes.append("turned upright by the EXIF orientation")
            ImageOps.exif_transpose(file, in_place=True)
        image: Image.Image = file
        if not _is_deep(image):
            mode = "L" if _is_grey(image) else "RGB"
            if image.has_transparency_data:
                changes.append("laid on white where transparent")
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            image = image.convert(mode)
        values = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinity")
        return Decoded(values, changes)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _is_grey(image: Image.Image) -> bool:
    if image.mode in ("P", "PA"):
        palette = image.getpalette() or []
        return palette[0::3] == palette[1::3] == palette[2::3]
    return Image.getmodebase(image.mode) == "L"


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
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
