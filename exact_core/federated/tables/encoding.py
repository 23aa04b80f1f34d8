"""From a table's cells to the features of its schema. A gap loses no row."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from exact_core.data.bounds import check_amount
from exact_core.data.dataset import FeatureSet
from exact_core.data.notes import counted, first_few
from exact_core.data.readers.tables.header import key_of, text_of
from exact_core.data.splits import PART_NAMES, Part, Parts
from exact_core.errors import DataError
from exact_core.federated.tables.fit import (
    FEW_CATEGORIES,
    Values,
    are_alike,
    are_too_many,
    number_misfit,
)
from exact_core.federated.tables.patients import patient_keys
from exact_core.federated.tables.raw import RawColumn, RawTable, is_padded, meaning_of
from exact_core.federated.tables.schema import Category, Number, TableSchema
from exact_core.genome.objective import TaskName

Features = NDArray[np.float32]

_GAP = -1


def encoded(
    table: RawTable, schema: TableSchema, may_lack: Iterable[str]
) -> tuple[Features, list[str]]:
    """Return the features as [row][feature], and notes on what was filled in.

    A table that does not fit the schema is refused.
    """
    width, count = sum(1 for _ in schema.features()), len(table.rows)
    check_amount(count, width)
    columns: dict[str, Number | Category] = {**schema.numbers, **schema.categories}
    lacking = _checked_lack(table, schema, may_lack)

    features, place = np.zeros((count, width), np.float32), 0
    flags, notes = features[:, -len(columns) :], [*table.notes]
    blank = RawColumn("", [""], np.zeros(count, np.uint32), ".")
    for number, (name, column) in enumerate(columns.items()):
        raw = blank if name in lacking else table.columns[key_of(name)]
        if isinstance(column, Number):
            values = np.array(list(_numbers(raw, column)))
            gaps = np.isnan(values)
            if problem := number_misfit(values[raw.codes[~gaps[raw.codes]]], column):
                raise _misfit(table, raw, problem)
            values = np.where(gaps, column.centre, values).clip(*column.range)
            features[:, place] = values[raw.codes]
            place += 1
        else:
            places = _places(raw, {it: n for n, it in enumerate(column.categories)})
            gaps = places == _GAP
            filled = np.flatnonzero(~gaps[raw.codes])
            features[filled, place + places[raw.codes[filled]]] = 1
            place += len(column.categories)
        flags[:, number] = gaps[raw.codes]
        notes += _on_unknown_values(table, raw, column, np.flatnonzero(gaps).tolist())

    if lacking:
        notes.append(f"{table.source} lacks {_quoted(lacking)}, which counts as missing there")
    if extra := _unlisted(table, schema):
        notes.append(f"{table.source}: left out {_quoted(extra)}, which the schema does not list")
    if filled_in := int(flags.sum()) - count * len(lacking):
        notes.append(f"{table.source}: filled in and flagged {counted(filled_in, 'gap')}")
    return features, notes


def labelled(table: RawTable, schema: TableSchema) -> FeatureSet:
    """Return the table as labelled features. Only a row without its label or silo is left out."""
    kept = table.with_labels()
    kept = kept.only(kept.silo_keys != "") if kept.silo else kept
    if not (kept.rows and kept.labels):
        raise DataError(f"{table.source} has no row with a label")
    features, notes = encoded(kept, schema, schema.columns)
    if lost := sorted({*table.rows} - {*kept.rows}):
        what = "a label or a silo" if table.silo else "a label"
        notes.append(
            f"{table.source}: left out {counted(len(lost), 'row')} without {what} "
            f"({first_few(lost)})"
        )
    if empty := [
        it.name for it in kept.columns.values() if it.name in schema.columns and not it.tally
    ]:
        notes.append(f"{table.source}: {_quoted(empty)} is empty in every row that is kept")
    return FeatureSet(
        features=features,
        feature_names=tuple(name for name, *_ in schema.features()),
        silo_keys=tuple(kept.silo_keys) if kept.silo else (),
        group_keys=patient_keys(kept, schema),
        labels=schema.outputs,
        classes=_classes(kept, schema) if schema.classes else np.zeros(len(kept.rows), np.uint16),
        task=schema.task,
        targets=targets_in(kept, schema.task, [*schema.targets.values()])
        if schema.targets
        else None,
        parts=parts_in(kept, schema.split or kept.split),
        notes=tuple(notes),
    )


def _classes(table: RawTable, schema: TableSchema) -> NDArray[np.uint16]:
    [label], listed = table.labels, enumerate(schema.classes.values())
    classes = _places(label, {value: number for number, values in listed for value in values})
    if unknown := [label.meanings[code] for code in np.flatnonzero(classes == _GAP)]:
        raise DataError(
            f"{table.source} does not match the federation: these labels are not among the agreed "
            f"ones: {first_few(unknown)}"
        )
    return classes[label.codes].astype(np.uint16)


def targets_in(table: RawTable, task: TaskName, agreed: Sequence[Number] = ()) -> Values:
    """Return the labels' numbers as [row][target], with NaN for a gap. None is clipped."""
    found = []
    for raw, column in zip_longest(table.labels, agreed):
        missing = set(map(meaning_of, column.missing if column else ()))
        numbers = [
            math.nan if it in missing else n
            for n, it in zip(raw.numbers, raw.meanings, strict=True)
        ]
        for code, it in enumerate(numbers):
            if it is None or (task == "multilabel" and it not in (0, 1) and not math.isnan(it)):
                wanted = "0 or 1" if task == "multilabel" else "a number"
                cell = f"{text_of(raw.cells[code])[:40]!r} in {raw.name!r}"
                raise DataError(f"{_first_place(table, raw, code)}: {cell} is not {wanted}")
        found.append(values := np.array(numbers, np.float64)[raw.codes])
        if (
            column
            and task == "regression"
            and (problem := number_misfit(values[~np.isnan(values)], column))
        ):
            raise DataError(f"{table.source}: {raw.name!r} {problem}. Mend the table or the schema")
    return np.stack(found, axis=1)


def parts_in(table: RawTable, name: str | None) -> Parts:
    if not name:
        return np.full(len(table.rows), Part.TRAINING, np.uint8)
    if not (column := table.columns.get(key_of(name))):
        raise DataError(f"{table.source} lacks {name!r}, which says what rows are held out")
    names = [text_of(cell).lower() for cell in column.cells]
    if odd := [code for code, it in enumerate(names) if it not in PART_NAMES]:
        raise DataError(
            f"{_first_place(table, column, odd[0])}: {names[odd[0]][:40]!r} in {column.name!r} is "
            "not train, val or test; mend it, or use --ignore"
        )
    return np.array([PART_NAMES[it] for it in names], np.uint8)[column.codes]


def _checked_lack(table: RawTable, schema: TableSchema, may_lack: Iterable[str]) -> list[str]:
    """Return the schema's columns that the table lacks, unless one may only have another name."""
    present = set(table.features)
    lacking = [name for name in schema.columns if key_of(name) not in present]
    cause = "" if table.has_header else ", since it has no header"
    if len(lacking) == len(schema.columns):
        raise DataError(f"{table.source} has none of the columns {_quoted(lacking)}{cause}")
    allowed, others = set(map(key_of, may_lack)), _unlisted(table, schema)
    for name in (it for it in lacking if key_of(it) not in table.columns):
        if key_of(name) not in allowed:
            raise DataError(
                f"{table.source} lacks the column {name!r}{cause}. If that is not known for these "
                f"rows, give --ignore {name!r}"
            )
        if table.labels and (alike := [it for it in others if are_alike(name, it)]):
            raise DataError(
                f"{table.source} lacks the column {name!r}, but has {alike[0]!r}. Rename it, or "
                "delete it if it is something else"
            )
    return lacking


def _unlisted(table: RawTable, schema: TableSchema) -> list[str]:
    roles = (
        *schema.label_columns,
        schema.group or "",
        schema.split or table.split or "",
        *schema.columns,
    )
    agreed = set(map(key_of, roles))
    return [it.name for key, it in table.columns.items() if key not in agreed]


def known_values(raw: RawColumn, column: Number) -> Values:
    values = np.array(list(_numbers(raw, column)))[raw.codes]
    return np.asarray(values[~np.isnan(values)])


def _numbers(raw: RawColumn, column: Number) -> Iterator[float]:
    missing = set(map(meaning_of, column.missing))
    for number, meaning in zip(raw.numbers, raw.meanings, strict=True):
        yield math.nan if number is None or meaning in missing else number


def _places(raw: RawColumn, listed: dict[str, int]) -> NDArray[np.intp]:
    """Return each distinct cell's place. Where no listed value has a leading zero, 01 is 1."""
    known = {meaning_of(value): place for value, place in listed.items()}
    meanings = raw.meanings
    if not any(map(is_padded, listed)):
        pairs = zip(meanings, raw.numbers, strict=True)
        meanings = [
            meaning_of(number or 0.0) if is_padded(it) and number is not None else it
            for it, number in pairs
        ]
    return np.array([known.get(it, _GAP) for it in meanings], np.intp)


def _on_unknown_values(
    table: RawTable, raw: RawColumn, column: Number | Category, gaps: list[int]
) -> Iterator[str]:
    """Yield a note on a few gaps that the schema did not foresee, and refuse many."""
    missing = set(map(meaning_of, column.missing))
    codes = [it for it in gaps if not raw.is_gap(it) and raw.meanings[it] not in missing]
    if not codes:
        return
    cells = first_few([repr(text_of(raw.cells[code])[:40]) for code in codes], 3)
    problem = "no number" if isinstance(column, Number) else "no agreed category"
    # Of very many categories, a schema lists only the common ones.
    has_a_tail = isinstance(column, Category) and len(column.categories) > FEW_CATEGORIES
    unknown = sum(raw.counts[it] for it in codes)
    if are_too_many(unknown // (1 + 3 * has_a_tail), raw.filled_count):
        raise _misfit(table, raw, f"has {cells} in {unknown:,} rows, which is {problem}")
    place = _first_place(table, raw, codes[0])
    yield f"{place}: {cells} in {raw.name!r} is {problem}, and counts as missing"


def _misfit(table: RawTable, raw: RawColumn, problem: str) -> DataError:
    return DataError(
        f"{table.source}: {raw.name!r} {problem}. Mend the table or the schema, or count the "
        f"column as missing with --ignore {raw.name!r}"
    )


def _first_place(table: RawTable, column: RawColumn, code: int) -> str:
    return f"{table.source}, row {table.rows[int(np.argmax(column.codes == code))]}"


def _quoted(names: list[str]) -> str:
    return first_few(list(map(repr, names)))
