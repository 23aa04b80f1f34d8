"""The data sets that are known by name."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from exact_core.data.dataset import ImageSet
from exact_core.errors import DataError


class Known(NamedTuple):
    """`digest` is that of the content, so it holds however the files are compressed."""

    digest: str
    url: str = ""


KNOWN = {
    "mnist-sample": Known("e6457221e8b58cfbf62d293f6f4abd320002a45dbf32c90934ca2c91e4be1c63"),
    "mnist": Known(
        "3be757784db7115ecf31da0dd3de15cf5159e78b1720f4fe7599e2e29178302e",
        "https://ossci-datasets.s3.amazonaws.com/mnist",
    ),
    "fashion-mnist": Known(
        "8efbac2d5efc95190cf2796bfbc37042db29a912cd745c2fdcbda4363f9ce332",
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


def load_known(name: str, read: Callable[[Path], ImageSet]) -> ImageSet:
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


def _checked(name: str, folder: Path, read: Callable[[Path], ImageSet]) -> ImageSet:
    images = read(folder)
    if images.digest != KNOWN[name].digest:
        raise DataError(f"the files in {folder} are not {name}: their checksum is wrong")
    return images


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
