"""Finding the image files that a table lists."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path

from exact_core.data.contents import Contents, ImageFile
from exact_core.data.notes import counted
from exact_core.data.readers.folders import images_under
from exact_core.errors import DataError

_Ending = tuple[str, ...]


def listed_path(text: str) -> Path:
    """Whatever system wrote the list, and whatever this one's locale."""
    return Path(os.fsdecode(text.replace("\\", "/").encode()))


def find_listed_images(contents: Contents, folder: Path) -> None:
    """Paths start at the table's `folder`. If none leads to a file, the images are sought below it.

    Lists often give bare names or ids, or the paths of the computer on which they were made.
    """
    listed = contents.files
    contents.files = [file._replace(path=_as_stored(folder / file.path)) for file in listed]
    if not listed or any(file.path.is_file() for file in contents.files):
        return
    index, found = _Index(folder), 0
    for place, file in enumerate(listed):
        if path := index.only_match(file.path):
            contents.files[place] = ImageFile(path, file.label, file.part)
            found += 1
    contents.notes.append(f"found {counted(found, 'listed image')} by name, below {folder}")


def _as_stored(path: Path) -> Path:
    """Files that come from macOS may have each accent apart from its letter."""
    decomposed = Path(unicodedata.normalize("NFD", str(path)))
    return decomposed if decomposed != path and decomposed.exists() else path


class _Index:
    def __init__(self, folder: Path) -> None:
        self._whole: dict[_Ending, list[Path]] = defaultdict(list)
        self._ending_in: dict[_Ending, list[Path]] = defaultdict(list)
        for path in images_under(folder, []):
            for spelling in path, path.with_suffix(""):
                endings = _endings(spelling.relative_to(folder))
                self._whole[endings[0]].append(path)
                for ending in endings:
                    self._ending_in[ending].append(path)

    def only_match(self, listed: Path) -> Path | None:
        """The image whose path ends in the listed one, or in whose path the listed one ends."""
        whole, *shorter = _endings(listed)
        candidates = self._ending_in.get(whole), *map(self._whole.get, shorter)
        matches: list[Path] = next(filter(None, candidates), [])
        if len(matches) > 1:
            raise DataError(
                f"the listed image {listed} may be {matches[0]} or {matches[1]}; "
                "give its folder in the list"
            )
        return matches[0] if matches else None


def _endings(path: Path) -> list[_Ending]:
    """Longest first, and in any letter case."""
    names = tuple(unicodedata.normalize("NFC", path.as_posix()).casefold().split("/"))
    return [names[start:] for start in range(len(names))]
