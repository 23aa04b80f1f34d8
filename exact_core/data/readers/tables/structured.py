"""JSON and Parquet as rows of cells. They name their columns, so the first row is the header."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from exact_core.data.bounds import check_amount, check_unpacked
from exact_core.data.extras import require
from exact_core.data.listing import ImageFile
from exact_core.data.numerals import Cell
from exact_core.data.readers.tables.cells import Delimited, Row, as_cell
from exact_core.errors import DataError
from exact_core.limits import MAX_DOCUMENT_BYTES

_ROWS_AT_ONCE = 256


class JsonRecords:
    """The rows of a JSON file.

    It is a list of objects, an object on each line, or one object from names to labels.

    A nested value's column is named by its keys, such as data.image.
    """

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding = path, encoding

    def __iter__(self) -> Iterator[Row]:
        names = list(dict.fromkeys(name for record in self._records for name in record))
        check_amount(len(self._records), len(names))
        yield Row(0, [*names])
        for number, record in enumerate(self._records, 1):
            yield Row(number, [_joined(record.get(name, [])) for name in names])

    @cached_property
    def _records(self) -> list[dict[str, list[Any]]]:
        if self.path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise DataError(f"{self.path} is over the limit of {MAX_DOCUMENT_BYTES:,} bytes")
        try:
            with Delimited(self.path, self._encoding, "").opened() as file:
                if self.path.suffix.lower() == ".json":
                    found = json.load(file)
                else:
                    found = [json.loads(line) for line in file if line.strip()]
            if isinstance(found, dict) and all(isinstance(it, str | int) for it in found.values()):
                found = [{"image": name, "label": label} for name, label in found.items()]
            if not isinstance(found, list) or not all(isinstance(it, dict) for it in found):
                raise DataError(f"{self.path} is not a list of objects, one for each example")
            return list(map(_flattened, found))
        except (ValueError, RecursionError) as error:
            raise DataError(f"{self.path} is not valid JSON: {error}") from None


def _flattened(record: dict[str, Any]) -> dict[str, list[Any]]:
    leaves: dict[str, list[Any]] = defaultdict(list)

    def gather(name: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                gather(f"{name}.{key}" if name else key, inner)
        elif isinstance(value, list):
            for inner in value:
                gather(name, inner)
        elif value is not None:
            leaves[name].append(value)

    gather("", record)
    return leaves


def _joined(values: list[Any]) -> Cell:
    """Join values into one cell.

    Several numbers are pixels. Several texts are one if they agree, as annotations may.
    """
    if all(isinstance(value, str) for value in values):
        values = list(dict.fromkeys(values))
    return (
        json.dumps(values, default=str)
        if len(values) > 1
        else as_cell(values[0] if values else None)
    )


class ParquetRows:
    """The rows of a Parquet file.

    An embedded image's cell is a made-up file name, which `with_contents` knows.
    """

    def __init__(self, path: Path) -> None:
        require("parquet")
        self.path = path
        with self._opened() as file:
            metadata, schema = file.metadata, file.schema_arrow
            self.count: int = metadata.num_rows
            groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
            check_amount(self.count, metadata.num_columns)
            check_unpacked(path, sum(group.total_byte_size for group in groups))
            columns = (it.column(n) for it in groups for n in range(it.num_columns))
            check_amount(1, sum(column.num_values for column in columns))
            self._names: list[str] = [it for it in schema.names if not it.startswith("__index_")]
            self._embedded = [name for name in self._names if self._embeds(file, name)]
            self._classes = _class_names(schema.metadata or {})

    def __iter__(self) -> Iterator[Row]:
        yield Row(0, [*self._names])
        plain = [name for name in self._names if name not in self._embedded]
        for number, record in enumerate(self._records(plain), 1):
            record |= {name: f"{n}/{number}.png" for n, name in enumerate(self._embedded)}
            yield Row(number, [self._cell(name, record[name]) for name in self._names])

    def embeds(self, column: str) -> bool:
        return column in self._embedded

    def with_contents(self, column: str, files: list[ImageFile]) -> list[ImageFile]:
        contents, size = [], 0
        for record in self._records([column]):
            cell = record[column]
            contents.append((cell["bytes"] if isinstance(cell, dict) else cell) or b"")
            size += len(contents[-1])
            check_unpacked(self.path, size)
        numbered = ((file, int(file.path.stem)) for file in files)
        return [
            file._replace(path=Path(f"{self.path}:{number}"), content=contents[number - 1])
            for file, number in numbered
        ]

    def _cell(self, name: str, value: Any) -> Cell:
        if isinstance(value, dict) and "path" in value:
            return as_cell(value["path"])
        classes = self._classes.get(name)
        if classes and isinstance(value, int):
            return classes[value] if 0 <= value < len(classes) else ""  # -1 is unlabelled.
        if isinstance(value, list):
            return _joined(np.ravel(np.array(value, object)).tolist())
        return as_cell(value)

    def _records(self, names: list[str]) -> Iterator[dict[str, Any]]:
        with self._opened() as file:
            for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names):
                yield from batch.to_pylist() if names else ({} for _ in range(batch.num_rows))

    @staticmethod
    def _embeds(file: Any, name: str) -> bool:
        """Tell whether a column holds image files.

        Hugging Face's are pairs of bytes and a path, of which either may be missing.
        """
        if "binary" not in str(file.schema_arrow.field(name).type):
            return False
        first = next(file.iter_batches(_ROWS_AT_ONCE, columns=[name]), None)
        cells = first.column(0).to_pylist() if first else []
        found = (cell.get("bytes") if isinstance(cell, dict) else cell for cell in cells)
        return any(isinstance(content, bytes) and not content.isascii() for content in found)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow
        import pyarrow.parquet

        try:
            with pyarrow.parquet.ParquetFile(self.path) as file:
                yield file
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise DataError(f"{self.path} is damaged, or is not a Parquet file: {error}") from None


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Return the class names of each column, as Hugging Face records them."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        name: list(map(str, it["names"]))
        for name, it in features.items()
        if isinstance(it, dict) and "names" in it
    }
