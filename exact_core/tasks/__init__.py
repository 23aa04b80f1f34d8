"""What a network can learn. A further task needs a subclass of `Task`, and a loss in the kernel."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exact_core.data.examples import Examples
from exact_core.formats.model import Model
from exact_core.formats.result import Score
from exact_core.genome.objective import Objective, TaskName
from exact_core.kernel.rng import Stream
from exact_core.tasks.classes import Classes
from exact_core.tasks.multilabel import MultiLabel
from exact_core.tasks.regression import Regression
from exact_core.tasks.task import Task
from exact_core.training.prediction import answers

TASKS: dict[TaskName, type[Task]] = {
    "classes": Classes,
    "regression": Regression,
    "multilabel": MultiLabel,
}

_MOST_FOR_CALIBRATION = 2000


def task_for(objective: Objective, labels: Sequence[str]) -> Task:
    return TASKS[objective.task](tuple(labels), objective)


def task_of(model: Model) -> Task:
    """Returns the task with what the model's calibration has found."""
    task = task_for(model.objective, model.labels)
    return replace(task, class_weights=model.class_weights, margins=model.margins)


def with_calibration(model: Model, held_out: Examples, evened: Sequence[int]) -> Model:
    """Calibrates a model. `evened` are its training labels if their classes were drawn evenly."""
    if not (evened or model.genome.has_layers):
        return model
    rows = Stream(0, "temperature").permutation(len(held_out))[:_MOST_FOR_CALIBRATION]
    some = held_out.picked(rows)
    found = task_of(model).calibration(answers(model, some), some, model.genome, evened)
    return found.of_model(model)


def plain_score(model: Model, examples: Examples) -> Score:
    """Returns the summed loss and the number of right answers, after any calibration."""
    task, table = task_of(model), answers(model, examples)
    right = int(np.sum(task.merits(table, examples) == 1))
    return Score(float(task.losses(table, examples).sum()), right, len(examples))
