"""Asking a search's strategy for the next job, and recording that as in flight."""

import dataclasses
import time

from sqlalchemy import Connection

from exact_boinc.store.tables import genomes, to_json
from exact_boinc.studies.kind import HasHost, Job, OnIssue
from exact_boinc.studies.search.decisions import Step, decide, get_state, save
from exact_boinc.studies.search.origins import Origin
from exact_boinc.studies.search.packing import put_topology, put_weights
from exact_boinc.studies.search.rows import StoredHistory, job_of
from exact_boinc.studies.search.search import Search, SearchProgress
from exact_core.formats.job import TrainingJob
from exact_core.genome.recipe import Plan, exported_cost
from exact_core.search.budget import Budget
from exact_core.search.population import signature
from exact_core.search.strategy import Proposal

Issued = Job[TrainingJob] | None


def issue(search: Search, _: HasHost, on_issue: OnIssue) -> Issued:
    strategy = search.strategy

    def ask(connection: Connection, progress: SearchProgress) -> Step[Issued]:
        if not _make_room(search, progress):
            return lambda *_: None
        history, number = StoredHistory(connection, search), progress.issued + 1
        state, proposal = strategy.ask(get_state(connection, search), progress.usage, history)
        spec = strategy.problem.job(
            number, proposal.genome, proposal.plan, proposal.hyperparameters, proposal.weights
        )
        job = job_of(search, number, dataclasses.replace(spec, arithmetic=search.arithmetic))

        def record(connection: Connection, progress: SearchProgress) -> Issued:
            if not _make_room(search, progress):
                return None
            _add_row(connection, search, job, proposal, progress.seconds)
            progress.issued = number
            save(connection, search, progress, state)
            on_issue(connection, job)
            return job

        return record

    return decide(search, ask)


def usual_job(search: Search) -> tuple[Plan, float]:
    """Returns the plan and the operations of a first job, for estimates."""
    strategy, recipe = search.strategy, search.settings.hyperparameters
    genome, plan = strategy.first_genome(), strategy.plan(strategy.state_type())
    plan = strategy.problem.for_hosts(genome, plan, recipe, search.progress().usage)
    return plan, strategy.problem.cost(genome, plan, recipe).operations


def _make_room(search: Search, progress: SearchProgress) -> bool:
    """Counts one more job in flight, unless the search may not issue any."""
    if progress.state != "running" or progress.usage.genomes_left <= 0:
        return False
    count = progress.in_flight + 1
    if progress.follows_hosts:
        wanted = max(search.settings.genomes_per_worker * count, progress.budget.genomes or 0)
        progress.budget = Budget(wanted, progress.budget.minutes)
    # Jobs are issued in runs, and only the end of a run shows how many are in flight together.
    if count <= progress.last_in_flight:
        progress.peak_in_flight = progress.last_in_flight
    progress.peak_in_flight, progress.last_in_flight = max(progress.peak_in_flight, count), count
    return True


def _add_row(
    connection: Connection,
    search: Search,
    job: Job[TrainingJob],
    proposal: Proposal,
    seconds: float,
) -> None:
    spec = job.spec
    has_weights = spec.weights.filters or spec.weights.norms
    weights = put_weights(connection, spec.weights) if has_weights else None
    origin = Origin(
        seed=spec.seed,
        plan=spec.plan,
        weights=weights,
        seconds=seconds,
        tag=proposal.tag,
        memo=proposal.memo,
    )
    row = {
        "search_id": search.id,
        "number": job.number,
        "state": "in-flight",
        "in_population": proposal.is_placeholder,
        "replayable": True,
        **dict(zip(("parent", "other_parent"), proposal.parents, strict=False)),
        "signature": signature(spec.genome),
        "issued_at": time.time(),
        "job_digest": job.digest,
        "topology": put_topology(connection, spec.genome),
        "hyperparameters": to_json(spec.hyperparameters),
        "operators": to_json(proposal.operators),
        "cost": to_json(exported_cost(spec.genome, spec.plan)),
        "origin": to_json(origin),
    }
    connection.execute(genomes.insert(), row)
