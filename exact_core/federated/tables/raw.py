"""A table's cells as they stand in its file, column by column."""

import hashlib
import json
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from exact_core.data import suffixes
from exact_core.data.bounds import check_amount
from exact_core.data.notes import first_few
from exact_core.data.numerals import MISSING, NO_WORD, Cell, needs_mark, parse_number
from exact_core.data.options import ReadOptions, Request
from exact_core.data.readers.tables.columns import (
    PART_COLUMNS,
    are_pixels,
    assign_columns,
    is_nameless,
)
from exact_core.data.readers.tables.conventions import decimal_mark
from exact_core.data.readers.tables.header import Table, find_table, key_of, text_of
from exact_core.data.readers.tables.image_index import ImageIndex
from exact_core.data.readers.tables.labels import as_seen
from exact_core.data.readers.tables.totals import without_totals
from exact_core.data.sources import Source, find_source
from exact_core.errors import DataError
from exact_core.federated.tables.schema import TableSchema

# Laboratories write "<0.1", and de-identified ages "> 89".
_BOUNDS = "<>=\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO} "
# Without a header, a small square number of columns says little.
_FEWEST_NAMELESS_PIXELS = 64
_PADDED = re.compile(r"0\d")
_FIRST_ROWS = 20


def is_padded(cell: Cell) -> bool:
    return bool(_PADDED.match(text_of(cell)))


def meaning_of(cell: Cell, mark: str = ".") -> str:
    """Return a key that is equal for 1 and 1.0, and whatever the letter case and spacing.

    A leading zero makes a code, so 042 is not 42.
    """
    number = parse_number(cell, mark)
    if number is None or math.isnan(number) or is_padded(cell):
        return as_seen(text_of(cell)).casefold()
    return repr(number).removesuffix(".0")


@dataclass(frozen=True)
class RawColumn:
    """A dictionary-encoded column: row n has `cells[codes[n]]`. `mark` is the decimal mark."""

    name: str
    cells: list[Cell]
    codes: NDArray[np.uint32]
    mark: str

    @cached_property
    def counts(self) -> list[int]:
        return list(map(int, np.bincount(self.codes, minlength=len(self.cells))))

    @cached_property
    def meanings(self) -> list[str]:
        return [meaning_of(cell, self.mark) for cell in self.cells]

    @cached_property
    def numbers(self) -> list[float | None]:
        """Each distinct cell's number: NaN for a gap, and None for other text."""
        bare = (cell.lstrip(_BOUNDS) if isinstance(cell, str) else cell for cell in self.cells)
        return [parse_number(cell, self.mark) for cell in bare]

    def is_gap(self, code: int) -> bool:
        return self.meanings[code] in MISSING

    @cached_property
    def filled(self) -> list[int]:
        """The codes that occur, and are no gaps."""
        return [it for it, count in enumerate(self.counts) if count and not self.is_gap(it)]

    @cached_property
    def filled_count(self) -> int:
        return sum(self.counts[it] for it in self.filled)

    @property
    def repeats(self) -> bool:
        return len(self.filled) < self.filled_count

    @cached_property
    def tally(self) -> Counter[str]:
        """How often each meaning occurs. Among words, `none` and `-` are findings."""
        found = Counter[str]()
        for meaning, count in zip(self.meanings, self.counts, strict=True):
            found[meaning] += 0 if meaning in NO_WORD else count
        return +found

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """Each row's number, or NaN."""
        return np.array(self.numbers, np.float64)[self.codes]

    def only(self, rows: NDArray[np.bool_]) -> "RawColumn":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, cells=[self.cells[it] for it in used], codes=codes.astype(np.uint32))


@dataclass(frozen=True, kw_only=True)
class RawTable:
    """A table before its schema is applied.

    `rows` are numbered as in a spreadsheet. `columns`, by their keys, are all but the labels and
    the silo, and those of `features` could be features. `split` names one that holds parts' names.
    """

    source: str
    rows: list[int]
    has_header: bool
    columns: dict[str, RawColumn]
    features: list[str]
    labels: list[RawColumn]
    silo: RawColumn | None
    split: str | None = None
    notes: list[str]

    def only(self, rows: NDArray[np.bool_]) -> "RawTable":
        if rows.all():
            return self
        return replace(
            self,
            rows=np.array(self.rows)[rows].tolist(),
            columns={key: column.only(rows) for key, column in self.columns.items()},
            labels=[column.only(rows) for column in self.labels],
            silo=self.silo and self.silo.only(rows),
        )

    def with_labels(self) -> "RawTable":
        gaps = [np.isin(it.meanings, [*NO_WORD])[it.codes] for it in self.labels]
        return self.only(~np.logical_and.reduce(gaps))

    @property
    def silo_keys(self) -> NDArray[np.object_]:
        assert self.silo
        return np.array([as_seen(text_of(it)) for it in self.silo.cells], object)[self.silo.codes]

    def fingerprints(self) -> list[str]:
        """Return digests that outlast a new format: one a new order, and one further rows."""

        def digest(table: RawTable) -> str:
            counts = [sorted(table.columns[it].tally.items()) for it in sorted(table.columns)]
            return hashlib.sha256(json.dumps(counts).encode()).hexdigest()[:12]

        return [digest(self), digest(self.only(np.arange(len(self.rows)) < _FIRST_ROWS))]


def read_features_table(
    source: Source, options: ReadOptions, silo_column: str | None = None
) -> RawTable | None:
    """Read a table of features. Return None for any other source, such as rows of pixels."""
    if options.shape or options.size or options.colour:
        return None
    with find_source(source, options) as location:
        if not (location.has_suffix(*suffixes.TABLES) and location.path.is_file()):
            return None
        table, index = find_table(location.path, options), ImageIndex(location.path.parent)
        roles = assign_columns(table, Request(options, silo_column, finds_groups=True), index)
        places = sorted((*roles.values, *roles.categories))
        names = [table.names[place] for place in roles.values]
        may_be_pixels = table.has_header or len(names) >= _FEWEST_NAMELESS_PIXELS
        if not places or (may_be_pixels and are_pixels(names, len(names))):
            return None
        labels = [*roles.targets] if roles.label is None else [roles.label]
        found = _read(str(source), table, options, places, labels, roles.silo)
        return replace(found, split=None if roles.part is None else table.names[roles.part])


def not_a_table(source: Source) -> str:
    return f"{source} is not a table that can be read; save it as CSV, .xlsx, Parquet or JSON"


def read_table_for(
    schema: TableSchema,
    source: Source,
    options: ReadOptions,
    silo_column: str | None = None,
    *,
    labelled: bool = True,
) -> RawTable:
    if options.task not in (None, schema.task):
        raise DataError(f"the schema's task is {schema.task}, not {options.task}")
    names = schema.label_columns
    names = (options.label,) if options.label and len(names) == 1 else names
    options = structs.replace(options, label=names[0])
    with find_source(source, options) as location:
        if not (location.has_suffix(*suffixes.TABLES) and location.path.is_file()):
            raise DataError(not_a_table(source))
        table = find_table(location.path, options, schema.columns if _has_names(schema) else ())
        if not (table.has_header or labelled):
            table = _without_header(table, schema)
        labels = [table.place_of(name) for name in names if labelled]
        silo = table.place_of(silo_column) if silo_column else None
        _check_unique(table, schema.columns)
        agreed = {*map(key_of, schema.columns)} - {*map(key_of, options.ignore)}
        places = [place for key, place in table.places.items() if key in agreed]
        taken = {*map(key_of, (*names, *schema.columns, *options.ignore))}
        split = next((it for it in PART_COLUMNS if it in table.places.keys() - taken), None)
        return replace(_read(str(source), table, options, places, labels, silo), split=split)


def _without_header(table: Table, schema: TableSchema) -> Table:
    """Number the columns as in training, though the label's may be gone."""
    if _has_names(schema) or not (schema.label and schema.label.isdecimal()):
        return table
    label, known = int(schema.label), {meaning_of(v) for it in schema.classes.values() for v in it}
    cells = table.sample_of(label - 1)
    is_there = all(meaning_of(it) in known or meaning_of(it) in MISSING for it in cells)
    if is_there and len(table.names) >= max(map(int, schema.columns)):
        return table
    numbers = [str(it + (it >= label)) for it in range(1, len(table.names) + 1)]
    return replace(table, names=numbers)


def _has_names(schema: TableSchema) -> bool:
    return not all(name.isdecimal() for name in schema.columns)


def _check_unique(table: Table, names: Iterable[str]) -> None:
    keys = list(map(key_of, table.names))
    if len(set(keys)) < len(keys) and (twice := [n for n in names if keys.count(key_of(n)) > 1]):
        raise DataError(f"{table.grid.path} has more than one column named {first_few(twice)}")


def _read(
    source: str,
    table: Table,
    options: ReadOptions,
    features: list[int],
    labels: list[int],
    silo: int | None,
) -> RawTable:
    named = sorted(place for key, place in table.places.items() if not is_nameless(key))
    wanted = {place for place in (*named, *features, *labels, silo) if place is not None}
    check_amount(table.quick_count(), len(wanted))
    seen: dict[int, dict[Cell, int]] = {place: {} for place in sorted(wanted)}
    codes = {place: array("I") for place in wanted}
    rows: list[int] = []
    totals: list[int] = []
    for row in without_totals(table, {0, *labels}, totals):
        rows.append(row.number)
        check_amount(len(rows), len(wanted))
        for place, known in seen.items():
            codes[place].append(known.setdefault(row.cells[place], len(known)))
    if not rows:
        raise DataError(f"{source} has no rows")

    marked = (*features, *labels)
    mark = _one_mark(table, {place: seen[place] for place in marked}, options)
    columns = {
        place: RawColumn(table.names[place], [*cells], np.array(codes[place], np.uint32), mark)
        for place, cells in seen.items()
    }
    left_out = f"{source}: left out the totals or averages in row {first_few(totals)}"
    return RawTable(
        source=source,
        rows=rows,
        has_header=table.has_header,
        columns={key_of(it.name): it for n, it in columns.items() if n not in (*labels, silo)},
        features=[key_of(table.names[place]) for place in features],
        labels=[columns[place] for place in labels],
        silo=None if silo is None else columns[silo],
        notes=[left_out] if totals else [],
    )


def _one_mark(table: Table, cells: dict[int, dict[Cell, int]], options: ReadOptions) -> str:
    """Return the decimal mark, and refuse a table with both: no row may decide for the others."""
    marked = {place: list(filter(needs_mark, known)) for place, known in cells.items()}
    mark = decimal_mark(table, [*cells], options) if any(marked.values()) else "."
    for place, numbers in () if options.decimal else marked.items():
        if strays := {cell for cell in numbers if parse_number(cell, mark) is None}:
            row = next(row for row in table if row.cells[place] in strays)
            problem = f"has another decimal mark than the {mark!r} elsewhere; mend the table"
            raise table.error(row, place, f"{problem}, or give --decimal")
    return mark
