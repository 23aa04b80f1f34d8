"""A folder with a table for each part, such as train.csv and test.csv."""

from pathlib import Path

from exact_core.data.contents import Contents
from exact_core.data.options import ReadOptions
from exact_core.data.splits import PART_NAMES, Part, part_named_in
from exact_core.data.tables.columns import Wanted
from exact_core.data.tables.header import key_of
from exact_core.data.tables.records import read_table
from exact_core.data.tables.rows import TABLE_SUFFIXES
from exact_core.errors import DataError


def part_tables(entries: list[Path]) -> list[tuple[Part, Path]]:
    """Empty unless there is one each for several parts, and no folder for a part."""
    tables = sorted(
        (part, entry)
        for entry in entries
        if entry.name.lower().endswith(TABLE_SUFFIXES)
        and (part := part_named_in(entry.name)) is not None
    )
    has_part_folders = any(entry.name.lower() in PART_NAMES for entry in entries)
    return tables if len(tables) == len(dict(tables)) > 1 and not has_part_folders else []


def read_part_tables(tables: list[tuple[Part, Path]], options: ReadOptions) -> Contents:
    whole: Contents | None = None
    for part, path in tables:
        contents = read_table(path, options, Wanted())
        for block in contents.blocks:
            block.parts[:] = part
        contents.files = [file._replace(part=part) for file in contents.files]
        if whole is None:
            whole = contents
        elif _layout(contents) != _layout(whole):
            raise DataError(f"{path} does not have the columns of {tables[0][1]}, in that order")
        else:
            whole.blocks += contents.blocks
            whole.files += contents.files
            whole.notes += contents.notes
            whole.lost += contents.lost
    return whole or Contents()


def _layout(contents: Contents) -> tuple[bool, list[str]]:
    return bool(contents.files), list(map(key_of, contents.columns))
