"""What a table means by its decimal marks, and by the names of its parts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from exact_core.data.numerals import Cell, evident_mark, needs_mark
from exact_core.data.options import ReadOptions
from exact_core.data.readers.tables.cells import Delimited, Row
from exact_core.data.readers.tables.header import Table, text_of
from exact_core.data.splits import PART_NAMES, Part


def decimal_mark(table: Table, places: Sequence[int], options: ReadOptions) -> str:
    """Return the one decimal mark of all these columns."""

    def cells() -> Iterator[tuple[Row, int, Cell]]:
        return ((row, place, row.cells[place]) for row in table for place in places)

    evident = options.decimal or evident_mark(cell for *_, cell in cells())
    if options.decimal or evident == ".":
        return evident or "."
    points_are_usual = not (isinstance(table.grid, Delimited) and table.grid.delimiter == ";")
    marks: dict[int, Counter[str | None]] = defaultdict(Counter)
    doubtful: dict[int, Row] = {}
    for row, place, cell in cells():
        if needs_mark(cell):
            marks[place][own := evident_mark([cell])] += 1
            has_comma = "," in str(cell)
            if own is None and (not has_comma if evident else has_comma or not points_are_usual):
                doubtful.setdefault(place, row)
    for place, row in doubtful.items():
        # One stray 1,5 must not turn a column of 2.462 into thousands.
        if not evident or points_are_usual or 0 < marks[place][","] < marks[place][None]:
            raise table.error(
                row, place, "may hold thousands or decimals; give --decimal . or --decimal ,"
            )
    return evident or "."


def part_in(row: Row, table: Table, place: int) -> Part:
    if (name := text_of(row.cells[place]).lower()) not in PART_NAMES:
        raise table.error(row, place, "is not train, val or test; mend it, or use --ignore")
    return PART_NAMES[name]
