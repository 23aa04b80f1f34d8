"""A federation's perceptron, for use from Python."""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exact_boinc._arrays import FilePath, read_options, typed_labels, warn_of
from exact_core.data.notes import counted
from exact_core.errors import DataError, ExactError, FormatError
from exact_core.federated.sites.model import PerceptronModel, write_site_model
from exact_core.federated.sites.prediction import classifier_for
from exact_core.files import check_output
from exact_core.formats.model_files import write_export

Rows: TypeAlias = FilePath | Sequence[Mapping[str, Any]] | Any


class TableModel:
    """A perceptron with its schema. Get one from `load_model`, or from a federation's `Study`."""

    def __init__(self, model: PerceptronModel) -> None:
        self._model = model

    def __repr__(self) -> str:
        outputs = counted(len(self.labels), *self._model.task.noun)
        return f"<TableModel of {len(self.columns):,} columns: {outputs}>"

    @property
    def task(self) -> str:
        """One of "classes", "regression" and "multilabel"."""
        return self._model.schema.objective.task

    @property
    def labels(self) -> NDArray[Any]:
        """The labels, in the order of the columns of `probabilities`."""
        return typed_labels(self._model.labels)

    @property
    def columns(self) -> list[str]:
        """The columns that a table must have."""
        schema = self._model.schema
        return [*(schema.table.columns if schema.table else schema.features)]

    def predict(self, rows: Rows, *, read: Mapping[str, Any] | None = None) -> NDArray[Any]:
        """Answers for each row of a file, a pandas DataFrame or a list of dictionaries."""
        return self._model.task.named_predictions(self._answers(rows, read), self.labels)

    def probabilities(
        self, rows: Rows, *, read: Mapping[str, Any] | None = None
    ) -> NDArray[np.float32]:
        """Returns a row for each of these, and a column for each of `labels`."""
        if not self._model.task.gives_probabilities:
            raise ExactError("a regression has no probabilities; use predict")
        return self._answers(rows, read)

    def _answers(self, rows: Rows, read: Mapping[str, Any] | None) -> NDArray[np.float32]:
        classifier, count = classifier_for(self._model, read_options(read)), None
        with tempfile.TemporaryDirectory() as folder:
            if not isinstance(source := rows, str | PathLike):
                count = _write_csv(source := Path(folder, "rows.csv"), rows)
            tables = [table for _, table, _ in classifier.read(Path(source))]
        warn_of(classifier.warnings)
        found = np.concatenate(tables)
        if count not in (None, len(found)):
            raise DataError("some of the rows are empty, or are totals")
        return found

    def save(self, path: FilePath) -> None:
        """Writes a .model file, or an .onnx file for other software."""
        from exact_core.federated.sites.onnx import site_onnx  # ONNX is slow to load.

        writers = {".model": write_site_model, ".onnx": site_onnx}
        if not (write := writers.get((path := Path(path)).suffix.lower())):
            raise FormatError(f"{path} must end in .model or .onnx")
        check_output(path)
        write_export(path, write(self._model))


def _write_csv(path: Path, rows: Rows) -> int:
    """Writes the rows for the reader of tables, so that they mean what they would in a file."""
    records: Any = rows.to_dict("records") if hasattr(rows, "to_dict") else rows
    if not (isinstance(records, Sequence) and records and isinstance(records[0], Mapping)):
        raise DataError("give a table's path, a pandas DataFrame or a list of dictionaries")
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, [*dict.fromkeys(it for row in records for it in row)], "NA")
        writer.writeheader()
        writer.writerows(
            {
                name: "NA" if str(it) in ("None", "<NA>") and not isinstance(it, str) else it
                for name, it in row.items()
            }
            for row in records
        )
    return len(records)
