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

from exact_core.data.bounds import check_amount
from exact_core.data.listing import Block, Listing
from exact_core.data.options import Request
from exact_core.data.sources import Location
from exact_core.data.splits import Part, part_named_in
from exact_core.errors import DataError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES = re.compile(r"(?!\.)(.*)images([-._]idx)\d((?:[-._]\w+)?(?:\.gz)?)", re.IGNORECASE)


def read_folder(location: Location, request: Request) -> Listing | None:
    paths = list(filter(_holds_images, location.entries))
    return _read_pairs(paths) if paths else None


def read_file(location: Location, request: Request) -> Listing | None:
    is_idx = _holds_images(location.path) and not location.has_suffix(".bin")  # CIFAR-10's suffix
    return _read_pairs([location.path]) if is_idx else None


def _holds_images(path: Path) -> bool:
    return bool(_IMAGES.fullmatch(path.name)) and path.is_file()


def _read_pairs(paths: list[Path]) -> Listing:
    """Each image file with the label file beside it. Its name says which part it is."""
    chosen: dict[Part, Path] = {}
    for path in sorted(paths):
        part = part_named_in(path.name) or Part.TRAINING
        other = chosen.setdefault(part if len(paths) > 1 else Part.TRAINING, path)
        if path.name.removesuffix(".gz") != other.name.removesuffix(".gz"):
            raise DataError(f"{path.parent} mixes two data sets: {other.name} and {path.name}")
    return Listing(
        [
            Block.of(str(path), _read_array(path), _labels_beside(path), part)
            for part, path in sorted(chosen.items())
        ]
    )


def _read_array(path: Path) -> NDArray[Any]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            zero, code, axes = struct.unpack(">HBB", file.read(4))
            if zero or code not in _TYPES or not 1 <= axes <= 4:
                raise DataError(f"{path} is not an IDX file; if it is compressed, name it *.gz")
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            check_amount(shape[0] or 1, math.prod(shape[1:]))
            size = math.prod(shape) * np.dtype(_TYPES[code]).itemsize
            content = file.read(size)
            if len(content) < size or file.read(1):
                raise DataError(f"{path}: its size is not what its header declares")
    except (struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged or cut short: {error}") from None
    return np.frombuffer(content, _TYPES[code]).reshape(shape)


def _labels_beside(images: Path) -> NDArray[Any] | None:
    name = _IMAGES.sub(r"\1labels\g<2>1\3", images.name).removesuffix(".gz")
    candidates = images.with_name(name), images.with_name(f"{name}.gz")
    return next((_read_array(path) for path in candidates if path.is_file()), None)
