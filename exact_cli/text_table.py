"""Plain tables for standard output."""

from collections.abc import Mapping, Sequence


def text_table(rows: Sequence[Mapping[str, str]]) -> str:
    """Each row maps the same headings to its cells. An empty column is left out."""
    columns = [[heading, *(row[heading] for row in rows)] for heading in rows[0]]
    padded = [_padded(column) for column in columns if any(column[1:])]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _padded(column: list[str]) -> list[str]:
    width = max(map(len, column))
    return [cell.ljust(width) for cell in column]
