"""Scoring a model on the user's labelled data."""

from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from exact_core.assessment.measures import assess
from exact_core.assessment.scores import Assessment
from exact_core.data.dataset import ImageSet, channel_scales
from exact_core.data.notes import counted, first_few
from exact_core.data.splits import Indices, Part, divided_groups
from exact_core.errors import DataError
from exact_core.formats.model import Model
from exact_core.training.prediction import answers

Scored = Literal["test", "all"]


class Evaluation(NamedTuple):
    assessment: Assessment
    notes: list[str]
    warnings: list[str]


def evaluate_model(model: Model, images: ImageSet, part: Scored | None = None) -> Evaluation:
    """By default on the data's own test part, or on all of it if it has none."""
    if images.shape != model.genome.input_shape:
        raise DataError("the images must have the model's size and colours")
    known = set(model.labels)
    if unknown := [repr(label) for label in images.labels if label not in known]:
        raise DataError(
            f"the model has no class for the labels {first_few(unknown)}; "
            f"it knows {first_few(list(map(repr, model.labels)))}"
        )
    images, notes, warnings = images.with_labels(model.labels), [], []
    rows = np.arange(len(images))
    if part == "test" or (part is None and Part.TEST in images.parts):
        rows = np.flatnonzero(images.parts == Part.TEST)
        if not len(rows) or (part and divided_groups(images.parts, images.groups)):
            rows = images.split()[2]
        notes.append(f"scored only the test part: {len(rows):,} of {counted(len(images), 'image')}")
        if not part and divided_groups(images.parts, images.groups):
            warnings.append("some groups are in several parts, which can flatter the scores")
    if seen := int(np.isin(rows, _trained_on(model, images)).sum()):
        warnings.append(
            f"the model was trained on {seen:,} of these images, so the scores are too good; "
            "--part test, with the --group of its training, scores those that were held out"
        )
    examples = images.examples(rows)
    return Evaluation(assess(answers(model, examples), examples, model.labels), notes, warnings)


def _trained_on(model: Model, images: ImageSet) -> Indices:
    """A model's mean and deviation are those of its first training images, to the last bit."""
    for groups in (images.groups, None) if images.groups is not None else (None,):
        with suppress(DataError):
            training = replace(images, groups=groups).split()[0]
            if channel_scales(images.pixels[training]) == model.scales:
                return training
    return np.empty(0, np.intp)
