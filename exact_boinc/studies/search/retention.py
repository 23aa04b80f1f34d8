"""Ending a genome's job, and what is then kept of it.

Replayable genomes keep their own weights and those that they were made from. They are those in
flight, those in the population, and at most `kept_ancestors` former members.
"""

import time
from typing import Any

from sqlalchemy import Connection, select

from exact_boinc.store import blobs
from exact_boinc.store.tables import genomes, to_json
from exact_boinc.studies.search.rows import (
    GenomeRow,
    ResultSummary,
    get_row,
    origin_of,
    parents_of,
    summary_of,
    update_row,
)
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_core.evolution.population import UNEVALUATED, Member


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
    """Counts a result. With stored `weights` its genome joins the population."""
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
        reason=reason,
    )
    if evicted is not None:
        left_at = None if evicted.fitness == UNEVALUATED else progress.evaluated
        update_row(connection, search, evicted.number, in_population=False, left_at=left_at)
        _prune_former_members(connection, search)


def end(
    connection: Connection,
    search: Search,
    progress: SearchProgress,
    row: GenomeRow,
    *,
    weights: str | None = None,
    **values: Any,
) -> None:
    """Saves `progress` too. Without `weights`, the genome is retired."""
    progress.late -= row.state == "late"
    search.save(connection, progress)
    values |= {"weights": weights, "in_population": weights is not None, "finished_at": time.time()}
    update_row(connection, search, row.number, **values)
    if weights is None:
        retire(connection, search, row)


def retire(connection: Connection, search: Search, row: GenomeRow) -> None:
    """Leaves the genome its topology, hyperparameters, parents and scores."""
    merge = summary_of(row).merge if row.weights else None
    for digest in (row.weights, *origin_of(row).weights, merge.into if merge else None):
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
        retire(connection, search, get_row(connection, search, number))
