"""A row's label, as the person who typed it meant it."""

import re
import unicodedata
from functools import lru_cache

from exact_core.data.listing import Listing
from exact_core.data.notes import first_few
from exact_core.data.readers.tables.cells import Row
from exact_core.data.readers.tables.columns import Columns
from exact_core.data.readers.tables.header import Table, text_of
from exact_core.data.readers.tables.image_columns import mark_in
from exact_core.data.readers.tables.structured import JsonRecords, ParquetRows
from exact_core.data.targets import NO_LABELS, are_gaps, joined
from exact_core.errors import DataError
from exact_core.genome.objective import TaskName

INVISIBLE = str.maketrans("", "", "\0\N{ZERO WIDTH SPACE}\N{SOFT HYPHEN}\N{BOM}")

_DECIMAL = re.compile(r"(-?\d+)(?:[.,](\d+))?")
# In a text table, [0, 10] is more likely an interval than two labels.
_LIST_OF_TEXTS, _LIST_OF_NUMBERS = re.compile(r'[\[{]"'), re.compile(r"\[\d+(, \d+)+\]$")


def label_in(row: Row, table: Table, columns: Columns, task: TaskName | None) -> str:
    """Return a row's label, which is empty if it has none."""
    if columns.targets:
        cells = {table.names[at]: as_seen(text_of(row.cells[at])) for at in columns.targets}
        return "" if are_gaps(cells.values()) else joined(cells.items())
    if columns.label is None:
        return as_seen(_marked_class(row, table, columns))
    text = as_seen(text_of(row.cells[columns.label]))
    if task == "multilabel":
        return text or NO_LABELS
    has_lists = isinstance(table.grid, JsonRecords | ParquetRows)
    if _LIST_OF_TEXTS.match(text) or (has_lists and _LIST_OF_NUMBERS.match(text)):
        raise table.error(row, columns.label, "is several labels; give --task multilabel")
    return text


def _marked_class(row: Row, table: Table, columns: Columns) -> str:
    marks = {place: mark_in(row.cells[place]) for place in columns.one_hot}
    if odd := [place for place, mark in marks.items() if mark is None]:
        raise table.error(row, odd[0], "is neither 0 nor 1, though its column stands for a class")
    marked = [table.names[place] for place, mark in marks.items() if mark]
    if len(marked) > 1:
        raise DataError(
            f"{table.grid.path}, row {row.number} is marked in the columns {first_few(marked)}, "
            "so it has several labels; give --task multilabel, or name one column with --label"
        )
    return marked[0] if marked else ""


@lru_cache(1 << 14)
def as_seen(name: str) -> str:
    """Normalise a name, so that those which a spreadsheet shows alike are equal."""
    return " ".join(name.translate(INVISIBLE).split())


def bare_label(label: str) -> str:
    """Strip a label of what varies with the typist. Signs and points within stay: A- is not A+."""
    text = unicodedata.normalize("NFKC", label).casefold().rstrip(". ")
    return re.sub(r"[\s_'\"\u2018-\u201f]|(?<=[^\W\d])[-\u2010-\u2015](?=\w)", "", text)


def group_key(name: str) -> str:
    """Normalise a group's name. pandas writes 12 as 12.0 in a column with gaps."""
    key = unicodedata.normalize("NFKC", as_seen(name)).casefold()
    match = _DECIMAL.fullmatch(key)
    return match[1] if match and match[2] == "0" else key


def respell_numeric_labels(listing: Listing, labels: set[str]) -> None:
    """Respell 1,5 as 1.5 and 2.0 as 2 if all labels are numbers, as a workbook would."""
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
