"""Numbers as people write them."""

import math
import re
from collections.abc import Iterable

from exact_core.limits import MAX_VALUE

# A float is a workbook's own fraction, so its decimal mark is not in doubt.
Cell = str | float

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."}
# Among words, the other two can be findings.
NO_WORD = MISSING - {"none", "-"}

_TRUTHS = {"true": 1.0, "false": 0.0}
_PLAIN_SIGNS = str.maketrans(
    "\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}\N{FULLWIDTH FULL STOP}", "-'."
)
_PLAIN = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]\d\d)?")  # The usual spelling, quick to read.
_SPELLINGS = {
    mark: re.compile(
        rf"(?P<sign>[-+]?)(?=[{mark}]?\d)"
        rf"(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{group}'\s]\d{{3}})+)"
        rf"(?:[{mark}](?P<fraction>\d*))?(?:e(?P<exponent>[-+]?\d{{1,4}}))?\s?(?P<percent>%?)"
    )
    for mark, group in (".,", ",.")
}


def parse_number(cell: Cell, mark: str) -> float | None:
    """Return a cell's number: NaN if it is missing, None if it is no number in single precision."""
    if isinstance(cell, float):
        value = cell
    elif mark == "." and _PLAIN.fullmatch(cell):
        value = float(cell)
    elif (text := cell.strip().lower()) in MISSING:
        return math.nan
    elif match := _SPELLINGS[mark].fullmatch(text.translate(_PLAIN_SIGNS)):
        sign, whole, fraction, exponent, percent = match.groups("")
        digits = whole if whole.isdigit() else "".join(filter(str.isdigit, whole))
        value = float(f"{sign}{digits}.{fraction}e{int(exponent or 0) - 2 * len(percent)}")
    else:
        return _TRUTHS.get(text)
    return value + 0.0 if abs(value) <= MAX_VALUE else None  # Adding turns -0 into 0.


def is_number(cell: Cell) -> bool:
    values = (parse_number(cell, mark) for mark in _SPELLINGS)
    return any(value is not None and not math.isnan(value) for value in values)


def needs_mark(cell: Cell) -> bool:
    return isinstance(cell, str) and ("." in cell or "," in cell) and is_number(cell)


def evident_mark(cells: Iterable[Cell]) -> str | None:
    """Return the decimal mark of the first number that, unlike 1,234, has only one reading."""
    for cell in filter(needs_mark, cells):
        marks = [mark for mark in _SPELLINGS if parse_number(cell, mark) is not None]
        if len(marks) == 1:
            return marks[0]
    return None
