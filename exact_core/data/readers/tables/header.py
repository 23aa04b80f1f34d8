"""Finding the table in a file: its delimiter or sheet, and its header below any titles."""

import itertools
import math
import operator
import statistics
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from exact_core.data import suffixes
from exact_core.data.notes import first_few
from exact_core.data.numerals import MISSING, Cell, is_number
from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.readers.tables.cells import (
    Delimited,
    Grid,
    MalformedTextError,
    Row,
    Sheet,
    Spaced,
    candidate_grids,
    encoding_of,
)
from exact_core.data.readers.tables.structured import JsonRecords, ParquetRows
from exact_core.errors import DataError
from exact_core.limits import MAX_EXAMPLES

USUAL_LABEL_NAMES = ("label", "labels", "class", "target", "category", "y")

_ROWS_SAMPLED = 60


def text_of(cell: Cell) -> str:
    return unicodedata.normalize("NFC", str(cell).strip())


def key_of(name: Cell) -> str:
    """Return a key by which column names match, whatever their letter case and spacing."""
    return " ".join(text_of(name).replace("_", " ").casefold().split())


def names_an_image(cell: Cell) -> bool:
    return isinstance(cell, str) and "." in cell and suffixes.is_image(cell.strip())


def _filled_width(cells: list[Cell]) -> int:
    width = len(cells)
    while width and not str(cells[width - 1]).strip():
        width -= 1
    return width


@dataclass(frozen=True)
class Table:
    """A table within a file. Without a header, its columns are named 1, 2, 3 and so on."""

    grid: Grid
    names: list[str]
    first_row: int
    sample: list[Row]
    has_header: bool
    has_label: bool

    def __iter__(self) -> Iterator[Row]:
        """Yield the rows of data, with a cell for every column. Blanks and headers are skipped."""
        width = len(self.names)
        for row in self.grid:
            filled = _filled_width(row.cells)
            if row.number < self.first_row or not filled or self._repeats_header(row):
                continue
            if filled > width:
                raise DataError(
                    f"{self.grid.path}, row {row.number} has {filled} cells, but the header "
                    f"names {width} columns; a cell that holds the delimiter needs quotes"
                )
            row.cells.extend([""] * (width - len(row.cells)))
            yield row

    @cached_property
    def places(self) -> dict[str, int]:
        return {key_of(name): place for place, name in enumerate(self.names)}

    def quick_count(self) -> int:
        """Count the rows up to the limit. The count is 0 if it would take as long as reading."""
        if isinstance(self.grid, Delimited):
            return self.grid.count_lines(self.first_row + MAX_EXAMPLES) - self.first_row + 1
        return self.grid.count if isinstance(self.grid, ParquetRows) else 0

    def sample_of(self, place: int) -> list[Cell]:
        return [row.cells[place] for row in self.sample if place < len(row.cells)]

    def place_of(self, name: str) -> int:
        if key_of(name) not in self.places:
            raise DataError(
                f"{self.grid.path} has no column {name!r}; "
                f"its columns are {first_few(self.names, 12)}"
            )
        return self.places[key_of(name)]

    def error(self, row: Row, place: int, problem: str) -> DataError:
        where = f"{self.grid.path}, row {row.number}, column {self.names[place]!r}"
        return DataError(f"{where}: {text_of(row.cells[place])[:60]!r} {problem}")

    def _repeats_header(self, row: Row) -> bool:
        pairs = itertools.zip_longest(map(text_of, row.cells), self.names, fillvalue="")
        return self.has_header and all(itertools.starmap(operator.eq, pairs))

    @property
    def plausibility(self) -> tuple[bool, bool, bool, int]:
        widths = [len(row.cells) for row in self.sample]
        regular = 2 * sum(width >= len(self.names) for width in widths) > len(widths)
        cells = itertools.chain.from_iterable(row.cells[:50] for row in self.sample)
        understood = sum(is_number(cell) or names_an_image(cell) for cell in cells)
        return self.has_label, len(self.names) > 1, regular, understood


def find_table(path: Path, options: ReadOptions, known_names: Iterable[str] = ()) -> Table:
    """Find the table in a file. A row with all `known_names` is the header, however it looks."""
    if path.name.lower().endswith(suffixes.PARQUET):
        return _with_own_header(ParquetRows(path))
    if path.name.lower().endswith(suffixes.JSON):
        return _with_own_header(JsonRecords(path, encoding_of(options)))
    known_keys = set(map(key_of, known_names))
    label_keys = {key_of(options.label)} if options.label else set(USUAL_LABEL_NAMES)
    tables: list[Table] = []
    malformed = []

    def try_as(grid: Grid) -> None:
        filled = (row for row in grid if _filled_width(row.cells))
        try:
            if rows := list(itertools.islice(filled, _ROWS_SAMPLED)):
                tables.append(_below_titles(grid, rows, label_keys, known_keys))
        except MalformedTextError as error:
            malformed.append(error)

    for grid in candidate_grids(path, options):
        try_as(grid)
    is_text = not path.name.lower().endswith(suffixes.WORKBOOKS)
    if is_text and not malformed and all(len(table.names) == 1 for table in tables):
        try_as(Spaced(path, encoding_of(options), " "))
    if malformed and all(len(table.names) == 1 for table in tables):
        raise malformed[0]
    if not tables:
        raise DataError(f"{path} is empty")
    best = max(tables, key=lambda table: table.plausibility)
    equals = [table.grid for table in tables if table.plausibility[:2] == best.plausibility[:2]]
    sheets = [grid.title for grid in equals if isinstance(grid, Sheet)]
    if len(sheets) > 1:
        raise DataError(f"{path} has tables on the sheets {first_few(sheets)}; choose with --sheet")
    return best


def _with_own_header(grid: Grid) -> Table:
    header, *sample = itertools.islice(grid, _ROWS_SAMPLED)
    names = list(map(text_of, header.cells))
    return Table(grid, names, header.number + 1, sample, has_header=True, has_label=True)


def stream_columns(
    path: Path, names: Sequence[str], options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's number, and its cells in the columns `names`, in constant memory."""
    table = find_table(path, options, names)
    places = list(map(table.place_of, names))
    for number, cells in table:
        yield number, [text_of(cells[place]) for place in places]


def _below_titles(grid: Grid, rows: list[Row], label_keys: set[str], known_keys: set[str]) -> Table:
    width = statistics.median_high(_filled_width(row.cells) for row in rows[len(rows) // 2 :])
    wide = [row for row in rows if _filled_width(row.cells) >= width]
    # Above a list of images, a header may name its classes by numbers.
    naming = [any(map(names_an_image, row.cells[:50])) for row in wide]
    below = wide[1:] if len(wide) > 1 and not naming[0] and all(naming[1:]) else wide
    data_start = next((row.number for row in below if _looks_like_data(row)), math.inf)
    above = [row for row in rows if row.number < data_start and len(_texts(row)) >= min(2, width)]
    labelled = [row for row in above if label_keys & set(map(key_of, row.cells))]
    # Columns may have numbers as names, such as wavelengths. But y is a label as often as a name.
    first_words = {key_of(text) for text in _texts(wide[0]) if not is_number(text)} - {"y"}
    if wide[0].number == data_start and label_keys & first_words:
        labelled = [wide[0]]
    if known_keys:
        known = [row for row in rows if known_keys <= set(map(key_of, row.cells))]
        labelled = known[:1] or labelled
    candidates = labelled or [row for row in above if _filled_width(row.cells) >= width]
    if not candidates:
        names = [str(column + 1) for column in range(_filled_width(wide[0].cells))]
        return Table(grid, names, wide[0].number, wide, has_header=False, has_label=False)
    header = max(candidates, key=lambda row: len(_texts(row)))
    names = list(map(text_of, header.cells[: _filled_width(header.cells)]))
    sample = [row for row in rows if row.number > header.number]
    return Table(grid, names, header.number + 1, sample, has_header=True, has_label=bool(labelled))


def _looks_like_data(row: Row) -> bool:
    """Tell whether a row has an image's name, or mostly numbers that do not count the columns."""
    texts = [text for text in _texts(row) if text.lower() not in MISSING]
    numbers = list(filter(is_number, texts))
    counting = [str(n) for n in range(len(numbers) + 1)]
    if len(numbers) > 3 and numbers in (counting[:-1], counting[1:]):
        return False
    return 2 * len(numbers) >= len(texts) or any(map(names_an_image, texts))


def _texts(row: Row) -> list[str]:
    return [text for text in map(text_of, row.cells) if text]
