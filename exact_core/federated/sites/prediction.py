"""A model of either kind at work on users' data."""

from array import array
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from exact_core.data.dataset import Pixels
from exact_core.data.examples import ImageForm, Looks
from exact_core.data.looks import are_unfamiliar
from exact_core.data.options import ReadOptions
from exact_core.data.sources import Source
from exact_core.data.unlabelled import InputLoader
from exact_core.federated.sites.model import PerceptronModel, SiteModel
from exact_core.federated.sources import load_site
from exact_core.federated.tables.encoding import encoded
from exact_core.federated.tables.raw import read_table_for
from exact_core.tasks import task_of
from exact_core.tasks.task import Task
from exact_core.training.prediction import Predictor, Probabilities

Answers = Iterator[tuple[list[str], Probabilities, NDArray[np.bool_] | None]]
"""Batches of the examples' names, of their answers, and of which are unfamiliar, if known."""


class _Images:
    def __init__(
        self,
        form: ImageForm,
        answer: Callable[[Pixels], Probabilities],
        options: ReadOptions,
        task: Task,
        looks: Looks | None = None,
    ) -> None:
        self.task, self._looks = task, looks
        self._loader, self._answer = InputLoader(*form, options), answer

    @property
    def notes(self) -> list[str]:
        return self._loader.notes

    @property
    def warnings(self) -> list[str]:
        return self._loader.warnings

    def read(self, source: Source) -> Answers:
        for names, pixels in self._loader.read(source):
            unfamiliar = are_unfamiliar(self._looks, pixels) if self._looks else None
            yield names, self._answer(pixels), unfamiliar


class _Rows:
    """A predictor for numbers without a schema. They are read as a site's are, so need labels."""

    def __init__(self, model: PerceptronModel, options: ReadOptions) -> None:
        self._model, self._options, self.task = model, options, model.task
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def read(self, source: Source) -> Answers:
        if schema := self._model.schema.table:
            table = read_table_for(schema, source, self._options, labelled=False)
            (features, notes), rows = encoded(table, schema, self._options.ignore), table.rows
        else:
            data = load_site(self._model.schema, source, replace(self._options, group="none"))
            features, notes, rows = data.features, [*data.notes], [*range(1, len(data) + 1)]
            self.warnings += data.warnings
        self.notes += notes
        names = [f"{source}:{row}" for row in rows]
        yield names, self._model.probabilities(array("f", features.tobytes())), None


def classifier_for(model: SiteModel, options: ReadOptions) -> _Images | _Rows:
    if not isinstance(model, PerceptronModel):
        form = ImageForm(model.genome.input_shape, model.preprocessing)
        return _Images(form, Predictor(model).probabilities, options, task_of(model), model.looks)
    if not model.schema.images:
        return _Rows(model, options)
    answer = model.probabilities
    return _Images(
        model.schema.images, lambda it: answer(array("B", it.tobytes())), options, model.task
    )
