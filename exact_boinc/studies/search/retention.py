"""Ending a genome's job, and what is then kept of it.

Replayable genomes keep their own weights and their jobs' inputs. They are those in
flight, those in the population, those on the Pareto front, the champion, and at most
`kept_ancestors` others.
"""

import time
from typing import Any

from sqlalchemy import Connection, select

from exact_boinc.store import blobs
from exact_boinc.store.tables import from_json, genomes, to_json
from exact_boinc.studies.search.origins import (
    GenomeRow,
    ResultSummary,
    summary_of,
    weights_held,
)
from exact_boinc.studies.search.rows import get_row, parents_of, update_row
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_core.formats.result import Score
from exact_core.genome.graph import Cost
from exact_core.search.population import UNEVALUATED, Candidate, Member, front


def arrive(
    connection: Connection,
    search: Search,
    progress: SearchProgress,
    row: GenomeRow,
    digest: str,
    summary: ResultSummary,
    *,
    weights: str | None = None,
    evicted: Member | None = None,
    reason: str | None = None,
) -> None:
    """Counts a result. It has stored `weights` if it joins the population or the front."""
    progress.evaluated += 1
    end(
        connection,
        search,
        progress,
        row,
        state="trained" if summary.validation else "diverged",
        arrival=progress.evaluated,
        result_digest=digest,
        fitness=summary.validation and summary.validation.error,
        outcome=to_json(summary),
        weights=weights,
        in_population=summary.inserted,
        reason=reason,
    )
    if evicted is not None:
        left_at = None if evicted.fitness == UNEVALUATED else progress.evaluated
        update_row(connection, search, evicted.number, in_population=False, left_at=left_at)
    if weights:
        _prune_former_members(connection, search, progress.champion)


def reaches_front(connection: Connection, search: Search, row: GenomeRow, score: Score) -> bool:
    arriving = Candidate(from_json(row.cost, Cost).macs, search.task.merit(score), row.number)
    kept = (_candidate(search, it) for it in _kept(connection, search).values())
    return row.number in front([*kept, arriving])


def end(
    connection: Connection,
    search: Search,
    progress: SearchProgress,
    row: GenomeRow,
    *,
    weights: str | None = None,
    **values: Any,
) -> None:
    """Ends a genome's flight, and retires it unless it has `weights`."""
    progress.late -= row.state == "late"
    values = {"in_population": False, "weights": weights, "finished_at": time.time()} | values
    update_row(connection, search, row.number, **values)
    if weights is None:
        retire(connection, search, row)


def retire(connection: Connection, search: Search, row: GenomeRow) -> None:
    """Leaves the genome its topology, hyperparameters, parents and scores."""
    for digest in weights_held(row):
        blobs.release(connection, digest)
    update_row(connection, search, row.number, replayable=False, weights=None, origin=None)


def _prune_former_members(connection: Connection, search: Search, champion: int | None) -> None:
    """Retires the oldest first, but the best genome's ancestors only after all others.

    The others are worth their room meanwhile: any of them may be an ancestor of the next best.
    """
    kept = _kept(connection, search)
    spared = {champion, *front(_candidate(search, it) for it in kept.values())}
    former = [n for n, row in kept.items() if not row.in_population and n not in spared]
    excess = len(former) - search.settings.kept_ancestors
    if excess <= 0:
        return
    ancestry = {min((row.fitness, row.number) for row in kept.values() if row.in_population)[1]}
    for number in sorted(kept, reverse=True):
        if number in ancestry:
            ancestry.update(parents_of(kept[number]))
    for number in sorted(former, key=lambda number: (number in ancestry, number))[:excess]:
        retire(connection, search, get_row(connection, search, number))


def _kept(connection: Connection, search: Search) -> dict[int, GenomeRow]:
    names = "number", "parent", "other_parent", "fitness", "in_population", "cost", "outcome"
    query = select(*genomes.c[names])
    query = query.filter_by(search_id=search.id, replayable=True, state="trained")
    return {row.number: row for row in connection.execute(query)}


def _candidate(search: Search, row: GenomeRow) -> Candidate:
    score = summary_of(row).validation
    assert score
    return Candidate(from_json(row.cost, Cost).macs, search.task.merit(score), row.number)
