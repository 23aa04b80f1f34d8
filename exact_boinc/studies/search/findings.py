"""What a search has found. The unseen test images are used here alone, and decide nothing."""

from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from typing import Any, get_args

import msgspec
from sqlalchemy import Connection

from exact_boinc.store.tables import from_json, to_json
from exact_boinc.studies.search import hosts, lineage, records
from exact_boinc.studies.search.jobs import rebuild_job
from exact_boinc.studies.search.rows import (
    get_row,
    model_of,
    update_row,
)
from exact_boinc.studies.search.scoring import selection_images
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_boinc.studies.study import QUORUM, StudyError
from exact_boinc.studies.volunteers import volunteer_work
from exact_core import jobs
from exact_core.evolution.augmentation import Augmentation, augmented
from exact_core.evolution.ensemble import choose, combined
from exact_core.formats.document import digest_of
from exact_core.formats.model import Model
from exact_core.formats.result import Score, Trained, read_result
from exact_core.genome.weights import Weights
from exact_core.job_kind import Run, run_to_end
from exact_core.training.evaluation import evaluate, network_of

_CANDIDATES = 20


def summary(search: Search, quick: bool) -> dict[str, Any]:
    """A `quick` one has no test accuracy and no tasks."""
    now, best = search.store.read(lambda _: (search.progress(), records.best(search)))
    found = {
        "preset": search.settings.preset,
        "seed": search.seed,
        "genomes_evaluated": now.evaluated,
        "genomes_in_flight": now.in_flight,
        "genomes_late": now.late,
        "genomes_given_up": now.given_up,
        "seconds": now.seconds,
        "budget": msgspec.to_builtins(now.budget),
        "validation_split": search.settings.data.validation,
        "validation_images": search.data.selection_images,
        "test_images": search.data.test_images,
        "augmentations": _augmentations(search, now),
        "best": best and _describe(search, best, test=not quick),
    }
    if search.engine == "boinc" and not quick:
        found["tasks"] = asdict(volunteer_work(search))
        if best:
            valid = search.store.read(lambda it: hosts.valid_tasks(it, search, best.number))
            found["best_confirmed"] = valid >= QUORUM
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


def ensemble(search: Search, most: int) -> tuple[Model, list[int]]:
    """The best genome and those that add most to it on validation images; and their numbers."""
    if most < 1:
        raise StudyError(f"an ensemble needs at least one network, not {most}")

    def candidates(_: Connection) -> dict[int, Model]:
        best = records.chosen(search, None).number
        others = (number for number in records.fittest_kept(search, _CANDIDATES) if number != best)
        return {number: model(search, number) for number in (best, *others)}

    numbers, models = zip(*search.store.read(candidates).items(), strict=True)
    places = choose(models, selection_images(search), most)
    return combined([models[place] for place in places]), [numbers[place] for place in places]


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
    """Trains a genome again, by default the best, and repeats its merge if it has one.

    Raises `StudyError` unless the bytes agree.
    """
    record = records.chosen(search, number)
    if record.result_digest is None:
        raise StudyError(f"genome {number} is {record.state}, so it has no result to compare")
    job = search.store.read(lambda connection: rebuild_job(connection, search, record.number))
    stored = model(search, record.number)
    content = run_to_end(jobs.start(job.content, search.pack()), watch)
    if digest_of(content) != record.result_digest:
        raise StudyError(
            f"genome {record.number} differs: the store has {record.result_digest}, "
            f"but the replay gives {digest_of(content)}"
        )
    result = read_result(content, job.digest, job.spec.genome)
    assert isinstance(result, Trained), "it has a model"

    def replayed(connection: Connection) -> Weights:
        if record.merge is None:
            return result.weights
        row = get_row(connection, search, record.number)
        return lineage.replay(connection, search, row, record.merge, result.weights)

    score = evaluate(network_of(stored), selection_images(search))
    if (score, search.store.read(replayed)) != (record.validation, stored.weights):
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
