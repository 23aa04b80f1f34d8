"""Ending a search's job, by taking in its result or giving it up, and what is then kept of it.

Replayable genomes keep their own weights and their parents'. They are those in flight, those in
the population, and at most `kept_ancestors` former members.
"""

import time
from typing import Any

from sqlalchemy import Connection, select

from exact_boinc.store import blobs
from exact_boinc.store.tables import genomes, to_json
from exact_boinc.studies.search.descent import predecessor
from exact_boinc.studies.search.rows import (
    GenomeRow,
    ResultSummary,
    get_population,
    get_row,
    get_topology,
    member_of,
    origin_of,
    parents_of,
    plan_of,
    put_weights,
    update_row,
    validation_images,
)
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import ResultError
from exact_core.errors import FormatError
from exact_core.evolution.population import UNEVALUATED, Admission
from exact_core.formats.document import digest_of
from exact_core.formats.result import Diverged, Result, Trained, largest_result_bytes, read_result
from exact_core.genome.recipe import is_mirrored
from exact_core.training.evaluation import evaluate
from exact_core.training.network import build_network


def in_flight(connection: Connection, search: Search) -> list[int]:
    query = select(genomes.c.number).filter_by(search_id=search.id, state="in-flight")
    return sorted(connection.scalars(query))


def give_up(connection: Connection, search: Search, number: int, reason: str, _: bool) -> bool:
    """Frees the genome's place in the budget and the population."""
    row = get_row(connection, search, number)
    if row.state != "in-flight":
        return False
    _end(connection, search, row, state="given-up", reason=reason)
    progress = search.progress()
    progress.given_up += 1
    search.save(connection, progress)
    return True


def take_in(search: Search, number: int, result: bytes, trusted: bool) -> str:
    """The genome is `inserted`, `rejected` or `diverged`, unless the result is `ignored`.

    An untrusted one enters the population only if its weights get the score that it claims.
    """
    store = search.store
    row = store.read(lambda connection: get_row(connection, search, number))
    if row.state != "in-flight":
        return "ignored"
    answer = _read(search, row, result)

    def enter(trusted: bool) -> str | None:
        return store.write(
            lambda connection: _enter(
                connection, search, number, answer, digest_of(result), trusted
            )
        )

    fate = enter(trusted)
    if fate is None:
        assert isinstance(answer, Trained)
        _check_score(search, row, answer)
        fate = enter(trusted=True)
    assert fate is not None
    return fate


def _read(search: Search, row: GenomeRow, content: bytes) -> Result:
    genome = get_topology(search.store, row.topology)
    if len(content) > largest_result_bytes(genome):
        raise ResultError(f"genome {row.number}: the result is longer than any true one")
    try:
        result = read_result(content, row.job_digest, genome)
    except FormatError as error:
        raise ResultError(f"genome {row.number}: {error}") from None
    if isinstance(result, Trained) and not (
        result.epoch <= plan_of(search, origin_of(row)).epochs
        and result.training.correct <= result.training.examples <= search.data.training_images
        and result.validation.correct <= result.validation.examples == search.data.validation_images
    ):
        raise ResultError(f"genome {row.number}: the result's counts do not fit its job")
    return result


def _check_score(search: Search, row: GenomeRow, claimed: Trained) -> None:
    genome = get_topology(search.store, row.topology)
    network = build_network(
        genome,
        claimed.weights,
        member_of(row).hyperparameters,
        search.data.scales,
        mirrored=is_mirrored(genome, plan_of(search, origin_of(row))),
    )
    score = evaluate(network, validation_images(search))
    if score != claimed.validation:
        raise ResultError(
            f"genome {row.number}: the result claims a validation error of "
            f"{claimed.validation.error} with {claimed.validation.correct} correct, "
            f"but its weights get {score.error} with {score.correct}"
        )


def _enter(
    connection: Connection, search: Search, number: int, result: Result, digest: str, trusted: bool
) -> str | None:
    """None, and no change, if the result would be inserted but is not trusted yet."""
    row = get_row(connection, search, number)
    if row.state != "in-flight":
        return "ignored"
    admission = Admission(False)
    if isinstance(result, Trained):
        candidate = member_of(row)._replace(fitness=result.validation.error)
        admission = get_population(connection, search).admission(
            candidate, successor_of=predecessor(connection, search, row)
        )
        if admission.inserted and not trusted:
            return None

    progress = search.progress()
    progress.evaluated += 1
    search.save(connection, progress)
    arrived: dict[str, Any] = {"arrival": progress.evaluated, "result_digest": digest}
    if isinstance(result, Diverged):
        summary, reason = (
            to_json(ResultSummary(progress.seconds)),
            f"diverged at step {result.step}",
        )
        _end(connection, search, row, state="diverged", outcome=summary, reason=reason, **arrived)
        return "diverged"

    summary = to_json(
        ResultSummary(
            progress.seconds, admission.inserted, result.epoch, result.training, result.validation
        )
    )
    _end(
        connection,
        search,
        row,
        state="trained",
        fitness=result.validation.error,
        outcome=summary,
        weights=put_weights(connection, result.weights) if admission.inserted else None,
        **arrived,
    )
    if (evicted := admission.evicted) is not None:
        left_at = None if evicted.fitness == UNEVALUATED else progress.evaluated
        update_row(connection, search, evicted.number, in_population=False, left_at=left_at)
        _prune_former_members(connection, search)
    return "inserted" if admission.inserted else "rejected"


def _end(
    connection: Connection,
    search: Search,
    row: GenomeRow,
    *,
    weights: str | None = None,
    **values: Any,
) -> None:
    """With stored `weights` the genome joins the population; without, it is retired."""
    values |= {"weights": weights, "in_population": weights is not None, "finished_at": time.time()}
    update_row(connection, search, row.number, **values)
    if weights is None:
        _retire(connection, search, row)


def _retire(connection: Connection, search: Search, row: GenomeRow) -> None:
    """Leaves the genome its topology, hyperparameters, parents and scores."""
    for digest in (row.weights, *origin_of(row).weights):
        if digest is not None:
            blobs.release(connection, digest)
    update_row(connection, search, row.number, replayable=False, weights=None, origin=None)


def _prune_former_members(connection: Connection, search: Search) -> None:
    """The oldest go first, but the best genome's ancestors only after all others.

    The others are worth their room meanwhile: any of them may be an ancestor of the next best.
    """
    query = select(*genomes.c["number", "parent", "other_parent", "fitness", "in_population"])
    query = query.filter_by(search_id=search.id, replayable=True, state="trained")
    kept = {row.number: row for row in connection.execute(query)}
    former = [number for number, row in kept.items() if not row.in_population]
    excess = len(former) - search.settings.kept_ancestors
    if excess <= 0:
        return
    lineage = {min((row.fitness, row.number) for row in kept.values() if row.in_population)[1]}
    for number in sorted(kept, reverse=True):
        if number in lineage:
            lineage.update(parents_of(kept[number]))
    for number in sorted(former, key=lambda number: (number in lineage, number))[:excess]:
        _retire(connection, search, get_row(connection, search, number))
