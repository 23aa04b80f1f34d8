"""Whether a table's columns mean what its schema, and the other sites, take them to mean."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from exact_core.data.notes import first_few
from exact_core.data.readers.tables.header import key_of
from exact_core.federated.tables.raw import RawColumn
from exact_core.federated.tables.schema import Number

Values = NDArray[np.float64]

FEW_CATEGORIES = 20

_CODE = re.compile(r"0|-\d|-?(77+|88+|9{2,})(\.9+)?|-?(7+|8+|9+)[5-9]")
_ENOUGH, _ENOUGH_TO_COMPARE = 10, 20
_MUCH = 0.2
# Between two sites' medians, and between a typical value and nearly all of a site's.
_UNLIKE, _VERY_UNLIKE = 1.8, 3
_FEW_SPELLINGS = 6


def is_like_a_code(value: float) -> bool:
    """Tell whether people use such a value, as 0, -9, 88 or 999, to stand for a gap."""
    return bool(_CODE.fullmatch(f"{value:g}"))


def are_alike(first: str, second: str) -> bool:
    """Tell whether two columns' names may be two spellings of one. Lab 1 is not lab 2."""
    short, long = sorted((re.sub(r"\W", "", key_of(it)) for it in (first, second)), key=len)
    if re.findall(r"\d+", short) != re.findall(r"\d+", long) or len(short) < 3:
        return False
    return long.startswith(short) or SequenceMatcher(None, short, long).ratio() > 0.85


def number_misfit(values: Values, column: Number) -> str | None:
    """Say why these values cannot be the column's. A few sick patients lie outside any range."""
    (low, high), count = column.range, len(values)
    widths = np.maximum(low - values, values - high) / (high - low)
    far = values[(widths > 0.5) | ((values < 0) & (low >= 0))]
    for value, times in Counter(far.tolist()).most_common(1):
        if is_like_a_code(value) and times >= max(2, count / 100):
            return f"has {value:g} in {times:,} rows, which may be a code for a gap"
    if count < _ENOUGH:
        is_foreign = count and (widths > _ENOUGH).all()
    else:
        is_foreign = np.mean(widths > 0) > 0.5 or np.mean(widths > 1) > _MUCH
        if (typical := column.typical) and typical > 0 <= low:
            lower, upper = np.quantile(values, (0.1, 0.9))
            is_foreign |= 0 < lower <= upper < typical / _VERY_UNLIKE
            is_foreign |= lower > typical * _VERY_UNLIKE
    if not is_foreign:
        return None
    return (
        f"is about {np.median(values):g}, where {low:g} to {high:g} and typically "
        f"{column.centre:g} were agreed, so it may have another unit"
    )


def are_too_many(unknown: int, filled: int) -> bool:
    """Tell whether so many unexpected cells are another spelling, and not a few rare values."""
    return unknown > max(_MUCH * filled, 2)


def unit_dispute(by_site: dict[str, Values]) -> str | None:
    """Say which two sites' values are too far apart for one unit."""
    quartiles = {
        site: np.quantile(values, (0.25, 0.5, 0.75))
        for site, values in by_site.items()
        if len(values) >= _ENOUGH_TO_COMPARE and np.median(values) > 0
    }
    if not quartiles:
        return None
    low, high = (pick(quartiles, key=lambda site: quartiles[site][1]) for pick in (min, max))
    below, above = quartiles[low], quartiles[high]
    if below[2] >= above[0] or _UNLIKE * below[1] > above[1]:
        return None
    return f"is about {below[1]:g} in {low} and {above[1]:g} in {high}, as if in other units"


def spelling_dispute(by_site: dict[str, RawColumn]) -> str | None:
    """Say which two sites have a few common values each, of which the other has never heard."""
    tallies = {
        site: column.tally
        for site, column in by_site.items()
        if column.filled_count >= _ENOUGH_TO_COMPARE and 1 < len(column.tally) <= _FEW_SPELLINGS
    }

    def only_in(site: str, other: str) -> Sequence[str]:
        own = tallies[site]
        strange = sorted(own.keys() - tallies[other].keys())
        return strange if are_too_many(sum(own[it] for it in strange), own.total()) else []

    for first, second in permutations(tallies, 2):
        if (ours := only_in(first, second)) and (theirs := only_in(second, first)):
            return f"has {first_few(ours, 3)} in {first} but {first_few(theirs, 3)} in {second}"
    return None
