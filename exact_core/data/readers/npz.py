"""NumPy's .npz and .npy files. Nothing is unpickled."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from exact_core.data.bounds import check_amount
from exact_core.data.listing import Block, Listing
from exact_core.data.notes import first_few
from exact_core.data.options import Request
from exact_core.data.sources import Location
from exact_core.data.splits import PART_NAMES, Part, part_named_in
from exact_core.errors import DataError

_ROLES = {
    **dict.fromkeys(["x", "images", "image", "imgs", "data", "features", "arr_0"], "values"),
    **dict.fromkeys(["y", "labels", "label", "target", "targets", "arr_1"], "labels"),
}


def read_npy(location: Location, request: Request) -> Listing | None:
    if not location.has_suffix(".npy"):
        return None
    path = location.path
    with _reporting_damage(path), path.open("rb") as file:
        return Listing([Block.of(str(path), _read_array(file, str(path)))])


def read_npz(location: Location, request: Request) -> Listing | None:
    if not location.has_suffix(".npz"):
        return None
    path = location.path
    with _reporting_damage(path), zipfile.ZipFile(path) as archive:

        def read(key: str) -> NDArray[Any]:
            with archive.open(f"{key}.npy") as file:
                return _read_array(file, f"{path}:{key}")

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
        role = _ROLES.get("_".join(word for word in words if word not in PART_NAMES))
        if role and (other := by_role.setdefault((part, role), key)) != key:
            raise DataError(f"{path} holds both {other} and {key}; keep one of them")
    return by_role


def _read_array(file: IO[bytes], name: str) -> NDArray[Any]:
    is_first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise DataError(f"{name} holds pickled objects; save it as an array of numbers or strings")
    check_amount(shape[0] if shape else 1, math.prod(shape[1:]))
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged, or is not a NumPy file: {error}") from None
