"""A table's examples, read row by row.

The one rule for missing values: a row that lacks its label or any value is left out, and counted.
"""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_amount, check_classes, check_resized
from exact_core.data.listing import Block, ImageFile, Listing
from exact_core.data.notes import counted, first_few
from exact_core.data.numerals import MISSING, NO_WORD, Cell, is_number, needs_mark, parse_number
from exact_core.data.options import ReadOptions
from exact_core.data.progress import report_progress
from exact_core.data.readers.group_signs import names_a_group
from exact_core.data.readers.tables.cells import Row
from exact_core.data.readers.tables.columns import Columns
from exact_core.data.readers.tables.conventions import decimal_mark, part_in
from exact_core.data.readers.tables.header import Table, text_of
from exact_core.data.readers.tables.image_columns import packed_cells
from exact_core.data.readers.tables.labels import (
    INVISIBLE,
    as_seen,
    group_key,
    label_in,
    respell_numeric_labels,
)
from exact_core.data.readers.tables.totals import without_totals
from exact_core.data.splits import Part
from exact_core.data.targets import are_gaps
from exact_core.errors import DataError

_VALUES_IN_A_BLOCK = 1 << 20
_MOST_CATEGORIES = 100


class _Record(NamedTuple):
    number: int
    label: str
    part: Part
    silo: str
    group: str
    file: str
    values: NDArray[np.float32]
    categories: list[str]
    facts: tuple[tuple[str, str], ...]


def list_records(table: Table, columns: Columns, options: ReadOptions) -> Listing:
    """List a table's examples. The paths of listed images stay as the table gives them."""
    return _RecordParser(table, columns, options).listing()


class _RecordParser:
    def __init__(self, table: Table, columns: Columns, options: ReadOptions) -> None:
        self._path = table.grid.path
        self._table = table
        self._columns = columns
        self._options = options
        self._totals: list[int] = []
        self._labels: set[str] = set()
        self._incomplete_rows: list[int] = []
        self._gaps: Counter[int] = Counter()
        others = *columns.ignored, *columns.categories, *columns.values, columns.label
        named = [it for it in others if it is not None and names_a_group(table.names[it])]
        self._spare = [] if options.group else [*columns.unused, *named]
        self._fact = lru_cache(1 << 14)(self._named_cell)
        self._group = lru_cache(1 << 14)(group_key)
        self._number = lru_cache(1 << 14)(self._parse)
        self._plain_number = lru_cache(1 << 14)(partial(parse_number, mark="."))

    def listing(self) -> Listing:
        check_amount(total := self._table.quick_count(), self._width)
        check_resized(total, self._options)
        names, columns = self._table.names, self._columns
        roles = columns.label, *columns.targets, columns.part, columns.group, *columns.ignored
        others = [place for place in roles if place is not None]
        listing = Listing(
            is_table=True,
            target=names[columns.label]
            if columns.label is not None and self._table.has_header
            else "",
            columns=tuple(names[place] for place in columns.values if self._table.has_header),
            other_columns=tuple(names[place] for place in others),
            categories={names[place]: [] for place in columns.categories},
        )
        records = self._records()
        block_rows = 1 + _VALUES_IN_A_BLOCK // max(self._width, 256)
        while some := list(itertools.islice(records, block_rows)):
            if columns.file is None:
                listing.blocks.append(self._block(some))
            else:
                listing.files += (
                    ImageFile(_listed_path(it.file), it.label, it.part, None, it.group, it.facts)
                    for it in some
                )
            if columns.silo is not None:
                listing.silo_keys += [record.silo for record in some]
            for place, cells in enumerate(listing.categories.values()):
                cells += [record.categories[place] for record in some]
            report_progress(min(some[-1].number, total - 1), total)
        report_progress(total, total)
        self._check_categories(listing)
        respell_numeric_labels(listing, self._labels)
        if self._totals:
            listing.skipped.append(
                f"{self._path}: left out the totals or averages in row {first_few(self._totals)}"
            )
        if rows := self._incomplete_rows:
            gaps = [f"{names[place]!r} ({count:,})" for place, count in self._gaps.most_common()]
            listing.skipped.append(
                f"{self._path}: left out {counted(len(rows), 'row')} with missing values "
                f"({first_few(rows)}); the gaps are in {first_few(gaps)}"
            )
        return listing

    def _named_cell(self, place: int, text: str) -> tuple[str, str]:
        key = group_key(text)
        return self._table.names[place], "" if key in MISSING else key

    @cached_property
    def _width(self) -> int:
        """The number of values in a row."""
        if (place := self._columns.packed) is None:
            return len(self._columns.values)
        return len(packed_cells(next(filter(None, self._table.sample_of(place)), "")))

    def _records(self) -> Iterator[_Record]:
        columns = self._columns
        text_places = columns.label, columns.silo, columns.file, columns.packed, columns.group
        worded = {0, columns.label or 0, *columns.targets, *columns.ignored, *columns.categories}
        for count, row in enumerate(without_totals(self._table, worded, self._totals), 1):
            check_amount(count, self._width)
            texts = ["" if n is None else text_of(row.cells[n]) for n in text_places]
            categories = [as_seen(text_of(row.cells[n])) or "?" for n in columns.categories]
            gaps = [
                n for n, text in zip(text_places, texts, strict=True) if n is not None and not text
            ]
            label = label_in(
                self._with_plain_targets(row), self._table, columns, self._options.task
            )
            gaps = [n for n in gaps if n != columns.label or not label]
            gaps += [] if label else [*columns.one_hot, *columns.targets][:1]
            if columns.label is not None and texts[0] and label.casefold() in NO_WORD:
                gaps.append(columns.label)
            values = np.empty(0, np.float32) if gaps else self._values(row)
            gaps += [columns.values[n] for n in np.isnan(values).nonzero()[0].tolist()]
            if gaps:
                self._incomplete_rows.append(row.number)
                self._gaps.update(gaps)
                continue
            self._labels.add(label)
            if self._has_classes:
                check_classes(len(self._labels))
            silo, file = as_seen(texts[1]), texts[2].translate(INVISIBLE)
            if columns.folder is not None and (folder := text_of(row.cells[columns.folder])):
                file = f"{folder}/{file}"
            facts = tuple(self._fact(place, text_of(row.cells[place])) for place in self._spare)
            part, group = self._part(row), self._group(texts[4])
            yield _Record(row.number, label, part, silo, group, file, values, categories, facts)

    @cached_property
    def _has_classes(self) -> bool:
        """Whether the labels can be nothing else."""
        label, task = self._columns.label, self._options.task
        if label is None or task:
            return task == "classes"
        return not any(is_number(it) or ";" in str(it) for it in self._table.sample_of(label))

    @cached_property
    def _measured(self) -> Sequence[int]:
        """The columns of labels that may be measurements."""
        label = self._columns.label
        if label is None or self._options.task in ("classes", "multilabel"):
            return self._columns.targets
        numbers = (is_number(it) or are_gaps([text_of(it)]) for it in self._table.sample_of(label))
        return [label] if self._options.task or all(numbers) else []

    @cached_property
    def _mark_of_targets(self) -> str:
        return decimal_mark(self._table, self._measured, self._options)

    def _with_plain_targets(self, row: Row) -> Row:
        """Give them a decimal point, and nothing between the thousands."""
        if not (marked := [place for place in self._measured if needs_mark(row.cells[place])]):
            return row
        cells, mark = list(row.cells), self._mark_of_targets
        for place in marked:
            if parse_number(cells[place], mark) is None:
                raise self._table.error(row, place, f"has another decimal mark than {mark!r}")
            cells[place] = str(cells[place]).replace(".,".replace(mark, ""), "").replace(",", ".")
        return row._replace(cells=cells)

    def _check_categories(self, listing: Listing) -> None:
        """Refuse a column of text that hardly repeats, since it is an id or a remark."""
        for place, cells in zip(self._columns.categories, listing.categories.values(), strict=True):
            if cells and len(set(cells)) > min(len(cells) - 1, _MOST_CATEGORIES):
                row = next(row for row in self._table if text_of(row.cells[place]))
                raise self._not_a_number(row, place)

    def _not_a_number(self, row: Row, place: int) -> DataError:
        advice = f"mend it, or leave the column out with --ignore {self._table.names[place]!r}"
        return self._table.error(row, place, f"is not a number; {advice}")

    def _packed_values(self, row: Row, place: int) -> NDArray[np.float32]:
        values = np.array(list(map(self._plain_number, packed_cells(row.cells[place]))), np.float32)
        if len(values) != self._width or np.isnan(values).any():
            raise self._table.error(
                row, place, f"is not {self._width:,} numbers, as the first row has"
            )
        return values

    def _values(self, row: Row) -> NDArray[np.float32]:
        if self._columns.packed is not None:
            return self._packed_values(row, self._columns.packed)
        places = self._columns.values
        numbers = list(map(self._number, map(row.cells.__getitem__, places)))
        values = np.array(numbers, np.float32)
        if np.isnan(values).any() and None in numbers:
            place = places[numbers.index(None)]
            if sum(bool(text_of(cell)) for cell in row.cells) > 1:  # Else it is a footnote.
                raise self._not_a_number(row, place)
        return values

    def _parse(self, cell: Cell) -> float | None:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            return parse_number(cell, self._decimal_mark)
        return parse_number(cell, ".")

    @cached_property
    def _decimal_mark(self) -> str:
        """The whole table's decimal mark. It is looked for only once a cell needs it."""
        return decimal_mark(self._table, self._columns.values, self._options)

    def _part(self, row: Row) -> Part:
        place = self._columns.part
        return Part.TRAINING if place is None else part_in(row, self._table, place)

    def _block(self, records: list[_Record]) -> Block:
        values = np.stack([record.values for record in records])
        as_bytes = values.clip(0, 255).astype(np.uint8)
        return Block(
            str(self._path),
            as_bytes if np.array_equal(as_bytes, values) else values,  # A quarter of the memory.
            [record.label for record in records],
            np.array([record.part for record in records], np.uint8),
            [record.number for record in records],
            () if self._columns.group is None else [record.group for record in records],
            {
                self._table.names[place]: [record.facts[at][1] for record in records]
                for at, place in enumerate(self._spare)
            },
        )


def _listed_path(text: str) -> Path:
    """Return a listed path, whatever system wrote the list, and whatever this one's locale."""
    return Path(os.fsdecode(text.replace("\\", "/").encode()))
