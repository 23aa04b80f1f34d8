"""What each column of a table is for."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from exact_core.data.notes import first_few
from exact_core.data.options import ReadOptions
from exact_core.data.tables.header import USUAL_LABEL_NAMES, Table, key_of, names_an_image
from exact_core.errors import DataError

_PART_COLUMNS = ("split", "subset")
_NAMELESS = re.compile(r"|unnamed: \d+")


class Wanted(NamedTuple):
    """`unless_absent` are columns to leave out if the table has them."""

    labels: bool = True
    silo_column: str | None = None
    unless_absent: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Columns:
    """Places in a row. A table has either a `file` column or `values`."""

    label: int | None
    part: int | None
    silo: int | None
    file: int | None
    values: list[int]
    ignored: list[int]
    nameless: list[int]


def assign_columns(table: Table, options: ReadOptions, wanted: Wanted) -> Columns:
    keys = list(map(key_of, table.names))
    nameless = [place for place, key in enumerate(keys) if _NAMELESS.fullmatch(key)]
    counts = Counter(key for key in keys if not _NAMELESS.fullmatch(key))
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise DataError(f"{table.grid.path} has more than one column named {first_few(repeated)}")

    place_of = table.place_of
    ignored = list(map(place_of, options.ignore))
    ignored += [place_of(name) for name in wanted.unless_absent if key_of(name) in keys]
    silo = place_of(wanted.silo_column) if wanted.silo_column else None
    free = {key: place for place, key in enumerate(keys) if place not in (*ignored, silo)}
    label = place_of(options.label) if options.label else _usual_label(table, free, wanted)
    part = next((free[key] for key in _PART_COLUMNS if key in free and free[key] != label), None)

    taken = {label, part, silo, *ignored, *nameless}
    values = [place for place in range(len(keys)) if place not in taken]
    if not values:
        raise DataError(f"{table.grid.path} has no column of numbers or of image files")
    file = _file_column(table, values)
    return Columns(
        label=label,
        part=part,
        silo=silo,
        file=file,
        values=values if file is None else [],
        ignored=ignored,
        nameless=nameless,
    )


def _usual_label(table: Table, free: dict[str, int], wanted: Wanted) -> int | None:
    usual = [key for key in USUAL_LABEL_NAMES if key in free]
    if "label" in usual or len(usual) == 1:
        return free[usual[0]]
    if not wanted.labels:
        return None
    raise DataError(
        f"{table.grid.path}: name the label column with --label; "
        f"the columns are {first_few(table.names, 12)}"
    )


def _file_column(table: Table, places: list[int]) -> int | None:
    for place in places:
        cells = [row.cells[place] for row in table.sample[:9] if place < len(row.cells)]
        if 2 * sum(map(names_an_image, cells)) > len(cells):
            return place
    return None
