"""The next genome of a search, bred from the members in the store."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from daemons.master.ledger import Ledger
from daemons.master.networks import get_topology, get_weights
from daemons.master.rows import get_row
from daemons.master.search import Search
from daemons.store.tables.searches import genomes
from exact_core.evolution.breeding import Child, breed
from exact_core.evolution.draft import first_genome
from exact_core.evolution.population import Member, Population
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream


@dataclass(frozen=True)
class _Stored:
    connection: Connection
    search: Search

    def topology(self, number: int) -> Genome:
        row = get_row(self.connection, self.search, number)
        return get_topology(self.search.store, row.topology)

    def weights(self, number: int) -> Weights:
        digest = get_row(self.connection, self.search, number).weights
        return get_weights(self.search.store, digest) if digest else Weights()


def next_child(
    connection: Connection, search: Search, population: Population, ledger: Ledger, *, is_last: bool
) -> Child:
    """The last trainings go to the best genome: one to a copy, and the others to its mutants."""
    if not population.members:
        return Child(first_genome(search.data.shape, search.data.classes), ledger.next_node)
    stored = _Stored(connection, search)
    if is_last:
        best = population.members[0]
        genome = stored.topology(best.number)
        if genome.live_hidden and not _is_in_training(connection, search, best):
            return Child(genome, ledger.next_node, (best.number,))
        population = Population([best], population.size)
    stream = Stream(search.seed, "breeding", ledger.issued + 1)
    return breed(population, stored, ledger.next_node, stream, search.settings)


def _is_in_training(connection: Connection, search: Search, member: Member) -> bool:
    copies = select(genomes.c.number).filter_by(
        search_id=search.id, state="in-flight", parent=member.number, signature=member.signature
    )
    return connection.execute(copies.limit(1)).first() is not None
