"""Training one of our models further on new data, with or without its old data."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from exact_core.assessment.scores import Change, Summary
from exact_core.data.dataset import ImageSet
from exact_core.data.examples import Examples, PreparedData
from exact_core.data.listing import Block
from exact_core.data.notes import first_few
from exact_core.data.options import ReadOptions
from exact_core.data.sources import Source
from exact_core.data.splits import Part, Parts, rows_of
from exact_core.data.summary import TINY_CLASS, label_counts
from exact_core.errors import DataError
from exact_core.formats.model import Model
from exact_core.genome.recipe import Plan, usual_shift
from exact_core.tasks import TASKS, task_of
from exact_core.training.prediction import answers
from exact_core.transfer.earlier import (
    CANNOT_TELL,
    REMEDY,
    as_known_to,
    can_be_tested,
    earlier_parts,
)
from exact_core.transfer.refitting import for_images
from exact_core.transfer.start import images_for, with_classes_of

_IMAGES_SEEN, _FEWEST_EPOCHS, _MOST_EPOCHS = 30_000, 5, 200
# A few new images among many old ones are repeated, up to a third of an epoch.
_OLD_PER_NEW, _MOST_REPEATS = 2, 20


class Update(NamedTuple):
    """`tests` are the images of the `new` data and of any `old` that are known to be unseen."""

    data: PreparedData
    tests: dict[str, Examples]


def load_update(
    model: Model,
    source: Source | list[Block],
    old_source: Source | list[Block] | None,
    options: ReadOptions,
) -> tuple[ImageSet, ImageSet | None]:
    """Reads both sets. They have the model's classes, and then those that it lacks."""
    new = as_known_to(model, images_for(model, source, options))
    if not old_source:
        return with_classes_of(model, new), None
    old = as_known_to(model, images_for(model, old_source, options))
    known = old.known if old.known.is_whole else new.known
    new = with_classes_of(model, replace(new, known=known), also=old.labels)
    return new, replace(old, known=known).with_labels(new.labels)


def check_nothing_is_forgotten(model: Model, new: ImageSet, old: ImageSet | None) -> None:
    """Refuses to train a model on data that lacks one of its classes, or all but lacks it."""
    counts = sum(np.array(list(label_counts(it).values())) for it in (new, old) if it)
    own = np.asarray(counts)[: len(model.labels)]
    is_lost = own == 0
    # A class that is rare in the model's own data is no sign of other data.
    if old is None and not (new.last_allowed < Part.TEST).any():
        is_lost |= (own < TINY_CLASS) & (own * TINY_CLASS < np.max(counts))
    if lost := [repr(model.labels[number]) for number in np.flatnonzero(is_lost)]:
        raise DataError(
            "the model would forget these classes, of which the data has few images or none: "
            f"{first_few(lost, 20)}. Give its old data with --mix, or go on with --forget"
        )


def prepare_update(new: ImageSet, old: ImageSet | None) -> Update:
    """Splits both sets. What one of them trains on, the other does not score."""
    parts = new.checked(new.assigned())
    if old is None:
        return _joined([(new, parts)])
    old = replace(old, known=new.remembering(new.known, parts))
    return _joined([(new, parts), (old, old.assigned())])


def earlier_updates(new: ImageSet, old: ImageSet | None) -> Iterator[Update]:
    """Yields the data as an earlier release may have prepared it, for that release's checkpoint."""
    sets = [new, old] if old else [new]
    for ways in zip(*map(earlier_parts, sets), strict=False):
        if all(part in parts for parts in ways for part in Part):
            yield _joined(list(zip(sets, ways, strict=True)), as_given=True)


def _joined(sets: list[tuple[ImageSet, Parts]], *, as_given: bool = False) -> Update:
    (new, parts), *others = sets
    data = new.packed(parts)
    memory, training, validation = data.memory, data.pack.training, data.pack.validation
    for old, old_parts in others:
        memory, rows = old.remembering(memory, old_parts), rows_of(old_parts)
        if not as_given:
            fresh = ~new.identity.seen(memory, "training")[parts == Part.VALIDATION]
            validation = validation.picked(np.flatnonzero(fresh).tolist())
        repeats = len(rows[Part.TRAINING]) // (_OLD_PER_NEW * len(training))
        repeated = [training] * min(max(repeats, 1), _MOST_REPEATS)
        training = Examples.joined(*repeated, old.examples(rows[Part.TRAINING]))
        validation = Examples.joined(validation, old.examples(rows[Part.VALIDATION]))
        # The two number their groups apart, so those would clash.
        validation = replace(validation, groups=())
    tests = {}
    for name, (images, own) in zip(("new", "old"), sets, strict=False):
        is_unseen = own == Part.TEST
        if others or as_given:
            is_unseen &= replace(images, known=memory).last_allowed == Part.TEST
        if is_unseen.any() and can_be_tested(images):
            tests[name] = images.examples(np.flatnonzero(is_unseen))
    if not validation:
        raise DataError("the two sets train on each other's validation images; merge them into one")
    notes = data.notes
    if not all(can_be_tested(images) for images, _ in sets):
        notes += (f"{CANNOT_TELL}, so no test part is drawn and scored; {REMEDY}",)
    pack = replace(data.pack, training=training, validation=validation)
    return Update(replace(data, pack=pack, memory=memory, notes=notes), tests)


def further_plan(
    plan: Plan, model: Model, data: PreparedData, epochs: int | None, shift: int | None
) -> Plan:
    """Fills in what the user has left open, to suit a trained network of layers."""
    if not model.genome.has_layers:
        return plan
    enough = math.ceil(_IMAGES_SEEN / len(data.pack.training))
    usual = usual_shift(data.pack.shape) * TASKS[data.pack.objective.task].tolerates_changes
    return structs.replace(
        plan,
        epochs=epochs or min(max(enough, _FEWEST_EPOCHS), _MOST_EPOCHS),
        shift=usual if shift is None else shift,
        flip=plan.flip or model.mirrored,
    )


def changes(before: Model, after: Model, tests: dict[str, Examples]) -> dict[str, Change]:
    """Scores both models. The earlier one answers 0 for an output that it lacks."""

    def headline(model: Model, images: Examples) -> Summary:
        table = answers(for_images(model, after.genome.input_shape), images)
        lacking = len(after.labels) - len(model.labels)
        weights = model.class_weights and model.class_weights + (1.0,) * lacking
        task = replace(task_of(after), class_weights=weights, margins=())
        return task.assess(np.pad(table, ((0, 0), (0, lacking))), images).headline()

    return {name: Change(headline(before, it), headline(after, it)) for name, it in tests.items()}
