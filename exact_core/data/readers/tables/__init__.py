"""CSV, TSV and xlsx tables, as people save them. A row holds numbers or an image file's name."""

import unicodedata
from collections import defaultdict
from pathlib import Path

from exact_core.data.listing import Listing
from exact_core.data.notes import counted, first_few
from exact_core.data.options import Request
from exact_core.data.readers.tables.cells import TABLE_SUFFIXES
from exact_core.data.readers.tables.columns import assign_columns
from exact_core.data.readers.tables.header import find_table, key_of
from exact_core.data.readers.tables.records import list_records
from exact_core.data.sources import Location, images_under
from exact_core.data.splits import PART_NAMES, Part, part_named_in
from exact_core.errors import DataError

_Ending = tuple[str, ...]


def read_table(location: Location, request: Request) -> Listing | None:
    is_table = location.has_suffix(*TABLE_SUFFIXES) and location.path.is_file()
    return _list_rows(location.path, request) if is_table else None


def read_parts(location: Location, request: Request) -> Listing | None:
    """A folder with a table for each part, such as train.csv and test.csv."""
    if not request.needs_labels or not (tables := _part_tables(location.entries)):
        return None
    whole = Listing()
    for part, path in tables:
        listing = _list_rows(path, request)
        for block in listing.blocks:
            block.parts[:] = part
        listing.files = [file._replace(part=part) for file in listing.files]
        if path == tables[0][1]:
            whole = listing
            continue
        if _layout(listing) != _layout(whole):
            raise DataError(f"{path} does not have the columns of {tables[0][1]}, in that order")
        whole.blocks += listing.blocks
        whole.files += listing.files
        whole.notes += listing.notes
        whole.skipped += listing.skipped
    return whole


def _list_rows(path: Path, request: Request) -> Listing:
    known_names = request.trained_on.columns.splitlines() if request.trained_on else []
    table = find_table(path, request.options, known_names)
    columns = assign_columns(table, request)
    listing = list_records(table, columns, request.options.decimal)
    _find_listed_images(listing, path.parent)
    if nameless := [place + 1 for place in columns.nameless]:
        listing.notes.append(f"left out each column with no name: {first_few(nameless)}")
    if text := [table.names[place] for place in columns.text]:
        listing.notes.append(f"left out the text beside the pixels: {first_few(text)}")
    return listing


def _part_tables(entries: list[Path]) -> list[tuple[Part, Path]]:
    """Empty unless there is one each for several parts, and no folder for a part."""
    tables = sorted(
        (part, entry)
        for entry in entries
        if entry.name.lower().endswith(TABLE_SUFFIXES)
        and (part := part_named_in(entry.name)) is not None
    )
    has_part_folders = any(entry.name.lower() in PART_NAMES for entry in entries)
    return tables if len(tables) == len(dict(tables)) > 1 and not has_part_folders else []


def _layout(listing: Listing) -> tuple[bool, list[str]]:
    return bool(listing.files), list(map(key_of, listing.columns))


def _find_listed_images(listing: Listing, folder: Path) -> None:
    """Paths start at the table's `folder`. If none leads to a file, the images are sought below it.

    Lists often give bare names or ids, or the paths of the computer on which they were made.
    """
    listed = listing.files
    listing.files = [file._replace(path=_as_stored(folder / file.path)) for file in listed]
    if not listed or any(file.path.is_file() for file in listing.files):
        return
    index, found = _ImageIndex(folder), 0
    for place, file in enumerate(listed):
        if path := index.only_match(file.path):
            listing.files[place] = file._replace(path=path)
            found += 1
    listing.notes.append(f"found {counted(found, 'listed image')} by name, below {folder}")


def _as_stored(path: Path) -> Path:
    """Files that come from macOS may have each accent apart from its letter."""
    decomposed = Path(unicodedata.normalize("NFD", str(path)))
    return decomposed if decomposed != path and decomposed.exists() else path


class _ImageIndex:
    """The images below a folder, by each ending of their paths, with and without the suffix."""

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
