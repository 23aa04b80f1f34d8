"""Drafting a schema from tables: only the columns that can be typed with confidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from exact_core.data.bounds import check_labels
from exact_core.data.dataset import label_order
from exact_core.data.notes import first_few
from exact_core.data.options import ReadOptions
from exact_core.data.readers.tables.header import USUAL_LABEL_NAMES, key_of
from exact_core.data.readers.tables.labels import bare_label
from exact_core.data.splits import Part
from exact_core.data.targets import Targets, check_learnable, joined, task_of
from exact_core.errors import DataError
from exact_core.federated.tables.column_types import drafted_number, spellings, typed
from exact_core.federated.tables.encoding import known_values, parts_in, targets_in
from exact_core.federated.tables.fit import are_alike, spelling_dispute, unit_dispute
from exact_core.federated.tables.patients import likely_patients
from exact_core.federated.tables.raw import RawColumn, RawTable
from exact_core.federated.tables.schema import NO_GROUPS, Category, Number, TableSchema
from exact_core.genome.objective import TaskName

_LEAST_HELD_OUT = 0.05
# Among the many small sites of one table, some differ by chance.
_FEWEST_OF_A_SITE = 50
_MOST_LISTED = 50


class Draft(NamedTuple):
    """`disputes` are on columns whose sites disagree. Those are left out, as the `notes` say."""

    schema: TableSchema
    notes: list[str]
    disputes: list[str]


def draft_schema(sources: Sequence[RawTable], options: ReadOptions) -> Draft:
    """Return a draft, in which a column need not be in every table."""
    if len({len(table.columns) for table in sources if not table.has_header}) > 1:
        raise DataError("the tables differ in their number of columns, so each needs a header")
    tables = [table.with_labels() for table in sources]
    task = _task(tables, options.task)
    classes = _classes([table.labels[0] for table in tables]) if task == "classes" else {}
    targets = {} if classes else _targets(tables, task)

    notes = [f"took the labels for {task}; see --task"] if targets and not options.task else []
    group, split = options.group or _patients(tables, notes), _split(tables, notes)
    columns = _typed_columns(tables, group, notes)
    disputes = dict(disputed(tables, columns))
    notes += (f"left out {name!r}, which {problem}" for name, problem in disputes.items())
    if not (columns := {name: it for name, it in columns.items() if name not in disputes}):
        raise DataError("; ".join([f"{tables[0].source} has no column that can be used", *notes]))
    schema = TableSchema(
        task=task,
        label=tables[0].labels[0].name if classes else None,
        group=group,
        split=split,
        drafted_from=tuple(it for table in sources for it in table.fingerprints()),
        classes=classes,
        targets=targets,
        columns=columns,
    )
    return Draft(schema, notes, [f"{name!r} {problem}" for name, problem in disputes.items()])


def _task(tables: Sequence[RawTable], asked: TaskName | None) -> TaskName:
    names = [it.name for it in tables[0].labels]
    rows = (
        row
        for table in tables
        for row in zip(
            *(np.array(it.meanings, object)[it.codes] for it in table.labels), strict=True
        )
    )
    texts = [joined(zip(names, row, strict=True)) if names[1:] else row[0] for row in rows]
    return task_of(texts, asked, is_called_label=key_of(names[0]) in USUAL_LABEL_NAMES)


def _targets(tables: Sequence[RawTable], task: TaskName) -> dict[str, Number]:
    names = tuple(it.name for it in tables[0].labels)
    values = np.concatenate([targets_in(table, task) for table in tables])
    check_learnable(task, Targets(names, values))
    known = (column[~np.isnan(column)] for column in values.T)
    if task == "multilabel":
        columns = (Number(range=(0, 1), typical=float(f"{it.mean():.1g}")) for it in known)
        return dict(zip(names, columns, strict=True))
    return dict(zip(names, map(drafted_number, known), strict=True))


def _classes(labels: Sequence[RawColumn]) -> dict[str, tuple[str, ...]]:
    """Return each class's spellings. It is named by the commonest."""
    written, alike = spellings(labels), defaultdict(list)
    for key in sorted(written, key=lambda key: -sum(it.tally[key] for it in labels)):
        alike[bare_label(written[key])].append(written[key])
    if len(alike) < 2:
        raise DataError("all rows have the same label; at least 2 classes are needed")
    check_labels({it[0] for it in alike.values()})
    return {it[0]: tuple(it) for it in sorted(alike.values(), key=lambda it: label_order(it[0]))}


def disputed(
    tables: Sequence[RawTable], columns: dict[str, Number | Category]
) -> Iterator[tuple[str, str]]:
    """Yield each column on whose unit, spelling or name the sites seem to disagree, and how."""
    if len(sites := _sites(tables)) < 2:
        return
    holders = {
        name: {site: it.columns[key] for site, it in sites.items() if key in it.features}
        for name, key in zip(columns, map(key_of, columns), strict=True)
    }
    for name, column in columns.items():
        if isinstance(column, Category):
            problem = spelling_dispute(holders[name])
        else:
            problem = unit_dispute(
                {site: known_values(it, column) for site, it in holders[name].items()}
            )
        if problem:
            yield name, problem
    partial = [name for name in columns if len(holders[name]) < len(sites)]
    for first, second in combinations(partial, 2):
        if holders[first].keys().isdisjoint(holders[second]) and are_alike(first, second):
            yield first, f"may be called {second!r} elsewhere"
            yield second, f"may be called {first!r} elsewhere"


def _sites(tables: Sequence[RawTable]) -> dict[str, RawTable]:
    if len(tables) != 1 or not tables[0].silo:
        return {table.source: table for table in tables}
    keys, places, counts = np.unique(tables[0].silo_keys, return_inverse=True, return_counts=True)
    large = np.flatnonzero(counts >= _FEWEST_OF_A_SITE)
    return {str(keys[it]): tables[0].only(places == it) for it in large}


def _patients(tables: Sequence[RawTable], notes: list[str]) -> str | None:
    found = [column for table in tables if (column := likely_patients(table)) and column.repeats]
    if not found:
        return None
    notes.append(
        f"took {found[0].name!r} to name the patients, who are held out whole; "
        f"give --group {NO_GROUPS} if the rows are independent"
    )
    return found[0].name


def _split(tables: Sequence[RawTable], notes: list[str]) -> str | None:
    if not (name := next((table.split for table in tables if table.split), None)):
        return None
    shares = (np.mean(parts_in(it, name) == Part.TEST) if it.split else 0 for it in tables)
    if min(shares) >= _LEAST_HELD_OUT:
        return name
    notes.append(f"{name!r} marks few test rows, so a quarter of the others is held out too")
    return None


def _typed_columns(
    tables: Sequence[RawTable], group: str | None, notes: list[str]
) -> dict[str, Number | Category]:
    columns, unfit = {}, defaultdict(list)
    for key in dict.fromkeys(key for table in tables for key in table.features):
        holders = [table for table in tables if key in table.features]
        name = holders[0].columns[key].name
        if key == key_of(group or ""):
            continue
        if isinstance(column := typed(key, holders, key_of(group or "")), str):
            unfit[column].append(repr(name))
            continue
        columns[name] = column
        if column.missing:
            notes.append(f"took {first_few(column.missing)} in {name!r} to mean missing")
    notes += (f"left out {first_few(it, _MOST_LISTED)}: {reason}" for reason, it in unfit.items())
    return columns
