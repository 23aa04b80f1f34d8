"""What each column of a table is for."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from exact_core.data.notes import first_few
from exact_core.data.options import Request
from exact_core.data.preprocessing import Preprocessing
from exact_core.data.readers.tables.cells import is_number
from exact_core.data.readers.tables.header import (
    USUAL_LABEL_NAMES,
    Table,
    key_of,
    names_an_image,
    text_of,
)
from exact_core.data.sources import images_under
from exact_core.errors import DataError

_PART_COLUMNS = ("split", "subset")
_ID_COLUMN = re.compile(r"\b(id|image|file)")
_NUMBERED = re.compile(r"(\D*)(\d{1,9})")
_NAMELESS = re.compile(r"|unnamed: \d+")


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Places in a row. A table has either a `file` column or `values`.

    The `ignored`, the `nameless` and the `text` beside pixels are left out.
    """

    label: int | None = None
    part: int | None = None
    silo: int | None = None
    file: int | None = None
    values: Sequence[int]
    ignored: Sequence[int] = ()
    nameless: Sequence[int] = ()
    text: Sequence[int] = ()


def assign_columns(table: Table, request: Request) -> Columns:
    options, silo_column, trained_on = request
    keys = list(map(key_of, table.names))
    nameless = [place for place, key in enumerate(keys) if _NAMELESS.fullmatch(key)]
    counts = Counter(key for key in keys if not _NAMELESS.fullmatch(key))
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise DataError(f"{table.grid.path} has more than one column named {first_few(repeated)}")

    if trained_on and (known := _known_pixels(table, trained_on)):
        return Columns(values=known)

    ignored = list(map(table.place_of, options.ignore))
    ignored += _known_others(table, trained_on) if trained_on else []
    silo = table.place_of(silo_column) if silo_column else None
    free = {key: place for place, key in enumerate(keys) if place not in (*ignored, silo)}
    label = table.place_of(options.label) if options.label else _usual_label(free)
    part = next((free[key] for key in _PART_COLUMNS if key in free and free[key] != label), None)

    taken = {label, part, silo, *ignored, *nameless}
    values = [place for place in range(len(keys)) if place not in taken]
    file = _file_column(table, values)
    if label is None and request.needs_labels:
        if file is None or len(values) != 2:
            raise DataError(
                f"{table.grid.path}: name the label column with --label; "
                f"the columns are {first_few(table.names, 12)}"
            )
        [label] = set(values) - {file}
    if not values:
        raise DataError(f"{table.grid.path} has no column of numbers or of image files")
    text = _text_beside_pixels(table, values) if file is None else []
    values = [place for place in values if place not in text] if file is None else []
    return Columns(
        label=label if request.needs_labels else None,
        part=part if request.needs_labels else None,
        silo=silo,
        file=file,
        values=_in_numbered_order(table, values),
        ignored=ignored,
        nameless=nameless,
        text=text,
    )


def are_pixels(names: Sequence[str], count: int) -> bool:
    """Whether `count` columns make a square of 4x4 or more, and their `names` only number them."""
    stems = {re.sub(r"\d+", "", name.lower()) for name in names}
    return len(stems) <= 1 and count >= 16 and math.isqrt(count) ** 2 == count


def _text_beside_pixels(table: Table, places: list[int]) -> list[int]:
    """Beside features, text may be a category that matters, so there it is refused instead."""
    numeric = [place for place in places if any(map(is_number, table.sample_of(place)))]
    if not are_pixels([table.names[place] for place in numeric], len(numeric)):
        return []
    return sorted(set(places) - set(numeric))


def _known_pixels(table: Table, trained_on: Preprocessing) -> list[int]:
    """The training table's columns, in its order. Empty if this table has none of their names."""
    names = trained_on.columns.splitlines() if table.has_header else []
    lacking = [name for name in names if key_of(name) not in table.places]
    if len(lacking) == len(names):
        return []
    if lacking:
        raise DataError(f"{table.grid.path} lacks the model's columns {first_few(lacking)}")
    return list(map(table.place_of, names))


def _known_others(table: Table, trained_on: Preprocessing) -> list[int]:
    """The training table's label and ignored columns, where this table has them too."""
    if not table.has_header and len(table.names) == math.prod(trained_on.row_axes):
        return []
    keys = map(key_of, trained_on.other_columns.splitlines())
    return [table.places[key] for key in keys if key in table.places]


def _usual_label(free: dict[str, int]) -> int | None:
    usual = [key for key in USUAL_LABEL_NAMES if key in free]
    return free[usual[0]] if "label" in usual or len(usual) == 1 else None


def _file_column(table: Table, places: list[int]) -> int | None:
    def lists_images(place: int) -> bool:
        cells = table.sample_of(place)[:9]
        return 2 * sum(map(names_an_image, cells)) > len(cells)

    found = list(filter(lists_images, places))
    if len(found) > 1:
        raise DataError(
            f"{table.grid.path} lists images in the columns "
            f"{first_few([table.names[place] for place in found])}; --ignore all but one"
        )
    if not found and len(places) == 1 and _holds_ids_of_images(table, places[0]):
        return places[0]
    return found[0] if found else None


def _holds_ids_of_images(table: Table, place: int) -> bool:
    """File names without their suffix."""
    ids = set(map(text_of, table.sample_of(place)))
    if all(map(is_number, ids)) and not _ID_COLUMN.search(key_of(table.names[place])):
        return False
    return any(path.stem in ids for path in images_under(table.grid.path.parent, []))


def _in_numbered_order(table: Table, places: list[int]) -> list[int]:
    """pixel10 belongs after pixel9, even if a program has sorted the columns as text."""
    matches = [_NUMBERED.fullmatch(table.names[place]) for place in places]
    numbered = [(match[1].lower(), int(match[2])) for match in matches if match]
    if len(numbered) < len(places) or len({stem for stem, _ in numbered}) > 1:
        return places
    return [place for _, place in sorted(zip(numbered, places, strict=True))]
