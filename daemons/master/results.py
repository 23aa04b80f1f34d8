"""Ending a job: taking in its result, or giving it up. Either can be repeated without effect."""

import time
from functools import lru_cache
from typing import Any, Literal

from sqlalchemy import Connection, select

from daemons.master.claim import current_ledger
from daemons.master.errors import ResultError
from daemons.master.networks import get_topology, put_weights
from daemons.master.retention import prune_former_members, retire
from daemons.master.rows import (
    GenomeRow,
    Outcome,
    get_population,
    get_row,
    member_of,
    origin_of,
    plan_of,
    to_json,
    update_row,
)
from daemons.master.search import Search
from daemons.store.tables.searches import genomes
from exact_core.data.examples import Examples
from exact_core.errors import FormatError
from exact_core.evolution.population import UNEVALUATED, Admission
from exact_core.formats.document import digest_of
from exact_core.formats.pack import read_pack
from exact_core.formats.result import Diverged, Result, Trained, largest_result_bytes, read_result
from exact_core.training.evaluation import evaluate

Verdict = Literal["inserted", "rejected", "diverged", "ignored"]

_LONGEST_REASON = 2000


def in_flight(search: Search) -> list[int]:
    """The genomes that were handed out and are not back yet, oldest first."""
    query = select(genomes.c.number).filter_by(search_id=search.id, state="in-flight")
    return search.store.read(lambda connection: sorted(connection.scalars(query)))


def take_in(search: Search, number: int, result: bytes, *, recompute: bool = False) -> Verdict:
    """Counts a result once; one for a job that has ended already is `ignored`.

    With `recompute`, a genome enters the population only if its weights get the score that it
    claims. `ResultError` leaves the job in flight.
    """
    store = search.store
    row = store.read(lambda connection: get_row(connection, search, number))
    if row.state != "in-flight":
        return "ignored"
    answer = _read(search, row, result)

    def enter(trusted: bool) -> Verdict | None:
        return store.write(
            lambda connection: _enter(
                connection, search, number, answer, digest_of(result), trusted
            )
        )

    verdict = enter(trusted=not recompute)
    if verdict is None:
        assert isinstance(answer, Trained)
        _check_score(search, row, answer)
        verdict = enter(trusted=True)
    assert verdict is not None
    return verdict


def give_up(search: Search, number: int, reason: str) -> bool:
    """Frees the job's place in the budget and the population; False if it had ended already."""

    def end(connection: Connection) -> bool:
        row = get_row(connection, search, number)
        if row.state != "in-flight":
            return False
        text = reason[:_LONGEST_REASON].encode(errors="replace").decode()
        _end(connection, search, row, state="given-up", reason=text)
        ledger = current_ledger(connection, search)
        ledger.given_up += 1
        ledger.save(connection)
        return True

    return search.store.write(end)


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
    score = evaluate(
        get_topology(search.store, row.topology),
        claimed.weights,
        member_of(row).hyperparameters,
        search.data.scales,
        _validation_images(search),
    )
    if score != claimed.validation:
        raise ResultError(
            f"genome {row.number}: the result claims a validation error of "
            f"{claimed.validation.error} with {claimed.validation.correct} correct, "
            f"but its weights get {score.error} with {score.correct}"
        )


@lru_cache(maxsize=8)
def _validation_images(search: Search) -> Examples:
    validation = read_pack(search.pack()).validation
    # A copy, so that the cache does not keep the training images alive.
    return Examples(bytes(validation.pixels), validation.labels)


def _enter(
    connection: Connection, search: Search, number: int, result: Result, digest: str, trusted: bool
) -> Verdict | None:
    """None, and no change, if the result would be inserted but is not trusted yet."""
    row = get_row(connection, search, number)
    if row.state != "in-flight":
        return "ignored"
    admission = Admission(False)
    if isinstance(result, Trained):
        candidate = member_of(row)._replace(fitness=result.validation.error)
        admission = get_population(connection, search).admission(candidate)
        if admission.inserted and not trusted:
            return None

    ledger = current_ledger(connection, search)
    ledger.evaluated += 1
    ledger.save(connection)
    arrived: dict[str, Any] = {"arrival": ledger.evaluated, "result_digest": digest}
    if isinstance(result, Diverged):
        outcome, reason = to_json(Outcome(ledger.seconds)), f"diverged at step {result.step}"
        _end(connection, search, row, state="diverged", outcome=outcome, reason=reason, **arrived)
        return "diverged"

    outcome = to_json(
        Outcome(
            ledger.seconds, admission.inserted, result.epoch, result.training, result.validation
        )
    )
    _end(
        connection,
        search,
        row,
        state="trained",
        fitness=result.validation.error,
        outcome=outcome,
        weights=put_weights(connection, result.weights) if admission.inserted else None,
        **arrived,
    )
    if (evicted := admission.evicted) is not None:
        left_at = None if evicted.fitness == UNEVALUATED else ledger.evaluated
        update_row(connection, search, evicted.number, in_population=False, left_at=left_at)
        prune_former_members(connection, search)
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
        retire(connection, search, row)
