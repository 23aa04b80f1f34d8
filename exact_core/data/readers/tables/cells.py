"""A table file's rows of cells."""

import codecs
import csv
import gzip
import itertools
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol

from exact_core.data.notes import first_few
from exact_core.data.numerals import Cell, is_number
from exact_core.data.options import ReadOptions
from exact_core.data.suffixes import WORKBOOKS, is_image
from exact_core.errors import DataError

if TYPE_CHECKING:
    from openpyxl import Workbook


class Row(NamedTuple):
    """A row of cells. `number` counts from 1, as a spreadsheet does."""

    number: int
    cells: list[Cell]


class MalformedTextError(DataError):
    """The text does not parse with this delimiter."""


@dataclass(frozen=True)
class Delimited:
    path: Path
    encoding: str
    delimiter: str

    def __iter__(self) -> Iterator[Row]:
        number = 0
        with self.opened() as file:
            rows = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for number, cells in enumerate(rows, 1):
                    yield Row(number, list(cells))
            except csv.Error as error:
                raise MalformedTextError(
                    f"{self.path}, row {number + 1}: {error}; check the quotation marks"
                ) from None

    def count_lines(self, at_most: int) -> int:
        """Count the lines that are not blank, far faster than they could be parsed."""
        filler = f"{self.delimiter} \r\n"
        with self.opened() as file:
            filled = (True for line in file if line.lstrip(filler))
            return sum(itertools.islice(filled, at_most))

    @contextmanager
    def opened(self) -> Iterator[IO[str]]:
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding=self.encoding, newline="") as file:
                yield file
        except UnicodeError:
            raise DataError(
                f"{self.path} is not {self.encoding.removesuffix('-sig')} text; name its "
                "encoding, such as --encoding cp1252 (Excel's CSV) or --encoding utf-16"
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{self.path} is damaged or cut short: {error}") from None


@dataclass(frozen=True)
class Spaced(Delimited):
    """Cells between spaces, as Caffe and NumPy write them. A first image's name may hold spaces."""

    def __iter__(self) -> Iterator[Row]:
        with self.opened() as file:
            for number, line in enumerate(file, 1):
                words = line.split()
                end = next((n for n, word in enumerate(words[:9], 1) if is_image(word)), 1)
                if is_number(line.partition(" ")[0]) and end > 1:
                    end = 1
                yield Row(number, [" ".join(words[:end]), *words[end:]])


@dataclass(frozen=True)
class Sheet:
    path: Path
    title: str

    def __iter__(self) -> Iterator[Row]:
        with _workbook(self.path) as workbook:
            sheet = workbook[self.title]
            sheet.reset_dimensions()  # Some programs misstate them.
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                yield Row(number, list(map(as_cell, values)))


class Grid(Protocol):
    @property
    def path(self) -> Path: ...
    def __iter__(self) -> Iterator[Row]: ...


def candidate_grids(path: Path, options: ReadOptions) -> list[Grid]:
    """Return the ways to see the file as a table: by each delimiter, or each sheet."""
    if path.suffix.lower() not in WORKBOOKS:
        return [Delimited(path, encoding_of(options), delimiter) for delimiter in ",;\t|"]
    with _workbook(path) as workbook:
        titles = [sheet.title for sheet in workbook.worksheets]
        visible = [sheet.title for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
    if options.sheet is None:
        return [Sheet(path, title) for title in visible]
    for title in titles:
        if title.casefold() == options.sheet.casefold():
            return [Sheet(path, title)]
    raise DataError(f"{path} has no sheet {options.sheet!r}, only {first_few(titles)}")


def encoding_of(options: ReadOptions) -> str:
    try:
        encoding = codecs.lookup(options.encoding).name
        "".encode(encoding)
    except LookupError:
        raise DataError(f"there is no text encoding named {options.encoding!r}") from None
    return "utf-8-sig" if encoding == "utf-8" else encoding


@contextmanager
def _workbook(path: Path) -> Iterator["Workbook"]:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, not values.
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
        with closing(workbook):
            yield workbook
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError) as error:
        raise DataError(f"{path} is damaged, or is not an xlsx workbook: {error}") from None


def as_cell(value: object) -> Cell:
    if isinstance(value, float) and math.isnan(value):
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else value
    return "" if value is None else str(value)
