"""A search on arrays or files, run on this machine."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
from numpy.typing import ArrayLike

from exact_boinc._arrays import (
    FilePath,
    Labelled,
    are_text,
    plain_table,
    read_options,
    source_of,
    warn_of,
)
from exact_boinc._model import Model, start_of
from exact_boinc._study import run_here
from exact_boinc.local.searching import new_search
from exact_boinc.local.workers import ProcessWorkers
from exact_boinc.studies.actions import full_status
from exact_boinc.studies.search import results
from exact_boinc.studies.search.request import SearchRequest
from exact_core.assessment.metrics import Metric
from exact_core.data.dataset import ImageSet
from exact_core.data.splits import Part
from exact_core.data.summary import training_warnings
from exact_core.genome.objective import TaskName
from exact_core.search.budget import Budget
from exact_core.search.presets import DEFAULT_PRESET
from exact_core.training.devices import DeviceChoice
from exact_core.transfer.start import load_for


def search(
    images: ArrayLike | FilePath,
    labels: ArrayLike | None = None,
    *,
    task: TaskName | None = None,
    groups: ArrayLike | None = None,
    read: Mapping[str, Any] | None = None,
    validation: Labelled | None = None,
    test: Labelled | None = None,
    minutes: float | None = None,
    genomes: int | None = None,
    preset: str = DEFAULT_PRESET,
    settings: Mapping[str, Any] | None = None,
    metric: Metric | None = None,
    start_from: Model | FilePath | None = None,
    learn_from: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    device: DeviceChoice = "auto",
    name: str | None = None,
    db: FilePath | None = None,
    progress: bool = True,
) -> Model:
    """Evolves a network as `exact run` does, and returns the best one.

    `images` are (n, height, width), or have channels first or last. `validation` and `test` are
    pairs of images and labels; one that is left out is split off. `settings` has the form of a
    --config file. `images` may also be any DATA, which has its own labels and parts. `read` holds
    the options for reading, such as {"size": 32}. The search stays in the store `db`, where the
    `exact` command finds it. `learn_from` names an earlier search in that store.

    `labels` are classes, numbers, or a row of numbers or of 0 and 1 for each image, with NaN for a
    gap. `task` says which, where they leave that open.

    `groups` say which images belong together, and are then a third item in those pairs too.
    `start_from` is a model, its file, or the name of a pretrained network.
    """

    def tell(text: str) -> None:
        if progress:
            print(text, file=sys.stderr)

    def note(text: str) -> None:
        tell(f"note: {text}")

    pool = ProcessWorkers(workers, device, note)
    source = source_of(
        {Part.TRAINING: (images, labels, groups), Part.VALIDATION: validation, Part.TEST: test}
    )
    request = SearchRequest(
        source="arrays" if isinstance(source, list) else str(source),
        name=name,
        preset=str(preset),
        changes=plain_table(settings) | ({"metric": metric} if metric else {}),
        budget=Budget(genomes, minutes),
        seed=seed,
        learn_from=learn_from,
        start_from=None if start_from is None else start_of(start_from),
    )
    request.settings()  # A wrong one is better known before the data is read.
    if request.start_from:
        tell(f"Starting from {request.start_from.description}")
    data = load_for(request.start_from, source, read_options({"task": task, **(read or {})}))
    if labels is not None:
        data = _with_kind_of(labels, data)
    warn_of(training_warnings(data))
    with pool, new_search(request, data, pool, db, note) as found:
        del data  # The store has it now.
        run_here(found, pool, progress)
        return Model(results.model(found), full_status(found))


def _with_kind_of(labels: ArrayLike, data: ImageSet) -> ImageSet:
    preprocessing = msgspec.structs.replace(data.preprocessing, text_labels=are_text(labels))
    return replace(data, preprocessing=preprocessing)
