"""Scoring a model on the user's labelled data."""

from typing import Literal, NamedTuple

import numpy as np

from exact_core.assessment.scores import Summary
from exact_core.data.dataset import ImageSet
from exact_core.data.notes import counted, first_few
from exact_core.data.splits import Part
from exact_core.errors import DataError
from exact_core.formats.model import Model
from exact_core.tasks import task_of
from exact_core.transfer.earlier import CANNOT_TELL, REMEDY, as_known_to, can_be_tested

Scored = Literal["test", "all"]

_NAMESAKES = "Groups that only share a name with its own need other names, or --group none"


class Evaluation(NamedTuple):
    assessment: Summary
    notes: list[str]
    warnings: list[str]


def evaluate_model(model: Model, images: ImageSet, part: Scored | None = None) -> Evaluation:
    """Scores the data's own test part, or else all of it, less what the model has seen."""
    if images.shape != model.genome.input_shape:
        raise DataError("the images must have the model's size and colours")
    known = set(model.labels)
    if unknown := [repr(label) for label in images.labels if label not in known]:
        raise DataError(
            f"the model has no {task_of(model).noun[0]} for the labels {first_few(unknown)}; "
            f"it knows {first_few(list(map(repr, model.labels)))}"
        )
    if images.question:
        raise DataError(images.question)
    has_test_part = Part.TEST in images.parts
    images, notes, warnings = as_known_to(model, images).with_labels(model.labels), [], []
    is_asked = np.ones(len(images), bool)
    if part == "test" and not can_be_tested(images):
        raise DataError(f"{CANNOT_TELL}, so a test part cannot be drawn; {REMEDY}")
    if part == "test" or (part is None and has_test_part):
        is_asked = (images.parts if images.has_test_part else images.assigned(None)) == Part.TEST
        notes.append(f"took the test part: {is_asked.sum():,} of {counted(len(images), 'image')}")
    if gaps := int(np.sum(is_asked & images.are_unlabelled)):
        if gaps == is_asked.sum():
            raise DataError("none of the images has a target, so there is nothing to score")
        notes.append(f"left out {counted(gaps, 'image')} without any target")
        is_asked &= ~images.are_unlabelled
    is_seen = images.last_allowed < Part.TEST
    if not images.known.is_whole:
        units = images.identity.units.numbers
        is_seen = is_seen | np.isin(units, units[~is_asked])
        if is_asked.all():
            warnings.append(f"{CANNOT_TELL}; the scores hold only if it never saw these images")
    others = "" if images.groups is None else f". {_NAMESAKES}"
    if not len(rows := np.flatnonzero(is_asked & ~is_seen)):
        if not is_seen.any():
            raise DataError("there are too few images to draw a test part; give --part all")
        raise DataError(
            "the model was trained on these images, their copies or their groups, so none is left "
            f"to score; give it new ones{others}"
        )
    if seen := int(np.sum(is_asked & is_seen)):
        warnings.append(
            f"left out {counted(seen, 'image')}, since the model was trained on them, their copies "
            f"or their groups{others}"
        )
    return Evaluation(task_of(model).assess_model(model, images.examples(rows)), notes, warnings)
