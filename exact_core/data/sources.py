"""Step 1: from what the user calls DATA, a known name or a path, to a place on this machine."""

import hashlib
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from exact_core.data.listing import Listing
from exact_core.data.notes import printable
from exact_core.errors import DataError

Source = str | Path

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff"),
    *(".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm"),
)
_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "desktop.ini", "thumbs.db"}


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
_KNOWN_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
SYSTEM_FOLDER = Path("/usr/share/datasets")


class Location(NamedTuple):
    """`entries` are what the folder `path` holds, or the file `path` itself.

    `given` is the path before any wrapping folders were entered. `known_as` is a key of `KNOWN`.
    """

    path: Path
    entries: list[Path]
    given: Path
    known_as: str | None
    downloaded: bool

    def has_suffix(self, *suffixes: str) -> bool:
        return self.path.name.lower().endswith(suffixes) and not self.path.is_dir()

    def verify(self, listing: Listing) -> None:
        if self.known_as and _content_digest(listing) != KNOWN[self.known_as].digest:
            raise DataError(
                f"the files in {self.given} are not {self.known_as}: their checksum is wrong"
            )

    @contextmanager
    def discarding_bad_download(self) -> Iterator[None]:
        """A bad download would otherwise stay in the cache for good. The user's files are kept."""
        try:
            yield
        except DataError as error:
            if not self.downloaded:
                raise
            for file in _KNOWN_FILES:
                (self.given / file).unlink()
            raise DataError(f"{error}; the files are now removed, so try again") from None


def find_source(source: Source) -> Location:
    """A known name is sought in the package, $EXACT_DATA, the system's folder and the cache."""
    if isinstance(source, str) and source in KNOWN:
        roots = [Path(__file__).parent, os.environ.get("EXACT_DATA"), SYSTEM_FOLDER]
        for folder in (Path(root, source) for root in roots if root):
            if folder.is_dir():
                return _locate(folder, source)
        return _locate(_download(source), source, downloaded=True)
    if not source or not Path(source).exists():
        raise DataError(
            f"there is no file or folder {str(source)!r}; "
            f"the data sets known by name are {', '.join(KNOWN)}"
        )
    return _locate(Path(source))


def _locate(given: Path, known_as: str | None = None, *, downloaded: bool = False) -> Location:
    path, entries = given, visible_entries(given) if given.is_dir() else [given]
    # Archives often unpack into one more folder. If that holds images, it is a class.
    while len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
        if any(map(_is_image, inner := visible_entries(entries[0]))):
            break
        path, entries = entries[0], inner
    return Location(path, entries, given, known_as, downloaded)


def _content_digest(listing: Listing) -> str:
    digest = hashlib.sha256()
    for block in listing.blocks:
        digest.update(f"{block.values.shape} {' '.join(block.labels or ())}".encode())
        digest.update(block.values.ravel().data)
    return digest.hexdigest()


def visible_entries(folder: Path) -> list[Path]:
    """Sorted, so that nothing depends on the file system."""
    entries = [
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES
    ]
    return sorted(entries, key=normal_name)


def images_under(folder: Path, others: list[Path]) -> list[Path]:
    """At any depth. Files that are not images are added to `others`."""
    images: list[Path] = []
    for path in _files_under(folder, set()):
        (images if _is_image(path) else others).append(path)
    return images


def _files_under(folder: Path, visited: set[Path]) -> Iterator[Path]:
    visited.add(folder.resolve())
    for entry in visible_entries(folder):
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in visited:
            yield from _files_under(entry, visited)


def _is_image(path: Path) -> bool:
    return path.name.lower().endswith(IMAGE_SUFFIXES)


def normal_name(path: Path) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", printable(path.name))


def _download(name: str) -> Path:
    import pooch

    mirror = os.environ.get("EXACT_MIRROR")
    url = f"{mirror.rstrip('/')}/{name}" if mirror else KNOWN[name].url
    folder = Path(pooch.os_cache("exact-boinc"), name)
    cache = pooch.Pooch(folder, f"{url}/", registry=dict.fromkeys(_KNOWN_FILES))
    try:
        for file in _KNOWN_FILES:
            cache.fetch(file)
    except (OSError, ValueError) as error:
        raise DataError(
            f"{name} is not on this machine, and its download from {url} failed ({error}). "
            f"Put its four IDX files in a folder {name}, and set EXACT_DATA to that folder's parent"
        ) from None
    return folder
