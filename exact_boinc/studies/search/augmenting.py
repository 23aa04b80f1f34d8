"""When a search of layers decides on the augmentations that its settings leave open."""

from typing import get_args

from exact_boinc.studies.search.origins import GenomeRow, origin_of
from exact_boinc.studies.search.rows import get_row, model_of, plan_of
from exact_boinc.studies.search.scoring import noise, selection_images
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_core.evolution.augmentation import Augmentation, suitable
from exact_core.evolution.sizing import FEW_IMAGES

# Any sooner, a network may not have learned what a mirror would spoil.
_TRIAL_AT = 0.1
_PROBATION_UNTIL = 0.5
# Brightness and erasing only counter overfitting, which takes many passes over the data.
_OVERFITTING_PASSES = 30
_SYMMETRIES: tuple[Augmentation, ...] = "flip", "turns"


def try_augmentations(search: Search, progress: SearchProgress, best: GenomeRow) -> None:
    """With the first network that can tell.

    One that has seen few images fails under any change, harmless or not. Yet those few need
    augmentation most, so there brightness and erasing begin on probation.
    """
    plan = plan_of(search, origin_of(best))
    if progress.on_probation and plan.anneal_to >= _PROBATION_UNTIL:
        _end_probation(search, progress, best)
    is_due = progress.augmentations is None and plan.anneal_to >= _TRIAL_AT
    if not is_due or progress.last_tried == best.number:
        return
    progress.last_tried = best.number
    training, available = search.settings.training, search.data.training_images
    passes = plan.epochs * plan.epoch_images(available) / available
    may_overfit = passes >= _OVERFITTING_PASSES * (plan.anneal_to - plan.anneal_from)
    names = get_args(Augmentation) if may_overfit else _SYMMETRIES
    if not (candidates := [name for name in names if getattr(training, name) == "auto"]):
        progress.augmentations = ()
        return
    found = suitable(model_of(search, best), selection_images(search), candidates)
    if found is not None and available < FEW_IMAGES and plan.anneal_to < _PROBATION_UNTIL:
        progress.on_probation = tuple(it for it in candidates if it not in (*found, *_SYMMETRIES))
        found += progress.on_probation
    progress.augmentations = found


def _end_probation(search: Search, progress: SearchProgress, best: GenomeRow) -> None:
    tried = search.store.read(lambda connection: get_row(connection, search, progress.last_tried))
    if best.fitness > tried.fitness + noise(search) / 2:
        kept = (it for it in progress.augmentations or () if it not in progress.on_probation)
        progress.augmentations = tuple(kept)
    progress.on_probation = ()
