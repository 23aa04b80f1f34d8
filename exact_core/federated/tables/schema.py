"""What the sites agree on about a table. It holds no rows."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta, Struct

from exact_core import limits
from exact_core.formats.document import Reader, Writer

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
    """A table's agreed columns and classes.

    `classes` gives each class the values of the `label` column that belong to it.
    group: the column that names each row's patient.
    split: the column that alone says which rows are held out. Without it, lots are drawn too.
    drafted_from: fingerprints of the tables that a draft came from, whose rows it may betray.
    """

    label: _Text
    group: _Text | None = None
    split: _Text | None = None
    drafted_from: tuple[_Text, ...] = ()
    classes: Annotated[
        dict[_Text, Annotated[tuple[_Text, ...], Meta(min_length=1)]],
        Meta(min_length=2, max_length=limits.MAX_CLASSES),
    ]
    columns: Annotated[dict[_Text, Number | Category], Meta(min_length=1)]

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

    writer.needs(SINCE)
    writer.record("label_column", schema.label)
    for name, values in schema.classes.items():
        writer.record("class", name)
        each("value", values)
    for name, column in schema.columns.items():
        writer.record("column", name)
        if isinstance(column, Number):
            writer.record("range", *map(float, (*column.range, column.centre)))
        else:
            each("category", column.categories)
        each("missing", column.missing)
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
        "label": reader.value("label_column", str),
        "classes": {name: list(each("value")) for name in each("class")},
        "columns": {name: column() for name in each("column")},
    }
    later = {tag: reader.value(tag, str) for tag in ("group", "split") if reader.next_is(tag)}
    if (sources := list(each("drafted_from"))) or later:
        reader.needs(PATIENTS_SINCE)
    schema: TableSchema = reader.checked({**parts, **later, "drafted_from": sources}, TableSchema)
    return schema
