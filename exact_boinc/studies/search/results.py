"""What a search has found. The unseen test images are used here alone, and decide nothing."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Connection

from exact_boinc.store.tables import from_json, to_json
from exact_boinc.studies.kind import Job
from exact_boinc.studies.search import hosts, records
from exact_boinc.studies.search.data import get_inherited, get_memory
from exact_boinc.studies.search.decisions import get_state
from exact_boinc.studies.search.diagnosis import diagnosis, failure
from exact_boinc.studies.search.packing import load_weights
from exact_boinc.studies.search.rows import StoredHistory, get_row, rebuild_job, update_row
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import QUORUM, StudyError
from exact_boinc.studies.volunteers import volunteer_work
from exact_core import jobs
from exact_core.assessment.scores import Summary
from exact_core.data.memory import NOTHING_SEEN, UNKNOWN, Memory
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob
from exact_core.formats.model import Model
from exact_core.formats.result import Score, Trained, read_result
from exact_core.genome.weights import Weights
from exact_core.job_kind import Run, run_to_end
from exact_core.search.ensemble import choose, combined
from exact_core.search.history import Trial
from exact_core.search.merging import Merge
from exact_core.tasks import plain_score, task_of, with_calibration
from exact_core.training.network import complete_weights

_AUGMENTATIONS = "shift", "flip", "turns", "brightness", "erase", "stretch", "contrast", "mixup"
_CANDIDATES = 20


def summary(search: Search, quick: bool) -> dict[str, Any]:
    """Returns a search's keys of the status. A `quick` one has no test accuracy and no tasks."""
    now, best = search.store.read(lambda _: (search.progress(), records.best(search)))
    is_tested = not quick and search.data.test_images
    tested = test_headline(search, best.number) if best and is_tested else None
    found = {
        "preset": search.preset,
        "seed": search.seed,
        "genomes_evaluated": now.evaluated,
        "genomes_in_flight": now.in_flight,
        "genomes_late": now.late,
        "genomes_given_up": now.abandoned,
        "seconds": now.seconds,
        "budget": msgspec.to_builtins(now.budget),
        "seconds_left": now.seconds_to_go,
        "task": search.data.objective.task,
        "metric": search.metric,
        "started_from": search.started_from,
        "data_digest": search.data.source_digest or search.data.digest,
        "validation_split": search.settings.data.validation,
        "validation_images": search.data.selection_images,
        "test_images": search.data.test_images,
        "augmentations": augmentations(search),
        "tried": account(search),
        "best": best and _describe(search, best, tested),
        "diagnosis": diagnosis(search, best, tested) if best and tested and now.has_ended else None,
    }
    if search.engine == "boinc" and not quick:
        found["tasks"] = asdict(volunteer_work(search))
        if best:
            valid = search.store.read(lambda it: hosts.valid_tasks(it, search, best.number))
            found["best_confirmed"] = valid >= QUORUM
    return found


def model(search: Search, number: int | None = None) -> Model:
    """Returns a replayable genome's network as it is exported, and by default the best one's."""
    return remembering(search, _calibrated(search, number))


def remembering(search: Search, trained: Model, *, with_test: bool = False) -> Model:
    """Returns a model of the search with its memory, and `with_test` for a fit to all the data."""
    before = _start_memory(search)
    memory = search.store.read(lambda it: get_memory(it, search.data, before, with_test=with_test))
    return replace(trained, memory=memory, looks=search.data.looks)


def inherited_memory(search: Search) -> Memory:
    """Returns the memory of those of its images that the search's start had seen."""
    return search.store.read(lambda it: get_inherited(it, search.data, _start_memory(search)))


def _start_memory(search: Search) -> Memory:
    """Returns what is known of the start, for a search that has stored no memory."""
    return UNKNOWN if search.started_from and not search.is_pretrained else NOTHING_SEEN


def _calibrated(search: Search, number: int | None) -> Model:
    return _with_calibration(search, _as_trained(search, number))


def _with_calibration(search: Search, trained: Model) -> Model:
    return with_calibration(trained, search.strategy.scorer.selection_images, _evened(search))


# Reading them takes the whole pack, and a report calibrates a whole population.
@lru_cache(maxsize=8)
def _evened(search: Search) -> Sequence[int]:
    return search.examples("training").labels if search.settings.draws_classes_evenly else ()


def _as_trained(search: Search, number: int | None) -> Model:
    def load(connection: Connection) -> Model:
        if cause := failure(search):
            raise StudyError(f"{search} has failed: {cause}")
        row = get_row(connection, search, records.chosen(search, number).number)
        if row.weights is None:
            raise StudyError(
                f"the weights of genome {number} are not kept; "
                "only those of the population, the Pareto front and the best genome's ancestors are"
            )
        history = StoredHistory(connection, search)
        return search.strategy.scorer.model(history.trial(row.number), history.weights(row.number))

    return search.store.read(load)


def ensemble(search: Search, most: int) -> tuple[Model, list[int]]:
    """Returns the best genome joined with those that add most to it, and their numbers."""
    if most < 1:
        raise StudyError(f"an ensemble needs at least one network, not {most}")

    def candidates(_: Connection) -> dict[int, Model]:
        best = records.chosen(search, None).number
        others = (number for number in records.fittest_kept(search, _CANDIDATES) if number != best)
        return {number: _as_trained(search, number) for number in (best, *others)}

    numbers, models = zip(*search.store.read(candidates).items(), strict=True)
    places = choose(models, search.strategy.scorer.selection_images, most)
    whole = combined([models[place] for place in places])
    joined = remembering(search, _with_calibration(search, whole))
    return joined, [numbers[place] for place in places]


@lru_cache(maxsize=256)
def test_score(search: Search, number: int) -> Score:
    """Scores a genome on the test images at the first request, and remembers that."""
    store = search.store
    if known := store.read(lambda connection: get_row(connection, search, number)).test_score:
        return from_json(known, Score)
    score = plain_score(_calibrated(search, number), search.examples("test"))
    store.write_if_free(lambda it: update_row(it, search, number, test_score=to_json(score)))
    return score


@lru_cache(maxsize=256)
def test_headline(search: Search, number: int) -> Summary:
    """Assesses a genome on the test images at the first request, and remembers that."""
    store = search.store
    row = store.read(lambda connection: get_row(connection, search, number))
    if row.test_headline:
        return from_json(row.test_headline, search.task.summary_type)
    calibrated = _calibrated(search, number)
    found = task_of(calibrated).assess_model(calibrated, search.examples("test"))
    values = {
        "test_headline": to_json(found.headline()),
        "test_score": row.test_score or to_json(found.score()),
    }
    store.write_if_free(lambda connection: update_row(connection, search, number, **values))
    return found.headline()


def verify(
    search: Search, number: int | None, watch: Callable[[Run], object]
) -> records.GenomeRecord:
    """Trains a genome again, by default the best, and repeats its merge if that is kept.

    Raises `StudyError` unless the bytes agree.
    """
    record = records.chosen(search, number)
    if record.result_digest is None:
        raise StudyError(f"genome {number} is {record.state}, so it has no result to compare")

    def load(connection: Connection) -> tuple[Job[TrainingJob], Trial, Weights, Merge | None]:
        history, merge = StoredHistory(connection, search), None
        job = rebuild_job(connection, search, record.number)
        if (made := record.merge) and made.into:
            merge = Merge(load_weights(connection, made.into), made.share, made.catch_up)
        return job, history.trial(record.number), history.weights(record.number), merge

    job, trial, stored, merge = search.store.read(load)
    content = run_to_end(jobs.start(job.content, search.pack()), watch)
    if digest_of(content) != record.result_digest:
        raise StudyError(
            f"genome {record.number} differs: the store has {record.result_digest}, "
            f"but the replay gives {digest_of(content)}"
        )
    result = read_result(content, job.digest, job.spec.genome)
    assert isinstance(result, Trained), "it has a model"
    scorer, weights = search.strategy.scorer, result.weights
    if merge:
        start = complete_weights(job.spec.weights, trial.genome, job.spec.seed)
        weights = scorer.calibrated(trial, merge.apply(trial.genome, start, weights))
    is_repeatable = merge or not record.merge
    if scorer.score(trial, stored) != record.validation or (is_repeatable and weights != stored):
        raise StudyError(f"genome {record.number}: the stored score or weights are not its own")
    return record


def augmentations(search: Search) -> list[str]:
    """Returns those that the next job would use."""
    plan = search.strategy.plan(search.store.read(lambda it: get_state(it, search)))
    return [name for name in _AUGMENTATIONS if getattr(plan, name)]


def account(search: Search) -> str | None:
    """Says what the search has tried, and what that gained."""
    if search.release == "0.1.0":  # Its mutants left no trace in the strategy's state.
        return None
    return search.strategy.account(search.store.read(lambda it: get_state(it, search)))


def _describe(search: Search, best: records.GenomeRecord, tested: Summary | None) -> dict[str, Any]:
    assert best.validation is not None
    details = "examples", "intervals", "loss", "outputs", "labels"
    figures = [it for it in search.task.summary_type.__struct_fields__ if it not in details]
    return {
        "id": best.number,
        "weights": best.cost.weights,
        "nodes": best.cost.nodes,
        "edges": best.cost.edges,
        "macs": best.cost.macs,
        "validation_loss": best.validation.loss,
        "validation_merit": search.task.merit(best.validation),
        "validation_accuracy": best.validation.accuracy if "accuracy" in figures else None,
        "test_accuracy": None,
        **{f"test_{name}": tested and getattr(tested, name) for name in figures},
        "test_intervals": tested and {name: list(it) for name, it in tested.intervals.items()},
        "digest": best.result_digest,
    }
