"""A search on arrays or files, run on this machine."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import msgspec
from numpy.typing import ArrayLike

from exact_boinc._arrays import are_text, block_of, plain_table, read_options
from exact_boinc._model import FilePath, Model
from exact_boinc._study import run_here
from exact_boinc.local.workers import ProcessWorkers
from exact_boinc.store.database import Store
from exact_boinc.studies import lifecycle
from exact_boinc.studies.search import findings
from exact_boinc.studies.search.job_length import first_memory
from exact_boinc.studies.search.mining import UNSUITED, lessons
from exact_boinc.studies.search.search import Budget, Search, create_search, useful_threads
from exact_core.data.dataset import ImageSet
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_arrays, load_images
from exact_core.data.splits import Part
from exact_core.data.summary import quick_warnings
from exact_core.errors import DataError
from exact_core.evolution.presets import DEFAULT_PRESET, load_settings, overridden
from exact_core.evolution.sizing import DataSize

Labelled = tuple[ArrayLike, ArrayLike | None]


def search(
    images: ArrayLike | FilePath,
    labels: ArrayLike | None = None,
    *,
    read: Mapping[str, Any] | None = None,
    validation: Labelled | None = None,
    test: Labelled | None = None,
    minutes: float | None = None,
    genomes: int | None = None,
    preset: str = DEFAULT_PRESET,
    settings: Mapping[str, Any] | None = None,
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
    """
    pool = ProcessWorkers(workers)
    chosen = overridden(load_settings(str(preset)), plain_table(settings))
    pool.share_cores(useful_threads(chosen))
    budget = Budget(genomes, minutes)
    parts = {Part.VALIDATION: validation, Part.TEST: test}
    if isinstance(images, str | PathLike):
        if labels is not None or validation is not None or test is not None:
            raise DataError(f"{images} has its own labels and parts; give none beside it")
        source = images if isinstance(images, str) else Path(images)
        data = load_images(source, read_options(read))
    else:
        source = "arrays"
        data = _image_set({Part.TRAINING: (images, labels), **parts}, read_options(read))
    for warning in quick_warnings(data):
        warnings.warn(warning, stacklevel=2)
    prepared = data.prepare(chosen.data.validation, chosen.data.fraction)
    pool.fit_memory(first_memory(chosen, prepared.pack, None))
    with Store.open(db, create=True) as store, pool:
        start = None
        if learn_from:
            earlier = Search.open(store, learn_from)
            chosen, start = lessons(earlier, chosen, DataSize.of(prepared.pack))
            if start is None:
                warnings.warn(UNSUITED.format(earlier), stacklevel=2)
        found = create_search(
            store,
            prepared,
            chosen,
            start=start,
            name=name,
            source=str(source),
            seed=seed,
            budget=budget,
            workers=pool.count,
            threads=pool.threads,
        )
        del data, prepared  # The store has them now.
        run_here(found, pool, progress)
        return Model(findings.model(found), lifecycle.status(found))


def _image_set(parts: dict[Part, Labelled | None], options: ReadOptions) -> ImageSet:
    given = {part: pair for part, pair in parts.items() if pair is not None}
    blocks = [block_of(f"the {part.name.lower()} data", *given[part], part) for part in given]
    if empty := [block.name for block in blocks if not len(block.values)]:
        raise DataError(f"{empty[0]} holds no examples")
    data = load_arrays(blocks, options)
    text_labels = are_text(cast(ArrayLike, given[Part.TRAINING][1]))
    preprocessing = msgspec.structs.replace(data.preprocessing, text_labels=text_labels)
    return replace(data, preprocessing=preprocessing)
