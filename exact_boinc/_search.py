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
from exact_boinc.local.workers import ProcessWorkers
from exact_boinc.store.database import Store
from exact_boinc.studies.actions import full_status
from exact_boinc.studies.search import findings
from exact_boinc.studies.search.job_length import first_memory
from exact_boinc.studies.search.request import NewSearch
from exact_boinc.studies.search.search import Budget, useful_threads
from exact_core.assessment.metrics import Metric, imbalance_note, metric_for
from exact_core.data.dataset import ImageSet
from exact_core.data.splits import Part
from exact_core.data.summary import quick_warnings
from exact_core.evolution.presets import DEFAULT_PRESET, load_settings, overridden
from exact_core.transfer.start import fine_tuning, load_for


def search(
    images: ArrayLike | FilePath,
    labels: ArrayLike | None = None,
    *,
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

    `groups` say which images belong together, and are then a third item in those pairs too.
    `start_from` is a model, its file, or the name of a pretrained network.
    """
    pool = ProcessWorkers(workers)
    chosen = overridden(load_settings(str(preset)), plain_table(settings))
    if metric:
        chosen = overridden(chosen, {"metric": metric})
    trained = None
    if start_from is not None:
        trained = start_of(start_from)
        chosen = fine_tuning(chosen, trained)
        if progress:
            print(f"Starting from {trained.description}", file=sys.stderr)
    pool.share_cores(useful_threads(chosen))
    budget = Budget(genomes, minutes)
    source = source_of(
        {Part.TRAINING: (images, labels, groups), Part.VALIDATION: validation, Part.TEST: test}
    )
    data = load_for(trained, source, read_options(read))
    if labels is not None:
        data = _with_kind_of(labels, data)
    warn_of(quick_warnings(data))
    prepared = data.prepare(chosen.data.validation, chosen.data.fraction)
    classes = prepared.pack.training.labels
    if progress and chosen.metric == "auto" and metric_for(classes) != "accuracy":
        print(f"note: {imbalance_note(classes)}", file=sys.stderr)
    pool.fit_memory(first_memory(chosen, prepared.pack, None))
    with Store.open(db, create=True) as store, pool:
        request = NewSearch(
            source="arrays" if isinstance(source, list) else str(source),
            settings=chosen,
            name=name,
            budget=budget,
            seed=seed,
            learn_from=learn_from,
            start_from=trained,
        )
        found, notes = request.create(store, prepared, workers=pool.count, threads=pool.threads)
        warn_of(notes)
        del data, prepared  # The store has them now.
        run_here(found, pool, progress)
        return Model(findings.model(found), full_status(found))


def _with_kind_of(labels: ArrayLike, data: ImageSet) -> ImageSet:
    preprocessing = msgspec.structs.replace(data.preprocessing, text_labels=are_text(labels))
    return replace(data, preprocessing=preprocessing)
