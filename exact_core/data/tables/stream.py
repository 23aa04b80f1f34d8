"""Some columns of a table of any length, as text, in constant memory."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from exact_core.data.options import DEFAULT_OPTIONS, ReadOptions
from exact_core.data.tables.header import find_table, text_of


def stream_columns(
    path: Path, names: Sequence[str], options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number, and its cells in the columns `names`."""
    table = find_table(path, options, names)
    places = list(map(table.place_of, names))
    for number, cells in table:
        yield number, [text_of(cells[place]) for place in places]
