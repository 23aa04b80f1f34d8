"""What a search has found. The unseen test images are used here alone, and decide nothing."""

from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from typing import Any, get_args

import msgspec
from sqlalchemy import Connection

from exact_boinc.store.tables import from_json, to_json
from exact_boinc.studies.search import records
from exact_boinc.studies.search.issuing import rebuild_job
from exact_boinc.studies.search.rows import (
    get_row,
    model_of,
    update_row,
)
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_boinc.studies.study import StudyError
from exact_boinc.studies.volunteers import volunteer_work
from exact_core import jobs
from exact_core.evolution.augmentation import Augmentation, augmented
from exact_core.formats.document import digest_of
from exact_core.formats.model import Model
from exact_core.formats.result import Score, Trained, read_result
from exact_core.job_kind import Run, run_to_end
from exact_core.training.evaluation import evaluate, network_of


def summary(search: Search, quick: bool) -> dict[str, Any]:
    """A `quick` one has no test accuracy and no tasks."""
    now, best = search.store.read(lambda _: (search.progress(), records.best(search)))
    found = {
        "preset": search.settings.preset,
        "seed": search.seed,
        "genomes_evaluated": now.evaluated,
        "genomes_in_flight": now.in_flight,
        "genomes_given_up": now.given_up,
        "seconds": now.seconds,
        "budget": msgspec.to_builtins(now.budget),
        "validation_split": search.settings.data.validation,
        "validation_images": search.data.validation_images,
        "test_images": search.data.test_images,
        "augmentations": _augmentations(search, now),
        "best": best and _describe(search, best, test=not quick),
    }
    if search.engine == "boinc" and not quick:
        found["tasks"] = asdict(volunteer_work(search))
    return found


def model(search: Search, number: int | None = None) -> Model:
    """The trained network of a replayable genome; by default the best one's."""

    def load(connection: Connection) -> Model:
        row = get_row(connection, search, records.chosen(search, number).number)
        if row.weights is None:
            raise StudyError(
                f"the weights of genome {number} are not kept; "
                "only the population's and those of the best genome's ancestors are"
            )
        return model_of(search, row)

    return search.store.read(load)


@lru_cache(maxsize=256)
def test_score(search: Search, number: int) -> Score:
    """Computed at the first request, and remembered."""
    store = search.store
    if known := store.read(lambda connection: get_row(connection, search, number)).test_score:
        return from_json(known, Score)
    score = evaluate(network_of(model(search, number)), search.test_images())
    store.write_if_free(lambda it: update_row(it, search, number, test_score=to_json(score)))
    return score


def verify(
    search: Search, number: int | None, watch: Callable[[Run], object]
) -> records.GenomeRecord:
    """Trains a genome again, by default the best; raises `StudyError` unless the bytes agree."""
    record = records.chosen(search, number)
    if record.result_digest is None:
        raise StudyError(f"genome {number} is {record.state}, so it has no result to compare")
    job = search.store.read(lambda connection: rebuild_job(connection, search, record.number))
    stored = record.validation, model(search, record.number).weights
    content = run_to_end(jobs.start(job.content, search.pack()), watch)
    if digest_of(content) != record.result_digest:
        raise StudyError(
            f"genome {record.number} differs: the store has {record.result_digest}, "
            f"but the replay gives {digest_of(content)}"
        )
    result = read_result(content, job.digest, job.spec.genome)
    if not isinstance(result, Trained) or (result.validation, result.weights) != stored:
        raise StudyError(f"genome {record.number}: the stored score or weights are not its own")
    return record


def _augmentations(search: Search, now: SearchProgress) -> list[str]:
    """Those that the next job would use."""
    plan = augmented(search.plan, search.data.shape, now.augmentations or ())
    return [name for name in ("shift", *get_args(Augmentation)) if getattr(plan, name)]


def _describe(search: Search, best: records.GenomeRecord, test: bool) -> dict[str, Any]:
    assert best.validation is not None
    tested = test_score(search, best.number) if test and search.data.test_images else None
    return {
        "id": best.number,
        "weights": best.cost.weights,
        "nodes": best.cost.nodes,
        "edges": best.cost.edges,
        "macs": best.cost.macs,
        "validation_loss": best.validation.loss,
        "validation_accuracy": best.validation.accuracy,
        "test_accuracy": tested and tested.accuracy,
        "digest": best.result_digest,
    }
