"""Which of a table's columns gives the images, and which their labels if none is called so."""

import re
from collections.abc import Sequence

from exact_core.data.notes import first_few
from exact_core.data.numerals import Cell, is_number, parse_number
from exact_core.data.readers.tables.header import Table, key_of, names_an_image, text_of
from exact_core.data.readers.tables.image_index import ImageIndex
from exact_core.data.splits import words_in
from exact_core.errors import DataError

_IMAGE_WORDS = {"image", "images", "img", "file", "filename", "fname", "photo", "picture"}
_ID_WORDS = {"id", "imageid", "name", "index", "code"}
_FOLDER_WORDS = {"path", "pathname", "folder", "dir", "directory"}
# Label Studio's names, and others that are usual in lists of images.
_LABEL_NAMES = (
    *("choice", "annotations.result.value.choices"),
    *("class name", "classname", "label name", "class id", "classid", "label id"),
)
_FEWEST_PACKED = 16


def packed_cells(cell: Cell) -> list[str]:
    """Return the numbers in a cell such as "0 12 255" or "[0, 12, 255]"."""
    return re.sub(r"[][,;]", " ", str(cell)).split()


def mark_in(cell: Cell) -> int | None:
    """Return the 0 or 1 in a one-hot column's cell. A blank is 0, and anything else is None."""
    number = parse_number(str(cell).replace(",", "."), ".") if text_of(cell) else 0
    return int(number) if number in (0, 1) else None


def find(
    table: Table, places: list[int], asked: str | None, index: ImageIndex
) -> tuple[int | None, int | None]:
    """Return the column of files and the column of packed pixels, of which one at most exists."""
    if asked:
        place = table.place_of(asked)
        return (None, place) if _packs_pixels(table, place) else (place, None)
    if found := [place for place in places if _lists_images(table, place)]:
        return _only(table, found), None
    if found := [place for place in places if _packs_pixels(table, place)]:
        return None, _only(table, found)
    # Numbers may fit by chance, so a column that is named for images counts first.
    for words in _IMAGE_WORDS, _ID_WORDS, None:
        named = [place for place in places if _may_hold_ids(table, place, words, places)]
        ids = {place: set(map(text_of, table.sample_of(place))) for place in named}
        if found := [it for it in named if index.has_most(ids[it], nearby=len(places) > 1)]:
            return _only(table, found), None
    return None, None


def folder_of(table: Table, file: int, places: Sequence[int]) -> int | None:
    """Return the column of the files' folders, such as PathName_DNA beside FileName_DNA."""
    if any("/" in str(cell) or "\\" in str(cell) for cell in table.sample_of(file)):
        return None
    words = {place: set(words_in(table.names[place])) for place in places}
    found = [
        place
        for place in places
        if place != file and words[place] & _FOLDER_WORDS and not _lists_images(table, place)
    ]
    own = set(words_in(table.names[file]))
    return max(found, key=lambda place: len(words[place] & own), default=None)


def label_among(
    table: Table, places: Sequence[int], file: int | None
) -> tuple[int | None, Sequence[int]]:
    """Return the label column, or else one for each class; neither, if that would be a guess."""
    keys = {key_of(table.names[place]): place for place in places}
    if named := [keys[name] for name in _LABEL_NAMES if name in keys]:
        return named[0], ()
    if not table.has_header:
        after = [place for place in places if file is None or place > file]
        return next(iter(after or places), None), ()
    candidates = [
        place for place in places if words_in(table.names[place]) not in (["id"], ["index"])
    ]
    if len(candidates) == 1:
        return candidates[0], ()
    binary = [place for place in candidates if _is_binary(table, place)]
    rows = zip(*map(table.sample_of, binary), strict=False)
    single = sum(sum(mark_in(cell) or 0 for cell in row) == 1 for row in rows)
    is_one_hot = len(binary) > 1 and (binary == candidates or single >= 0.9 * len(table.sample))
    return None, binary if is_one_hot else ()


def _only(table: Table, found: list[int]) -> int:
    if len(found) > 1:
        raise DataError(
            f"{table.grid.path} lists images in the columns "
            f"{first_few([table.names[place] for place in found])}; choose one with --images"
        )
    return found[0]


def _lists_images(table: Table, place: int) -> bool:
    cells = table.sample_of(place)[:9]
    return 2 * sum(map(names_an_image, cells)) > len(cells)


def _packs_pixels(table: Table, place: int) -> bool:
    first = next((cell for cell in table.sample_of(place)[:9] if cell), "")
    numbers = packed_cells(first) if len(str(first)) > _FEWEST_PACKED else []
    return len(numbers) >= _FEWEST_PACKED and all(map(is_number, numbers))


def _may_hold_ids(table: Table, place: int, words: set[str] | None, places: list[int]) -> bool:
    """Tell whether a column may hold file names without their suffix.

    Under no telling name, they must be text and come first.
    """
    if words:
        return not words.isdisjoint(words_in(table.names[place]))
    return place == places[0] and not all(map(is_number, table.sample_of(place)))


def _is_binary(table: Table, place: int) -> bool:
    """Tell whether a column holds only 0 and 1, but for a slip or two, which are named later."""
    cells = table.sample_of(place)
    marks = [mark_in(cell) for cell in cells if text_of(cell)]
    return 5 * marks.count(None) < len(marks)
