"""IDX files, the format of MNIST, plain or compressed with gzip."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exact_core import limits
from exact_core.data.splits import Part
from exact_core.errors import DataError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES = re.compile(r"(?!\.)(.*)images([-._]idx)\d([-._]\w+(?:\.gz)?)", re.IGNORECASE)
_PARTS = {"train": Part.TRAINING, "val": Part.VALIDATION, "t10k": Part.TEST, "test": Part.TEST}


def holds_idx_images(path: Path) -> bool:
    return bool(_IMAGES.fullmatch(path.name)) and path.is_file()


def read_idx(path: Path) -> NDArray[Any]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            zero, code, axes = struct.unpack(">HBB", file.read(4))
            if zero or code not in _TYPES or not 1 <= axes <= 4:
                raise DataError(f"{path} is not an IDX file")
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            size = math.prod(shape) * np.dtype(_TYPES[code]).itemsize
            if shape[0] > limits.MAX_EXAMPLES or size > limits.MAX_PACK_BYTES:
                raise DataError(f"{path} is too large")
            content = file.read(size)
            if len(content) < size or file.read(1):
                raise DataError(f"{path}: its size is not what its header declares")
    except (struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged or cut short: {error}") from None
    return np.frombuffer(content, _TYPES[code]).reshape(shape)


def idx_files(folder: Path) -> dict[Part, tuple[Path, Path]]:
    """The image file and the label file of each part."""
    found: dict[Part, tuple[Path, Path]] = {}
    for images in sorted(filter(holds_idx_images, folder.iterdir())):
        named = (part for word, part in _PARTS.items() if word in images.name.lower())
        part = next(named, Part.TRAINING)
        if part not in found:
            found[part] = images, _labels_beside(images)
        elif images.name != f"{found[part][0].name}.gz":
            raise DataError(f"{folder} holds both {found[part][0].name} and {images.name}")
    return found


def _labels_beside(images: Path) -> Path:
    name = _IMAGES.sub(r"\1labels\g<2>1\3", images.name).removesuffix(".gz")
    for labels in images.with_name(name), images.with_name(f"{name}.gz"):
        if labels.is_file():
            return labels
    raise DataError(f"{images} has no label file {name} beside it")
