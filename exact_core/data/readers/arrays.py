"""Files of arrays: NumPy's, MNIST's IDX and CIFAR-10's batches. Nothing is unpickled."""

import gzip
import math
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from exact_core.data.bounds import check_amount
from exact_core.data.listing import Block, Listing
from exact_core.data.notes import first_few
from exact_core.data.options import Request
from exact_core.data.sources import IMAGE_SUFFIXES, Location
from exact_core.data.splits import PART_NAMES, Part, part_named_in
from exact_core.errors import DataError

_NPZ_ROLES = {
    **dict.fromkeys(["x", "images", "image", "imgs", "data", "features", "arr_0"], "values"),
    **dict.fromkeys(["y", "labels", "label", "target", "targets", "arr_1"], "labels"),
}
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IDX_IMAGES = re.compile(r"(?!\.)(.*)images([-._]idx)\d((?:[-._]\w+)?(?:\.gz)?)", re.IGNORECASE)
_CIFAR_RECORD = np.dtype([("label", "u1"), ("image", "u1", (3, 32, 32))])
_CIFAR_BATCH = re.compile(r"(data_batch_\d+|test_batch)\.bin")
_CIFAR_CLASSES = 10


def read_numpy(location: Location, request: Request) -> Listing | None:
    path = location.path
    try:
        if location.has_suffix(".npy"):
            with path.open("rb") as file:
                return Listing([Block.of(str(path), _npy_array(file, str(path)))])
        return _read_npz(path) if location.has_suffix(".npz") else None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged, or is not a NumPy file: {error}") from None


def _read_npz(path: Path) -> Listing:
    with zipfile.ZipFile(path) as archive:

        def read(key: str) -> NDArray[Any]:
            with archive.open(f"{key}.npy") as file:
                return _npy_array(file, f"{path}:{key}")

        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        by_role = _keys_by_role(path, keys)
        listing = Listing()
        for part in Part:
            if key := by_role.pop((part, "values"), None):
                labels = by_role.pop((part, "labels"), None)
                block = Block.of(f"{path}:{key}", read(key), read(labels) if labels else None, part)
                listing.blocks.append(block)
                keys = [other for other in keys if other not in (key, labels)]
    if not listing.blocks:
        raise DataError(
            f"{path} holds the arrays {first_few(keys) or '(none)'}; expected x and y, "
            "x_train and y_train, or train_images and train_labels"
        )
    if keys:
        listing.notes.append(f"left out these arrays: {first_few(keys)}")
    return listing


def _keys_by_role(path: Path, keys: list[str]) -> dict[tuple[Part, str], str]:
    """A key is a role, with or without a part before or after it: x, y_test, val_images."""
    by_role: dict[tuple[Part, str], str] = {}
    for key in keys:
        words = re.split(r"[-_]", key.lower())
        part = part_named_in(key) or Part.TRAINING
        role = _NPZ_ROLES.get("_".join(word for word in words if word not in PART_NAMES))
        if role and (other := by_role.setdefault((part, role), key)) != key:
            raise DataError(f"{path} holds both {other} and {key}; keep one of them")
    return by_role


def _npy_array(file: IO[bytes], name: str) -> NDArray[Any]:
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise DataError(f"{name} holds pickled objects; save it as an array of numbers or strings")
    check_amount(shape[0] if shape else 1, math.prod(shape[1:]))
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_idx(location: Location, request: Request) -> Listing | None:
    """Each file of images with the file of labels beside it. Its name says which part it is."""
    named = (path for path in location.entries if _IDX_IMAGES.fullmatch(path.name))
    paths = list(filter(Path.is_file, named))
    if not paths or location.has_suffix(".bin", *IMAGE_SUFFIXES):  # A suffix outweighs a name.
        return None
    chosen: dict[Part, Path] = {}
    for path in sorted(paths):
        part = part_named_in(path.name) or Part.TRAINING
        other = chosen.setdefault(part if len(paths) > 1 else Part.TRAINING, path)
        if path.name.removesuffix(".gz") != other.name.removesuffix(".gz"):
            raise DataError(f"{path.parent} mixes two data sets: {other.name} and {path.name}")
    pairs = sorted(chosen.items())
    return Listing(
        [Block.of(str(path), _idx_array(path), _idx_labels(path), part) for part, path in pairs]
    )


def _idx_array(path: Path) -> NDArray[Any]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            zero, code, axes = struct.unpack(">HBB", file.read(4))
            if zero or code not in _IDX_TYPES or not 1 <= axes <= 4:
                raise DataError(f"{path} is not an IDX file; if it is compressed, name it *.gz")
            shape = struct.unpack(f">{axes}I", file.read(4 * axes))
            check_amount(shape[0] or 1, math.prod(shape[1:]))
            size = math.prod(shape) * np.dtype(_IDX_TYPES[code]).itemsize
            content = file.read(size)
            if len(content) < size or file.read(1):
                raise DataError(f"{path}: its size is not what its header declares")
    except (struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged or cut short: {error}") from None
    return np.frombuffer(content, _IDX_TYPES[code]).reshape(shape)


def _idx_labels(images: Path) -> NDArray[Any] | None:
    name = _IDX_IMAGES.sub(r"\1labels\g<2>1\3", images.name).removesuffix(".gz")
    candidates = images.with_name(name), images.with_name(f"{name}.gz")
    return next((_idx_array(path) for path in candidates if path.is_file()), None)


def read_cifar(location: Location, request: Request) -> Listing | None:
    """A folder of batches, or one batch under any name."""
    batches = [path for path in location.entries if _CIFAR_BATCH.fullmatch(path.name)]
    if not (paths := [location.path] if location.has_suffix(".bin") else batches):
        return None
    size = _CIFAR_RECORD.itemsize
    check_amount(sum(path.stat().st_size for path in paths) // size, size)
    names = np.array(_cifar_labels(paths[0].with_name("batches.meta.txt")))
    blocks = []
    for path in sorted(paths):
        records = np.fromfile(path, _CIFAR_RECORD)
        if records.nbytes != path.stat().st_size or (records["label"] >= len(names)).any():
            raise DataError(f"{path} is cut short, or is not a CIFAR-10 binary batch")
        is_test = path.name == "test_batch.bin" and len(paths) > 1
        part = Part.TEST if is_test else Part.TRAINING
        blocks.append(Block.of(str(path), records["image"], names[records["label"]], part))
    return Listing(blocks)


def _cifar_labels(path: Path) -> list[str]:
    if not path.is_file():
        return list(map(str, range(_CIFAR_CLASSES)))
    lines = path.read_text("utf-8-sig", errors="backslashreplace").splitlines()
    return [line.strip() for line in lines if line.strip()]
