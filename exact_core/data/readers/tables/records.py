"""A table's examples, read row by row.

The one rule for missing values: a row that lacks its label or any value is left out, and counted.
"""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_amount, check_classes
from exact_core.data.listing import Block, ImageFile, Listing
from exact_core.data.notes import counted, first_few
from exact_core.data.readers.tables.cells import (
    Cell,
    Delimited,
    Row,
    evident_mark,
    needs_mark,
    parse_number,
)
from exact_core.data.readers.tables.columns import Columns
from exact_core.data.readers.tables.header import Table, text_of
from exact_core.data.splits import PART_NAMES, Part
from exact_core.errors import DataError
from exact_core.limits import MAX_EXAMPLES

_VALUES_IN_A_BLOCK = 1 << 20
_INVISIBLE = str.maketrans("", "", "\0\N{ZERO WIDTH SPACE}\N{SOFT HYPHEN}\N{BOM}")
_DECIMAL = re.compile(r"(-?\d+)(?:[.,](\d+))?")


class _Record(NamedTuple):
    number: int
    label: str
    part: Part
    silo: str
    file: str
    values: NDArray[np.float32]


def list_records(table: Table, columns: Columns, decimal: str | None) -> Listing:
    """The paths of listed images stay as the table gives them."""
    return _RecordParser(table, columns, decimal).listing()


class _RecordParser:
    def __init__(self, table: Table, columns: Columns, decimal: str | None) -> None:
        self._path = table.grid.path
        self._table = table
        self._columns = columns
        self._decimal = decimal
        self._labels: set[str] = set()
        self._incomplete_rows: list[int] = []
        self._gaps: Counter[int] = Counter()
        self._name = lru_cache(1 << 14)(_as_seen)
        self._number = lru_cache(1 << 14)(self._parse)

    def listing(self) -> Listing:
        self._check_length()
        names, columns = self._table.names, self._columns
        others = [n for n in (columns.label, columns.part, *columns.ignored) if n is not None]
        listing = Listing(
            columns=tuple(names[place] for place in columns.values if self._table.has_header),
            other_columns=tuple(names[place] for place in others),
        )
        records = self._records()
        block_rows = 1 + _VALUES_IN_A_BLOCK // max(len(columns.values), 256)
        while some := list(itertools.islice(records, block_rows)):
            if columns.file is None:
                listing.blocks.append(self._block(some))
            else:
                listing.files += (
                    ImageFile(_listed_path(row.file), row.label, row.part) for row in some
                )
            if columns.silo is not None:
                listing.silo_keys += [record.silo for record in some]
        _respell_numeric_labels(listing, self._labels)
        if rows := self._incomplete_rows:
            gaps = [f"{names[place]!r} ({count:,})" for place, count in self._gaps.most_common()]
            listing.skipped.append(
                f"{self._path}: left out {counted(len(rows), 'row')} with missing values "
                f"({first_few(rows)}); the gaps are in {first_few(gaps)}"
            )
        return listing

    def _check_length(self) -> None:
        grid, above = self._table.grid, self._table.first_row - 1
        if isinstance(grid, Delimited):
            rows = grid.count_lines(above + MAX_EXAMPLES + 1) - above
            check_amount(rows, len(self._columns.values))

    def _records(self) -> Iterator[_Record]:
        columns = self._columns
        text_places = columns.label, columns.silo, columns.file
        for count, row in enumerate(self._table, 1):
            check_amount(count, len(columns.values))
            texts = ["" if n is None else text_of(row.cells[n]) for n in text_places]
            gaps = [
                n for n, text in zip(text_places, texts, strict=True) if n is not None and not text
            ]
            values = np.empty(0, np.float32) if gaps else self._values(row)
            gaps += [columns.values[n] for n in np.isnan(values).nonzero()[0].tolist()]
            if gaps:
                self._incomplete_rows.append(row.number)
                self._gaps.update(gaps)
                continue
            label, silo, file = self._name(texts[0]), self._name(texts[1]), texts[2]
            self._labels.add(label)
            check_classes(len(self._labels))
            yield _Record(row.number, label, self._part(row), silo, file, values)

    def _values(self, row: Row) -> NDArray[np.float32]:
        places = self._columns.values
        numbers = list(map(self._number, map(row.cells.__getitem__, places)))
        values = np.array(numbers, np.float32)
        if np.isnan(values).any() and None in numbers:
            place = places[numbers.index(None)]
            if sum(bool(text_of(cell)) for cell in row.cells) > 1:  # Else it is a footnote.
                raise self._error(
                    row,
                    place,
                    "is not a number; mend it, or leave the column out with "
                    f"--ignore {self._table.names[place]!r}",
                )
        return values

    def _parse(self, cell: Cell) -> float | None:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            return parse_number(cell, self._decimal_mark)
        return parse_number(cell, ".")

    @cached_property
    def _decimal_mark(self) -> str:
        """One for the whole table. It is looked for only once a cell needs it."""
        if mark := self._decimal or evident_mark(cell for *_, cell in self._value_cells()):
            return mark
        grid = self._table.grid
        points_are_usual = not (isinstance(grid, Delimited) and grid.delimiter == ";")
        for row, place, cell in self._value_cells():
            if needs_mark(cell) and ("," in str(cell) or not points_are_usual):
                raise self._error(
                    row, place, "may hold thousands or decimals; give --decimal . or --decimal ,"
                )
        return "."

    def _value_cells(self) -> Iterator[tuple[Row, int, Cell]]:
        for row in self._table:
            yield from ((row, place, row.cells[place]) for place in self._columns.values)

    def _part(self, row: Row) -> Part:
        if (place := self._columns.part) is None:
            return Part.TRAINING
        if (name := text_of(row.cells[place]).lower()) not in PART_NAMES:
            raise self._error(row, place, "is not train, val or test; mend it, or use --ignore")
        return PART_NAMES[name]

    def _block(self, records: list[_Record]) -> Block:
        values = np.stack([record.values for record in records])
        as_bytes = values.clip(0, 255).astype(np.uint8)
        return Block(
            str(self._path),
            as_bytes if np.array_equal(as_bytes, values) else values,  # A quarter of the memory.
            [record.label for record in records],
            np.array([record.part for record in records], np.uint8),
            [record.number for record in records],
        )

    def _error(self, row: Row, place: int, problem: str) -> DataError:
        where = f"{self._path}, row {row.number}, column {self._table.names[place]!r}"
        return DataError(f"{where}: {text_of(row.cells[place])[:60]!r} {problem}")


def _listed_path(text: str) -> Path:
    """Whatever system wrote the list, and whatever this one's locale."""
    return Path(os.fsdecode(text.replace("\\", "/").encode()))


def _as_seen(name: str) -> str:
    """Names that a spreadsheet shows alike are the same name."""
    return " ".join(name.translate(_INVISIBLE).split())


def _respell_numeric_labels(listing: Listing, labels: set[str]) -> None:
    """If all labels are numbers, 1,5 is 1.5 and 2.0 is 2, as they would be in a workbook."""
    spelling = {}
    for label in labels:
        if not (match := _DECIMAL.fullmatch(label)):
            return
        whole, fraction = match.groups("")
        spelling[label] = f"{whole}.{fraction}" if fraction.strip("0") else whole
    listing.files = [file._replace(label=spelling[file.label]) for file in listing.files]
    for block in listing.blocks:
        if block.labels:
            block.labels[:] = map(spelling.__getitem__, block.labels)
