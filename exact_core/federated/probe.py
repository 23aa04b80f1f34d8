"""A probe set that is made from a schema alone, so that it gives no patient away."""

from array import array
from collections.abc import Iterator

from exact_core.federated.rows import Rows, Schema, SiloData
from exact_core.federated.tables.schema import TableSchema
from exact_core.kernel.rng import Stream

_ROWS, _ROWS_OF_NUMBERS = 256, 64
_SHARE_OF_GAPS, _SHARE_OF_FAVOURITES = 0.05, 0.5
# Of a number's classes from its centre, in deviations.
_DISTANCE = 0.8


def synthetic_probe(schema: Schema, seed: int) -> Rows:
    count = _ROWS if schema.table else _ROWS_OF_NUMBERS
    classes, values = array("H", (row % len(schema.labels) for row in range(count))), array("f")
    for row, label in enumerate(classes):
        draws = Stream(seed, "probe row", row)
        values.extend(
            _row(schema.table, label, draws) if schema.table else _numbers(schema, label, draws)
        )
    return Rows(values, classes)


def is_synthetic(data: SiloData) -> bool:
    """Tell whether a file's probe set is made here. Real rows do not take the classes in turn."""
    if data.schema.table:
        return True
    in_turn = [row % len(data.schema.labels) for row in range(_ROWS_OF_NUMBERS)]
    return data.probe.values.typecode == "f" and data.probe.classes.tolist() == in_turn


def _numbers(schema: Schema, label: int, draws: Stream) -> Iterator[float]:
    bits, noise = (len(schema.labels) - 1).bit_length(), draws.normals(len(schema.centres), 1)
    for place, (centre, factor) in enumerate(zip(schema.centres, schema.factors, strict=True)):
        side = 1 if label >> (place % bits) & 1 else -1
        yield centre + (side * _DISTANCE + noise[place]) / factor


def _row(table: TableSchema, label: int, draws: Stream) -> Iterator[float]:
    """Yield a synthetic row.

    A class lies to one side of each number's centre, and has its favourite categories.
    """
    gaps, bits = [], (len(table.classes) - 1).bit_length()
    for place, number in enumerate(table.numbers.values()):
        side = 1 if label >> (place % bits) & 1 else -1
        gaps.append(gap := draws.uniform() < _SHARE_OF_GAPS)
        yield number.centre + (0 if gap else (side * _DISTANCE + draws.normal()) / number.factor)
    for column in table.categories.values():
        count = len(column.categories)
        chosen = label % count if draws.uniform() < _SHARE_OF_FAVOURITES else draws.below(count)
        gaps.append(gap := draws.uniform() < _SHARE_OF_GAPS)
        yield from (place == chosen and not gap for place in range(count))
    yield from gaps
