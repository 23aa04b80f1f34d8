"""What the sites agree on about a table. It holds no rows."""

from collections.abc import Iterator, Mapping
from typing import Annotated

from msgspec import Meta, Struct

from exact_core import limits
from exact_core.formats.document import Reader, Writer
from exact_core.genome.objective import Objective, TaskName

# The format version of all that a federation's files have gained since the first release.
SINCE = 4
# And of patients, terms and the other things that came after.
PATIENTS_SINCE = 5
NO_GROUPS = "none"

_Text = Annotated[str, Meta(min_length=1, max_length=1000)]
_Value = Annotated[float, Meta(ge=-1e30, le=1e30)]
_NARROWEST_RANGE = 1e-30
# A range spans about this many standard deviations.
_DEVIATIONS = 4


class _Column(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, tag=str.lower
):
    """A column of a schema.

    `missing` are the values that stand for a gap, beside the usual ones such as ? and NA.
    """

    missing: tuple[_Text, ...] = ()


class Number(_Column, frozen=True, kw_only=True):
    """A numeric column.

    A value outside the `range` counts as its nearer end. A gap counts as the `typical` value.
    """

    range: tuple[_Value, _Value]
    typical: _Value | None = None

    def __post_init__(self) -> None:
        low, high = self.range
        if not (high - low > _NARROWEST_RANGE and low <= self.centre <= high):
            raise ValueError("the range needs its lower end first, and the typical value within it")

    @property
    def centre(self) -> float:
        return sum(self.range) / 2 if self.typical is None else self.typical

    @property
    def factor(self) -> float:
        return _DEVIATIONS / (self.range[1] - self.range[0])


class Category(_Column, frozen=True, kw_only=True):
    """A categorical column. A value that is not listed counts as a gap."""

    categories: Annotated[tuple[_Text, ...], Meta(min_length=1)]


class TableSchema(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """A table's agreed columns, and its classes or targets.

    `classes` gives each class the values of the `label` column that belong to it.
    Any other `task` has `targets` instead, each a column whose range gives only its scale.
    group: the column that names each row's patient.
    split: the column that alone says which rows are held out. Without it, lots are drawn too.
    drafted_from: fingerprints of the tables that a draft came from, whose rows it may betray.
    """

    task: TaskName = "classes"
    label: _Text | None = None
    group: _Text | None = None
    split: _Text | None = None
    drafted_from: tuple[_Text, ...] = ()
    classes: Annotated[
        dict[_Text, Annotated[tuple[_Text, ...], Meta(min_length=1)]],
        Meta(max_length=limits.MAX_CLASSES),
    ] = {}
    targets: Annotated[dict[_Text, Number], Meta(max_length=limits.MAX_TARGETS)] = {}
    columns: Annotated[dict[_Text, Number | Category], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if self.task == "classes" and (self.targets or not self.label or len(self.classes) < 2):
            raise ValueError("give a label and two or more classes, or else a task and targets")
        if self.task != "classes" and (self.label or self.classes or not self.targets):
            raise ValueError(f"{self.task} takes targets, and no label or classes")
        shares = (it.range == (0, 1) and it.centre > 0 for it in self.targets.values())
        if self.task == "multilabel" and not all(shares):
            raise ValueError("a label's range is [0, 1], and its typical value is its share")

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label,) if self.label else tuple(self.targets)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self.classes or self.targets)

    @property
    def objective(self) -> Objective:
        return Objective(
            self.task, tuple((it.centre, 1 / it.factor) for it in self.targets.values())
        )

    @property
    def numbers(self) -> dict[str, Number]:
        return {name: it for name, it in self.columns.items() if isinstance(it, Number)}

    @property
    def categories(self) -> dict[str, Category]:
        return {name: it for name, it in self.columns.items() if isinstance(it, Category)}

    def features(self) -> Iterator[tuple[str, float, float]]:
        """Yield each feature's name, centre and factor: numbers, categories, then gap flags."""
        for name, number in self.numbers.items():
            yield name, number.centre, number.factor
        for name, column in self.categories.items():
            yield from ((f"{name}={category}", 0, 1) for category in column.categories)
        yield from ((f"{name} is missing", 0, 1) for name in (*self.numbers, *self.categories))


def write_table_schema(writer: Writer, schema: TableSchema) -> None:
    def each(tag: str, texts: tuple[str, ...]) -> None:
        for text in texts:
            writer.record(tag, text)

    def columns(tag: str, listed: Mapping[str, Number | Category]) -> None:
        for name, column in listed.items():
            writer.record(tag, name)
            if isinstance(column, Number):
                writer.record("range", *map(float, (*column.range, column.centre)))
            else:
                each("category", column.categories)
            each("missing", column.missing)

    writer.needs(SINCE)
    writer.record("label_column", schema.label)
    for name, values in schema.classes.items():
        writer.record("class", name)
        each("value", values)
    if schema.targets:
        writer.record("task", schema.task)
    columns("target_column", schema.targets)
    columns("column", schema.columns)
    later = {
        "group": (schema.group,),
        "split": (schema.split,),
        "drafted_from": schema.drafted_from,
    }
    for tag, texts in later.items():
        for text in filter(None, texts):
            writer.needs(PATIENTS_SINCE)
            writer.record(tag, text)


def read_table_schema(reader: Reader) -> TableSchema:
    def each(tag: str) -> Iterator[str]:
        while reader.next_is(tag):
            yield reader.value(tag, str)

    def column() -> dict[str, object]:
        if reader.next_is("range"):
            *ends, typical = reader.record("range", tuple[float, float, float])
            found: dict[str, object] = {"type": "number", "range": ends, "typical": typical}
        else:
            found = {"type": "category", "categories": list(each("category"))}
        return found | {"missing": list(each("missing"))}

    reader.needs(SINCE)
    parts = {
        "label": reader.value("label_column", str | None),
        "classes": {name: list(each("value")) for name in each("class")},
        "task": reader.value("task", str) if reader.next_is("task") else "classes",
        "targets": {name: column() for name in each("target_column")},
        "columns": {name: column() for name in each("column")},
    }
    later = {tag: reader.value(tag, str) for tag in ("group", "split") if reader.next_is(tag)}
    if (sources := list(each("drafted_from"))) or later:
        reader.needs(PATIENTS_SINCE)
    schema: TableSchema = reader.checked({**parts, **later, "drafted_from": sources}, TableSchema)
    return schema
