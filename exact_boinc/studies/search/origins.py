"""What a genome's row records of how its job began and ended, and the blobs that this holds."""

from collections import Counter
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, select

from exact_boinc.store.tables import from_json, genomes
from exact_core.formats.result import Score
from exact_core.genome.recipe import Plan

GenomeRow = Row[*tuple[Any, ...]]


class Origin(msgspec.Struct, frozen=True):
    """What a job needs beyond its row.

    weights: the blob of each parent's weights, if it had any by then.
    generation: how many trainings in a row those weights have had.
    plan: None stands for the search's plan for that generation.
    seconds, merged: the search's running time and its lineage's count of merges at its issue.
    challenger: the first genome of the trial that it belongs to.
    """

    weights: tuple[str | None, ...]
    zeroed: tuple[int, ...] = ()
    generation: int = 0
    plan: Plan | None = None
    seconds: float = 0.0
    merged: int = 0
    challenger: int | None = None


class Merge(msgspec.Struct, frozen=True, kw_only=True):
    """How a result went into the lineage, which then had the structure of genome `head`.

    into: the blob of the lineage's weights just before.
    adopts: the lineage took the result's structure.
    """

    head: int
    into: str
    share: float
    catch_up: float
    adopts: bool = False


class ResultSummary(msgspec.Struct, frozen=True):
    """What became of a result, and the search's running time when it came in."""

    seconds: float
    inserted: bool = False
    kept_epoch: int | None = None
    training: Score | None = None
    validation: Score | None = None
    merge: Merge | None = None


def origin_of(row: GenomeRow) -> Origin:
    return from_json(row.origin, Origin)


def summary_of(row: GenomeRow) -> ResultSummary:
    return from_json(row.outcome, ResultSummary)


def weights_held(row: GenomeRow) -> list[str]:
    """By a replayable genome."""
    merge = summary_of(row).merge if row.weights else None
    return list(filter(None, [row.weights, *origin_of(row).weights, merge.into if merge else None]))


def genome_blobs(connection: Connection, search_id: int) -> Counter[str | None]:
    held = Counter(connection.scalars(select(genomes.c.topology).filter_by(search_id=search_id)))
    for row in connection.execute(select(genomes).filter_by(search_id=search_id, replayable=True)):
        held.update(weights_held(row))
    return held
