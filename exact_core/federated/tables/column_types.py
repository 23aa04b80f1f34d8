"""A drafted column: numbers with a rounded range, common categories, or why it is neither."""

import re
from collections import Counter
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

import numpy as np

from exact_core.data.dataset import label_order
from exact_core.data.numerals import MISSING
from exact_core.data.readers.tables.header import text_of
from exact_core.data.readers.tables.labels import as_seen
from exact_core.federated.tables.fit import FEW_CATEGORIES, Values, is_like_a_code
from exact_core.federated.tables.identifiers import is_date, is_identifier, looks_like_patients
from exact_core.federated.tables.raw import RawColumn, RawTable, is_padded
from exact_core.federated.tables.schema import Category, Number

_LEAST_SHARE_OF_NUMBERS = 0.9
_MOST_GRADES, _MOST_CODES = 5, 10
# In patients: a value that fewer have is never named, and one that so many have is common.
_FEWEST, _COMMON = 3, 10
_MOST_CATEGORIES, _LONGEST_CATEGORY = 100, 200
_TAILS = 0.01, 0.99
_WITH_UNIT = re.compile(r"[<>=]* ?-?\d[\d.,]* ?[^\d\s.,]")
_CALLED_CODES = re.compile(r"(?<![a-z])(icd|cpt|drg|snomed|loinc|code)(?![a-z])")


def typed(key: str, tables: Sequence[RawTable], group: str) -> Number | Category | str:
    """Return the column that these tables have under a key, or the reason to leave it out."""
    found = [table.columns[key] for table in tables]
    if not any(column.tally for column in found):
        return "empty in every row that has a label"
    if any(map(is_date, found)):
        return "dates or times, which can identify a person"
    if any(map(is_identifier, found)) or (
        not group and any(map(looks_like_patients, found, tables))
    ):
        return "names or ids"
    values = np.concatenate([column.values for column in found])
    values, filled = values[~np.isnan(values)], sum(column.filled_count for column in found)
    support = sum((_support(table, key, group) for table in tables), Counter[str]())
    if is_numeric := len(values) > _LEAST_SHARE_OF_NUMBERS * filled:
        support = Counter({it: count for it, count in support.items() if it not in MISSING})
    category = _category(support, found)
    if is_numeric:
        is_coded = any(is_padded(it) for column in found for it in column.cells)
        is_coded |= bool(_CALLED_CODES.search(key))
        if is_coded or len(distinct := np.unique(values)) < 2:
            return category or "codes or single values, too many of which are rare"
        return (
            category
            if category and _are_codes(distinct)
            else drafted_number(values, _codes_for_gaps(values))
        )
    if len(support) > _MOST_CODES:
        measured = (count for it, count in support.items() if _WITH_UNIT.match(it))
        if 2 * sum(measured) > support.total():
            return "numbers with a unit or other text in their cells; take that out"
        if 2 * len(values) > filled:
            return "numbers mixed with text; list the text under missing in a schema of your own"
    return category or "text whose values seldom repeat, such as names or remarks"


def spellings(columns: Sequence[RawColumn]) -> dict[str, str]:
    """Return the commonest spelling of each meaning. A number has its plain form."""
    written = Counter[tuple[str, str]]()
    for column in columns:
        for cell, key, count in zip(column.cells, column.meanings, column.counts, strict=True):
            text = as_seen(text_of(cell))
            written[key, text if any(map(str.isalpha, text)) else key] += count
    return dict(sorted(written, key=lambda pair: (written[pair], pair)))


def _support(table: RawTable, key: str, group: str) -> Counter[str]:
    """Count the patients who have each value."""
    column = table.columns[key]
    if not (patients := table.columns.get(group)):
        return column.tally
    pairs = patients.codes.astype(np.int64) << 32 | column.codes
    firsts = np.unique(pairs, return_index=True)[1]
    return column.only(np.isin(np.arange(len(pairs)), firsts)).tally


def _category(support: Counter[str], found: Sequence[RawColumn]) -> Category | None:
    """Return it if a few values cover most cells, or else if common ones cover half."""
    ranked = support.most_common(_MOST_CATEGORIES)
    kept = {it: n for it, n in ranked if n >= _FEWEST and len(it) <= _LONGEST_CATEGORY}
    if len(kept) <= FEW_CATEGORIES:
        is_sure = sum(kept.values()) > 0.8 * support.total()
    else:
        is_sure = 2 * sum(count for count in kept.values() if count >= _COMMON) > support.total()
    spelled = spellings(found) if is_sure else {}
    names = sorted((spelled[it] for it in kept), key=label_order) if is_sure else []
    return Category(categories=tuple(names)) if names else None


def _are_codes(distinct: Values) -> bool:
    """Tell whether numbers are a few grades, or whole ones whose steps are too uneven to count."""
    if (distinct % 1).any():
        return len(distinct) <= 2
    steps = np.diff(distinct)
    if len(distinct) <= _MOST_CODES:
        return len(distinct) <= _MOST_GRADES or bool(steps.max() > 2 * steps.min())
    return len(distinct) <= FEW_CATEGORIES and bool(np.median(steps) > 2 * _MOST_CODES)


def drafted_number(values: Values, missing: Sequence[float] = ()) -> Number:
    values = values[~np.isin(values, missing)]
    low, high = np.quantile(values, _TAILS, method="nearest").tolist()
    if low == high:
        low, high = float(values.min()), float(values.max())
    step = Decimal(5).scaleb(Decimal(high - low).adjusted() - 1)

    def rounded(value: float, unit: Decimal, way: str) -> float:
        return float((Decimal(repr(value)) / unit).to_integral_value(way) * unit)

    return Number(
        range=(rounded(low, step, ROUND_FLOOR), rounded(high, step, ROUND_CEILING)),
        typical=rounded(float(np.quantile(values, 0.5, method="lower")), step / 5, ROUND_HALF_EVEN),
        missing=tuple(f"{code:g}" for code in missing),
    )


def _codes_for_gaps(values: Values) -> list[float]:
    """Return the values, such as a cholesterol of 0, that look like a code and stand apart.

    They lie farther from all other values than those values' quartiles are apart.
    """
    distinct, counts = np.unique(values, return_counts=True)
    codes = [it for it in distinct[counts > 1].tolist() if is_like_a_code(it)]
    others = values[~np.isin(values, codes)]
    if len(np.unique(others)) <= _MOST_GRADES:
        return []
    lower, upper = np.quantile(others, (0.25, 0.75), method="nearest")
    least, most = others.min(), others.max()
    is_unsigned = least >= 0 and sum(it < 0 for it in codes) == 1
    return [
        it for it in codes if max(least - it, it - most) > upper - lower or (is_unsigned and it < 0)
    ]
