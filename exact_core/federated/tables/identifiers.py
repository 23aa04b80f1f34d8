"""Columns that could identify a person, and the one that says whose row it is."""

import re
from collections.abc import Iterator

import numpy as np

from exact_core.data.readers.group_signs import names_an_individual
from exact_core.data.readers.tables.header import text_of
from exact_core.data.splits import words_in
from exact_core.federated.tables.raw import RawColumn, RawTable

_OF_A_PATIENT = re.compile(
    r"id|mrn|ssn|\w*pid(?<!lipid)(?<!rapid)|(record|study|case|pt|pat) ?(id|no|nr|number)"
    r"|(nhs|chart|medical record|social security) (no|nr|number)|(full )?name"
)
_IDENTIFYING = re.compile(
    r"\b(u?uid|ids?|mrn|ssn|index(?<!\w index)|accession|surname|initials|address|e ?mail|phone"
    r"|telephone|zip|zipcode|postcode|postal|(first|last|given|family|middle) ?name)\b"
    r"|\b(doctor|physician|surgeon|nurse|clinician)( name)?$"
)
# Many a medical word ends as hospitalid does.
_ENDS_IN_ID = re.compile(r"\w{3}id(?<!oid)(?<!uid)(?<!acid)(?<!lipid)(?<!covid)(?<!bid)$")
_DATED = re.compile(r"\b(date|dob|dod|datetime|timestamp|birthdate|birthday)\b")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}\b|\d{1,2}:\d\d\b|(19|20)\d\d(-[01]\d|[01]\d[0-3]\d)$"
    rf"|\d{{1,2}}[ -]?{_MONTH}[ -]?\d\d|{_MONTH}[ -]\d\d?,? ?\d\d",
    re.IGNORECASE,
)
_MANY, _FEW, _LONG_NUMBER = 10, 5, 100_000


def is_date(column: RawColumn) -> bool:
    dates = sum(column.counts[it] for it in column.filled if _DATE.match(text_of(column.cells[it])))
    is_named_so = bool(_DATED.search(_words(column))) and len(column.filled) > _FEW
    return is_named_so or 2 * dates > column.filled_count


def is_identifier(column: RawColumn) -> bool:
    """Tell by its name, or by whole numbers that never repeat and count up or are long."""
    words, distinct = _words(column), len(column.filled)
    if _IDENTIFYING.search(words) or (distinct > _FEW and names_patients(column)):
        return True
    numbers = np.array([column.numbers[it] for it in column.filled], np.float64)
    if (numbers % 1 > 0).any() or distinct <= _FEW:
        return False
    if _ENDS_IN_ID.search(words):
        return True
    if np.isnan(numbers).any() or distinct < max(column.filled_count, 2 * _MANY):
        return False
    is_long = numbers.min() >= _LONG_NUMBER and numbers.max() < 10 * numbers.min()
    return bool(is_long or np.ptp(numbers) < distinct or (np.diff(numbers) > 0).all())


def names_patients(column: RawColumn) -> bool:
    return names_an_individual(column.name) or bool(_OF_A_PATIENT.fullmatch(_words(column)))


def looks_like_patients(column: RawColumn, table: RawTable) -> bool:
    """Tell whether its many values repeat, and the rows of each share their label or a trait.

    A measurement can decide the label too, so numbers count only if their rows stand together.
    """
    distinct, codes = len(column.filled), column.codes
    if distinct < _MANY or 10 * distinct > 9 * column.filled_count:
        return False
    if column.filled_count < 0.9 * len(codes):
        return False
    is_numeric = all(column.numbers[it] is not None for it in column.filled)
    if is_numeric and np.count_nonzero(np.diff(codes)) >= len(np.unique(codes)):
        return False
    repeats = column.filled_count - distinct
    return repeats >= 2 * _MANY and any(_decides(column, it) for it in _traits(table, distinct))


def _traits(table: RawTable, patients: int) -> Iterator[RawColumn]:
    """Yield the label if it varies enough, and the columns with many values, but fewer than ids."""
    yield from (it for it in table.labels if np.count_nonzero(np.diff(it.codes)) >= _FEW)
    yield from (it for it in table.columns.values() if _MANY <= len(it.filled) < patients)


def _decides(column: RawColumn, trait: RawColumn) -> bool:
    last = np.zeros(len(column.cells), np.uint32)
    last[column.codes] = trait.codes
    return bool((last[column.codes] == trait.codes).all())


def _words(column: RawColumn) -> str:
    return " ".join(words_in(column.name))
