"""Making jobs. None is stored: the same bytes are rebuilt from a genome's row and its parents."""

import time
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from daemons.master.children import next_child
from daemons.master.claim import current_ledger
from daemons.master.errors import SearchError
from daemons.master.networks import get_topology, get_weights, put_topology
from daemons.master.pacing import growing_plan, last_part_ahead, last_plan
from daemons.master.rows import (
    GenomeRow,
    Origin,
    get_population,
    get_row,
    origin_of,
    parents_of,
    plan_of,
    to_json,
)
from daemons.master.search import Search
from daemons.store import blobs
from daemons.store.tables.searches import genomes
from exact_core.evolution.breeding import Child
from exact_core.evolution.inheritance import Donor, inherit
from exact_core.evolution.population import UNEVALUATED, Member, signature
from exact_core.evolution.simplex import next_hyperparameters
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob, write_job
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream


@dataclass(frozen=True)
class Assignment:
    """A job file and what it holds. Genomes are numbered from 1 within their search."""

    number: int
    job: bytes = field(repr=False)
    genome: Genome = field(repr=False)
    plan: Plan
    hyperparameters: Hyperparameters

    @property
    def job_digest(self) -> str:
        return digest_of(self.job)


def hand_out(search: Search) -> Assignment | None:
    """A new genome's job; None unless the search is running and has budget left for it."""
    return search.store.write(lambda connection: _hand_out(connection, search))


def assignment(search: Search, number: int) -> Assignment:
    """The job that was handed out for a replayable genome, byte for byte."""

    def rebuild(connection: Connection) -> Assignment:
        row = get_row(connection, search, number)
        if not row.replayable:
            raise SearchError(
                f"the job of genome {number} is not kept; only jobs in flight, the population's "
                "and those of the best genome's ancestors are"
            )
        rebuilt = _assemble(
            search,
            number,
            get_topology(search.store, row.topology),
            msgspec.json.decode(row.hyperparameters, type=Hyperparameters),
            [get_row(connection, search, parent) for parent in parents_of(row)],
            origin_of(row),
        )
        if rebuilt.job_digest != row.job_digest:
            raise SearchError(f"the store is damaged: the job of genome {number} has changed")
        return rebuilt

    return search.store.read(rebuild)


def _hand_out(connection: Connection, search: Search) -> Assignment | None:
    ledger = current_ledger(connection, search)
    if not ledger.wants_more:
        return None
    number = ledger.issued + 1
    population = get_population(connection, search)
    ahead = last_part_ahead(ledger, search.settings.training) if population.evaluated else None
    child = next_child(connection, search, population, ledger, is_last=ahead is not None)
    hyperparameters = next_hyperparameters(
        population,
        ledger.evaluated + ledger.placeholders,
        Stream(search.seed, "hyperparameters", number),
        search.settings,
    )
    parents = [get_row(connection, search, parent) for parent in child.parents]
    origin = _hold_inheritance(connection, search, child, parents)
    if ahead is None:
        plan = growing_plan(search, origin.generation, parents)
    else:
        members = [get_row(connection, search, member.number) for member in population.evaluated]
        plan = last_plan(search, ledger, child, origin.generation, members)
        # One last training after another makes a single descent of the rate.
        rate = hyperparameters.learning_rate * (ahead if origin.generation else 1)
        hyperparameters = replace(hyperparameters, learning_rate=rate)
    origin = replace(origin, plan=plan, seconds=ledger.seconds)
    made = _assemble(search, number, child.genome, hyperparameters, parents, origin)

    placeholder = Member(UNEVALUATED, number, signature(child.genome), hyperparameters)
    has_place = population.admission(placeholder).inserted
    row = {
        "search_id": search.id,
        "number": number,
        "state": "in-flight",
        "in_population": has_place,
        "replayable": True,
        **dict(zip(("parent", "other_parent"), child.parents, strict=False)),
        "signature": placeholder.signature,
        "issued_at": time.time(),
        "job_digest": made.job_digest,
        "topology": put_topology(connection, child.genome),
        "hyperparameters": to_json(hyperparameters),
        "operators": to_json(child.operators),
        "cost": to_json(child.genome.cost),
        "origin": to_json(origin),
    }
    connection.execute(genomes.insert(), row)
    ledger.issued, ledger.next_node = number, child.next_node
    ledger.placeholders += has_place
    ledger.save(connection)
    return made


def _hold_inheritance(
    connection: Connection, search: Search, child: Child, parents: list[GenomeRow]
) -> Origin:
    inherits = search.settings.inheritance.weights
    weights = tuple(parent.weights if inherits else None for parent in parents)
    for digest in filter(None, weights):
        blobs.hold(connection, digest)
    if not any(weights):
        return Origin(weights)  # There is no function for zeroed filters to preserve.
    # A trained parent is the fitter one, and so the first.
    return Origin(weights, child.zeroed, origin_of(parents[0]).generation + 1)


def _assemble(
    search: Search,
    number: int,
    genome: Genome,
    hyperparameters: Hyperparameters,
    parents: list[GenomeRow],
    origin: Origin,
) -> Assignment:
    store, settings = search.store, search.settings
    donors = [
        Donor(get_topology(store, parent.topology), get_weights(store, held) if held else Weights())
        for parent, held in zip(parents, origin.weights, strict=True)
    ]
    job = TrainingJob(
        data_digest=search.data.digest,
        seed=Stream(search.seed, "job", number).bits() >> 1,
        plan=plan_of(search, origin),
        hyperparameters=hyperparameters,
        genome=genome,
        weights=inherit(
            genome, donors, set(origin.zeroed), learned_norms=settings.inheritance.norms
        ),
        optimizer=search.optimizer,
    )
    return Assignment(number, write_job(job), genome, job.plan, hyperparameters)
