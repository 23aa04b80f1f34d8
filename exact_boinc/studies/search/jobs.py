"""A genome's job. None is stored: the same bytes are rebuilt from its row and its parents."""

from sqlalchemy import Connection

from exact_boinc.store.tables import from_json
from exact_boinc.studies.kind import Job
from exact_boinc.studies.search.origins import GenomeRow, Origin, origin_of
from exact_boinc.studies.search.packing import load_weights
from exact_boinc.studies.search.rows import get_row, get_topology, get_weights, parents_of, plan_of
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import StudyError
from exact_core.evolution.inheritance import Donor, inherit
from exact_core.formats.job import TrainingJob, write_job
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Hyperparameters
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream
from exact_core.training.network import complete_weights


def rebuild_job(connection: Connection, search: Search, number: int) -> Job[TrainingJob]:
    row = get_row(connection, search, number)
    if not row.replayable:
        raise StudyError(
            f"the job of genome {number} is not kept; only jobs in flight, the population's "
            "and those of the best genome's ancestors are"
        )
    rebuilt = job_of(search, number, _stored_spec(connection, search, row))
    if rebuilt.digest != row.job_digest:
        raise StudyError(f"the store is damaged: the job of genome {number} has changed")
    return rebuilt


def start_of(connection: Connection, search: Search, row: GenomeRow) -> Weights:
    """The weights that its training began with, those that the worker drew included."""
    spec = _stored_spec(connection, search, row)
    return complete_weights(spec.weights, spec.genome, spec.seed)


def spec_of(
    connection: Connection,
    search: Search,
    number: int,
    genome: Genome,
    hyperparameters: Hyperparameters,
    parents: list[GenomeRow],
    origin: Origin,
) -> TrainingJob:
    def inherited(digest: str | None) -> Weights:
        if digest is None:
            return Weights()
        is_large = genome.has_layers
        return load_weights(connection, digest) if is_large else get_weights(search.store, digest)

    donors = [
        Donor(get_topology(search.store, parent.topology), inherited(held))
        for parent, held in zip(parents, origin.weights, strict=True)
    ]
    weights = inherit(
        genome, donors, set(origin.zeroed), learned_norms=search.settings.inheritance.norms
    )
    if search.first_weights and not any(origin.weights):
        weights = starting_weights(connection, search, genome)
    return TrainingJob(
        arithmetic=search.arithmetic,
        data_digest=search.data.digest,
        seed=Stream(search.seed, "job", number).bits() >> 1,
        plan=plan_of(search, origin),
        hyperparameters=hyperparameters,
        genome=genome,
        weights=weights,
        optimizer=search.optimizer,
    )


def starting_weights(connection: Connection, search: Search, genome: Genome) -> Weights:
    """Those of the model that the search started from, if any, as far as they fit the genome."""
    if not search.first_weights:
        return Weights()
    model = Donor(search.first_genome, load_weights(connection, search.first_weights))
    return inherit(genome, [model], (), learned_norms=True)


def job_of(search: Search, number: int, spec: TrainingJob) -> Job[TrainingJob]:
    return Job(
        number=number,
        title=f"genome {number}",
        label=f"g{number}",
        spec=spec,
        content=write_job(spec),
        data=search.data.digest,
        data_size=search.data.pack_size,
    )


def _stored_spec(connection: Connection, search: Search, row: GenomeRow) -> TrainingJob:
    return spec_of(
        connection,
        search,
        row.number,
        get_topology(search.store, row.topology),
        from_json(row.hyperparameters, Hyperparameters),
        [get_row(connection, search, parent) for parent in parents_of(row)],
        origin_of(row),
    )
