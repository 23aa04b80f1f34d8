"""Nested cross-validation of a search, and a last fit on all its data.

The search's weights and choices have seen the images. So each fold makes the choices again without
its own images, and trains afresh.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict
from numpy.typing import NDArray

from exact_boinc.studies.search import results
from exact_boinc.studies.search.names import all_images, relative_names
from exact_boinc.studies.search.refitting import Refitter, Show, within
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import StudyError
from exact_core.assessment.by_group import GroupScores, group_names, scores_by_group
from exact_core.assessment.measures import assess
from exact_core.assessment.scores import Assessment, Summary
from exact_core.data.examples import Examples
from exact_core.data.groups import folds
from exact_core.data.identity import Identity
from exact_core.formats.model import Model
from exact_core.kernel.rng import Stream
from exact_core.limits import MAX_EPOCHS
from exact_core.tasks.task import Calibration, Task
from exact_core.training.accelerator import Accelerator
from exact_core.training.prediction import Probabilities, answers

USUAL_FOLDS = 5
_PARTS = "training", "validation", "test"

Rows = NDArray[np.intp]


class Fold(Struct, frozen=True):
    fold: int
    examples: int
    accuracy: float | None
    loss: float
    groups: list[str]


class Scores(Struct, frozen=True, kw_only=True):
    """The assessment of all folds' answers, `pooled`, and then fold by fold.

    genomes, search_genomes: how many each fold's search evaluated, and how many the search did.
    parts: the groups in each of the search's own parts.
    """

    pooled: Summary
    epochs: int
    genomes: int
    search_genomes: int
    folds: list[Fold]
    by_group: list[GroupScores]
    parts: dict[str, list[str]]

    def flat(self) -> dict[str, Any]:
        """Returns it for JSON, with the keys of `exact evaluate` and then its own."""
        own = asdict(self)
        return asdict(own.pop("pooled")) | own


class HeldOut(NamedTuple):
    """Each image's answer from the fit that left it out. Folds count from 1."""

    names: Sequence[str]
    groups: Sequence[str]
    folds: Rows
    truths: NDArray[Any]
    uncalibrated: Probabilities
    probabilities: Probabilities
    task: Task


class CrossValidation(NamedTuple):
    """`model` is the final fit, if that was asked for."""

    scores: Scores
    held_out: HeldOut
    model: Model | None


def cross_validate(
    search: Search,
    count: int | None = None,
    *,
    epochs: int | None = None,
    genomes: int | None = None,
    fits_all: bool,
    threads: int,
    accelerator: Accelerator | None = None,
    show: Show = lambda _: None,
) -> CrossValidation:
    """Scores each image that is new to the search's start, in `count` folds of whole groups."""
    everything, parts = all_images(search)
    is_new = _are_new(search, everything)
    images = everything if is_new.all() else _where(everything, is_new)
    parts = list(compress(parts, is_new))
    count = min(USUAL_FOLDS, images.independent) if count is None else count
    if not 2 <= count <= images.independent:
        raise StudyError(f"{search} has data for 2 to {images.independent:,} folds, not {count}")
    if epochs is not None and not 1 <= epochs <= MAX_EPOCHS:
        raise StudyError(f"the epochs must be 1 to {MAX_EPOCHS:,}, not {epochs}")
    if genomes is not None and genomes < 1:
        raise StudyError(f"a fold's search needs at least one genome, not {genomes}")
    refitter = Refitter.of(search, epochs, genomes, threads, accelerator)
    steps = 2 * count + fits_all

    fold_of = _dealt(images, count, Stream(search.seed, "folds"))
    raw = np.empty((len(images), search.data.classes), np.float32)
    for fold in range(count):
        is_scored = np.zeros_like(is_new)
        is_scored[is_new] = fold_of == fold
        rest = _where(everything, ~is_scored)
        training, validation = _split(rest, search, fold)
        choice = refitter.choose(training, validation, within(show, 2 * fold, steps))
        model = refitter.fit(choice, rest, fold, within(show, 2 * fold + 1, steps))
        raw[fold_of == fold] = answers(model, _where(images, fold_of == fold))

    def correction_on(rows: NDArray[np.bool_]) -> Calibration:
        own = _where(images, rows)
        evened = own.labels if search.settings.draws_classes_evenly else ()
        return search.task.calibration(raw[rows], own, refitter.best.trial.genome, evened)

    table, final = raw.copy(), None
    if fits_all:
        final = refitter.fit(refitter.best, everything, count, within(show, 2 * count, steps))
        final = correction_on(fold_of >= 0).of_model(final)
        final = results.remembering(search, final, with_test=True)
    for own in (fold_of == fold for fold in range(count)):
        table[own] = correction_on(~own).of_answers(raw[own])

    names = relative_names(images.names, search.source)
    groups, task = group_names(images), search.task
    held_out = HeldOut(names, groups, fold_of + 1, task.truths(images), raw, table, task)
    return CrossValidation(_scores(held_out, images, parts, refitter), held_out, final)


def _are_new(search: Search, images: Examples) -> NDArray[np.bool_]:
    if not (memory := results.inherited_memory(search)).is_whole:
        raise StudyError(
            f"{search} started from a model that does not record what it was trained on, so the "
            "folds might score its own images; export that from its search again, and start anew"
        )
    pixels = np.frombuffer(images.pixels, np.uint8).reshape(-1, *search.data.shape)
    return ~Identity(pixels).seen(memory, "training")


def _dealt(images: Examples, count: int, stream: Stream) -> Rows:
    groups = images.groups if images.independent > 1 else ()
    numbers = np.array(groups or range(len(images)), np.int32)
    return folds(np.array(images.labels), numbers, count, stream)


def _split(images: Examples, search: Search, fold: int) -> tuple[Examples, Examples]:
    """Returns the training and validation images of a fold's own search."""
    most = images.independent if images.independent > 1 else len(images)
    if most < 2:
        return images, images
    count = min(round(1 / search.settings.data.fraction), most)
    validates = _dealt(images, count, Stream(search.seed, "inner folds", fold)) == count - 1
    return _where(images, ~validates), _where(images, validates)


def _where(images: Examples, rows: NDArray[np.bool_]) -> Examples:
    return images.picked(np.flatnonzero(rows).tolist())


def _scores(found: HeldOut, images: Examples, parts: Sequence[str], refitter: Refitter) -> Scores:
    task, table, hits = found.task, found.probabilities, None
    pooled, losses = task.assess(table, images, found.folds), task.losses(table, images)
    if isinstance(pooled, Assessment):
        # Each fold has class weights of its own, and those decide no guess.
        guesses = found.uncalibrated.argmax(axis=1)
        pooled, hits = (
            assess(table, images, task.labels, guesses, found.folds),
            guesses == found.truths,
        )

    def groups_in(rows: NDArray[np.bool_]) -> list[str]:
        return sorted(set(compress(found.groups, rows)))

    members = {fold: found.folds == fold for fold in np.unique(found.folds).tolist()}
    return Scores(
        pooled=pooled,
        epochs=refitter.epochs,
        genomes=refitter.genomes,
        search_genomes=refitter.search.progress().evaluated,
        folds=[
            Fold(
                fold,
                int(rows.sum()),
                None if hits is None else float(hits[rows].mean()),
                float(losses[rows].mean()),
                groups_in(rows),
            )
            for fold, rows in members.items()
        ],
        by_group=scores_by_group(losses, hits, images),
        parts={part: groups_in(np.array(parts) == part) for part in _PARTS},
    )
