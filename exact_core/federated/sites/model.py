"""A perceptron with all that prediction needs, and the file of a site's model."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from typing import Literal

import numpy as np

from exact_core.federated.models.design import PerceptronDesign, read_design, write_design
from exact_core.federated.optimizee import perceptron
from exact_core.federated.rows import Schema
from exact_core.federated.silo_file import read_schema, write_schema
from exact_core.federated.tables.schema import SINCE
from exact_core.formats.document import Reader, Writer, file_type_of
from exact_core.formats.model import Model, read_model, write_model
from exact_core.tasks import task_for
from exact_core.tasks.task import Task
from exact_core.training.prediction import Probabilities

Activation = Literal["sigmoid", "relu"]

_FILE_TYPE = "perceptron"
_BATCH_SIZE = 128


@dataclass(frozen=True)
class PerceptronModel:
    schema: Schema
    hidden: tuple[int, ...]
    activation: Activation
    parameters: array[float]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.schema.labels

    @property
    def task(self) -> Task:
        return task_for(self.schema.objective, self.labels)

    def probabilities(self, values: array[int] | array[float]) -> Probabilities:
        network = perceptron(self.schema, self.hidden, self.activation, _BATCH_SIZE)
        flat = network.probabilities(self.parameters, values)
        return np.frombuffer(flat, np.float32).reshape(-1, len(self.labels))


SiteModel = PerceptronModel | Model


def write_site_model(model: SiteModel) -> bytes:
    if isinstance(model, Model):
        return write_model(model)
    writer = Writer(_FILE_TYPE)
    writer.needs(SINCE)
    write_schema(writer, model.schema)
    write_design(writer, PerceptronDesign(model.schema.widths(model.hidden)))
    writer.record("activation", model.activation)
    writer.floats("parameters", model.parameters)
    return writer.finish()


def read_site_model(content: bytes) -> SiteModel:
    if file_type_of(content) != _FILE_TYPE:
        return read_model(content)
    reader = Reader(content, _FILE_TYPE)
    reader.needs(SINCE)
    schema, design = read_schema(reader), read_design(reader)
    if not isinstance(design, PerceptronDesign) or design.widths != schema.widths(design.hidden):
        raise reader.error("the layers do not fit the features and labels")
    activation = reader.value("activation", Activation)
    parameters = reader.floats("parameters", design.count)
    reader.finish()
    return PerceptronModel(schema, design.hidden, activation, parameters)
