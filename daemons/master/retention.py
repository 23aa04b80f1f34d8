"""Which genomes keep their weights and the means to rebuild their job.

Those are the replayable ones: in flight, in the population, or among at most `kept_ancestors`
former members. Each holds its own weights and its parents'.
"""

from sqlalchemy import Connection, select

from daemons.master.rows import GenomeRow, get_row, origin_of, parents_of, update_row
from daemons.master.search import Search
from daemons.store import blobs
from daemons.store.tables.searches import genomes


def retire(connection: Connection, search: Search, row: GenomeRow) -> None:
    """Leaves the genome its topology, hyperparameters, parents and scores."""
    for digest in (row.weights, *origin_of(row).weights):
        if digest is not None:
            blobs.release(connection, digest)
    update_row(connection, search, row.number, replayable=False, weights=None, origin=None)


def prune_former_members(connection: Connection, search: Search) -> None:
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
