"""The data sets that are known by name."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from exact_core.data.contents import Contents
from exact_core.errors import DataError


class Known(NamedTuple):
    """`digest` is that of the content, so it holds however the files are compressed."""

    digest: str
    url: str = ""


KNOWN = {
    "mnist-sample": Known("99cf3304cc6c90f32d9692be9faec2bf24aead50438abda6d00a12d5b08a3ffa"),
    "mnist": Known(
        "7f28485e6583c22c5ec1e0a32c924245fb60f444d09fddf22f6a63d5fd094568",
        "https://ossci-datasets.s3.amazonaws.com/mnist",
    ),
    "fashion-mnist": Known(
        "15bc3407aff0829e9f958f68a6b893829b173e154da0555894e591a7a7e9cfd4",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion",
    ),
}
FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
SYSTEM_FOLDER = Path("/usr/share/datasets")


def read_known(name: str, read: Callable[[Path], Contents]) -> Contents:
    """From the package, $EXACT_DATA, the system's folder or the cache, which a download fills."""
    roots = [Path(__file__).parent, os.environ.get("EXACT_DATA"), SYSTEM_FOLDER]
    for folder in (Path(root, name) for root in roots if root):
        if folder.is_dir():
            return _checked(name, folder, read)
    folder = _download(name)
    try:
        return _checked(name, folder, read)
    except DataError as error:
        for file in FILES:
            (folder / file).unlink()
        raise DataError(f"{error}; the files are now removed, so try again") from None


def _checked(name: str, folder: Path, read: Callable[[Path], Contents]) -> Contents:
    contents = read(folder)
    if content_digest(contents) != KNOWN[name].digest:
        raise DataError(f"the files in {folder} are not {name}: their checksum is wrong")
    return contents


def content_digest(contents: Contents) -> str:
    digest = hashlib.sha256()
    for block in contents.blocks:
        digest.update(f"{block.values.shape} {' '.join(block.labels or ())}".encode())
        digest.update(block.values.ravel().data)
    return digest.hexdigest()


def _download(name: str) -> Path:
    import pooch

    mirror = os.environ.get("EXACT_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}" if mirror else KNOWN[name].url
    folder = Path(pooch.os_cache("exact-boinc"), name)
    cache = pooch.Pooch(folder, f"{url}/", registry=dict.fromkeys(FILES))
    try:
        for file in FILES:
            cache.fetch(file)
    except (OSError, ValueError) as error:
        raise DataError(
            f"{name} is not on this machine, and its download from {url} failed ({error}). "
            f"Put its four IDX files in a folder {name}, and set EXACT_DATA to that folder's parent"
        ) from None
    return folder
