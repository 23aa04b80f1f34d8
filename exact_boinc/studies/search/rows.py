"""The rows of a search's genomes, and their topologies and weights."""

from dataclasses import dataclass
from functools import lru_cache

from sqlalchemy import Connection, select

from exact_boinc.store.database import Store
from exact_boinc.store.tables import from_json, genomes
from exact_boinc.studies.search.origins import GenomeRow, Origin, origin_of
from exact_boinc.studies.search.packing import load_topology, load_weights
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import StudyError
from exact_core.evolution.population import UNEVALUATED, Member, Population
from exact_core.formats.model import Model
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan, is_mirrored
from exact_core.genome.weights import Weights


def parents_of(row: GenomeRow) -> tuple[int, ...]:
    return tuple(number for number in (row.parent, row.other_parent) if number is not None)


def plan_of(search: Search, origin: Origin) -> Plan:
    return origin.plan or search.plan_for(origin.generation)


def get_row(connection: Connection, search: Search, number: int) -> GenomeRow:
    query = select(genomes).filter_by(search_id=search.id, number=number)
    row = connection.execute(query).one_or_none() if 0 < number < 1 << 31 else None
    if row is None:
        raise StudyError(f"{search} has no genome {number}")
    return row


def update_row(connection: Connection, search: Search, number: int, /, **values: object) -> None:
    connection.execute(genomes.update().filter_by(search_id=search.id, number=number), values)


def member_of(row: GenomeRow) -> Member:
    return Member(
        UNEVALUATED if row.fitness is None else row.fitness,
        row.number,
        row.signature,
        from_json(row.hyperparameters, Hyperparameters),
    )


def get_population(connection: Connection, search: Search) -> Population:
    query = select(*genomes.c["fitness", "number", "signature", "hyperparameters"])
    rows = connection.execute(query.filter_by(search_id=search.id, in_population=True))
    return Population(map(member_of, rows), search.settings.population.size)


# A blob never changes, so these caches, sized for the paper's population, cannot go stale.
@lru_cache(maxsize=64)
def get_topology(store: Store, digest: str) -> Genome:
    return store.read(lambda connection: load_topology(connection, digest))


@lru_cache(maxsize=64)
def get_weights(store: Store, digest: str) -> Weights:
    return store.read(lambda connection: load_weights(connection, digest))


@dataclass(frozen=True)
class StoredParents:
    connection: Connection
    search: Search

    def topology(self, number: int) -> Genome:
        row = get_row(self.connection, self.search, number)
        return get_topology(self.search.store, row.topology)

    def weights(self, number: int) -> Weights:
        digest = get_row(self.connection, self.search, number).weights
        return get_weights(self.search.store, digest) if digest else Weights()


def is_in_training(connection: Connection, search: Search, member: Member) -> bool:
    """Whether a copy of it is in flight."""
    copies = select(genomes.c.number).filter_by(
        search_id=search.id, state="in-flight", parent=member.number, signature=member.signature
    )
    return connection.execute(copies.limit(1)).first() is not None


def model_of(search: Search, row: GenomeRow, weights: Weights | None = None) -> Model:
    """Of a replayable genome, by default with the weights that are kept for it."""
    genome = get_topology(search.store, row.topology)
    weights = weights or get_weights(search.store, row.weights)
    return Model(
        genome=genome.with_frozen(),
        labels=search.data.labels,
        preprocessing=search.data.preprocessing,
        scales=search.data.scales,
        hyperparameters=member_of(row).hyperparameters,
        weights=weights.with_filters(search.frozen_filters),
        mirrored=is_mirrored(genome, plan_of(search, origin_of(row))),
    )
