"""Reading and changing the rows of a search's genomes."""

from typing import Any

import msgspec
from sqlalchemy import Connection, Row, select

from daemons.master.errors import SearchError
from daemons.master.search import Search
from daemons.store.tables.searches import genomes
from exact_core.evolution.population import UNEVALUATED, Member, Population
from exact_core.formats.result import Score
from exact_core.genome.recipe import Hyperparameters, Plan

GenomeRow = Row[*tuple[Any, ...]]


class Origin(msgspec.Struct, frozen=True):
    """What a job needs beyond its row.

    weights: the blob of each parent's weights, if it had any by then.
    generation: how many trainings in a row those weights have had.
    plan: None stands for the search's plan for that generation.
    seconds: the search's running time at the hand-out.
    """

    weights: tuple[str | None, ...]
    zeroed: tuple[int, ...] = ()
    generation: int = 0
    plan: Plan | None = None
    seconds: float = 0.0


class Outcome(msgspec.Struct, frozen=True):
    """What a result said, and the search's running time when it came in."""

    seconds: float
    inserted: bool = False
    kept_epoch: int | None = None
    training: Score | None = None
    validation: Score | None = None


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def parents_of(row: GenomeRow) -> tuple[int, ...]:
    return tuple(number for number in (row.parent, row.other_parent) if number is not None)


def origin_of(row: GenomeRow) -> Origin:
    return msgspec.json.decode(row.origin, type=Origin)


def outcome_of(row: GenomeRow) -> Outcome:
    return msgspec.json.decode(row.outcome, type=Outcome)


def plan_of(search: Search, origin: Origin) -> Plan:
    return origin.plan or search.plan_for(origin.generation)


def get_row(connection: Connection, search: Search, number: int) -> GenomeRow:
    query = select(genomes).filter_by(search_id=search.id, number=number)
    row = connection.execute(query).one_or_none() if 0 < number < 1 << 31 else None
    if row is None:
        raise SearchError(f"search {search.name!r} has no genome {number}")
    return row


def update_row(connection: Connection, search: Search, number: int, /, **values: object) -> None:
    connection.execute(genomes.update().filter_by(search_id=search.id, number=number), values)


def member_of(row: GenomeRow) -> Member:
    return Member(
        UNEVALUATED if row.fitness is None else row.fitness,
        row.number,
        row.signature,
        msgspec.json.decode(row.hyperparameters, type=Hyperparameters),
    )


def get_population(connection: Connection, search: Search) -> Population:
    query = select(*genomes.c["fitness", "number", "signature", "hyperparameters"])
    rows = connection.execute(query.filter_by(search_id=search.id, in_population=True))
    return Population(map(member_of, rows), search.settings.population.size)
