"""The commands that are a search's own: `run`, `submit` and `verify`."""

import dataclasses
import math

import click

from exact_boinc.reports.terminal import progress_bar
from exact_boinc.store.database import Store
from exact_boinc.studies.search import findings
from exact_boinc.studies.search.job_length import (
    USUAL_JOB_MINUTES,
    first_memory,
    for_hosts,
    job_length,
    operations,
)
from exact_boinc.studies.search.pacing import most_in_flight
from exact_boinc.studies.search.search import HOST_OPERATIONS_PER_SECOND, Search, useful_threads
from exact_boinc.studies.volunteers import silent_daemons
from exact_cli.foreground import run_in_foreground, start_workers
from exact_cli.options import db_option, mpi_option, workers_option
from exact_cli.search_options import SearchRequest, search_options
from exact_core.data.notes import counted
from exact_core.evolution.presets import overridden
from exact_core.genome.recipe import Plan
from exact_core.kernel.cpu import active_path
from exact_core.limits import MAX_EPOCHS
from exact_core.training.cost import job_operations

_ROUND_TRIP_SECONDS = 60


@click.command()
@search_options
@workers_option
@mpi_option
def run(request: SearchRequest, workers: int | None, mpi: bool) -> None:
    """Evolve a network on this machine or an MPI allocation.

    DATA is mnist-sample, mnist, fashion-mnist or a path. Without --minutes or --genomes, the
    preset's number of genomes is the budget.
    """
    with start_workers(workers, mpi) as pool:
        pool.share_cores(useful_threads(request.settings))
        data, wanted = request.prepare(), pool.count
        pool.fit_memory(first_memory(request.settings, data.pack, request.optimizer))
        if pool.count < wanted:
            click.echo(f"note: there is memory for {counted(pool.count, 'worker')}", err=True)
        with Store.open(request.db, create=True) as store:
            search = request.create(store, data, "local", pool.count, pool.threads)
            del data  # The store has it now.
            if search.settings.layers.enabled:
                click.echo(_outlook(search, pool.count), err=True)
            run_in_foreground(search, pool)


@click.command()
@search_options
@click.option(
    "--epochs", type=click.IntRange(1, MAX_EPOCHS), metavar="E", help="Train each genome this long."
)
@click.option(
    "--job-minutes",
    type=click.IntRange(1, 100_000),
    metavar="M",
    help="Make each job take about this long on a usual host.  "
    f"[default: {USUAL_JOB_MINUTES}, unless the preset or --config fixes the epochs]",
)
def submit(request: SearchRequest, epochs: int | None, job_minutes: int | None) -> None:
    """Queue a search for the volunteers of a BOINC project.

    DATA is mnist-sample, mnist, fashion-mnist or a path; its training images and a quarter of its
    validation images become public. The store must be the project's: ask its operator for the URL.
    """
    if epochs and job_minutes:
        raise click.UsageError("give either --epochs or --job-minutes, not both")
    if epochs:
        settings = overridden(request.settings, {"training": {"epochs": epochs}})
        request = dataclasses.replace(request, settings=settings)
    data, length = request.prepare(), job_length(request.settings, job_minutes)
    with Store.open(request.db, create=True) as store:
        search = request.create(store, data, "boinc", job_length=length)
        first = search.first_genome
        plan = for_hosts(search, search.progress(), first, search.plan)
        seconds = operations(search, first, plan) / HOST_OPERATIONS_PER_SECOND
        click.echo(_describe(search, plan, seconds))
        _warn(search, seconds)


@click.command()
@click.argument("name")
@click.argument("genome", type=click.IntRange(1, 10**9), required=False)
@db_option
def verify(name: str, genome: int | None, db: str | None) -> None:
    """Train a genome again, and check that the result has the same bytes.

    GENOME is the best one by default.
    """
    with Store.open(db) as store, progress_bar(f"replaying {name}") as show:
        record = findings.verify(Search.open(store, name), genome, lambda run: show(run.progress))
    click.echo(f"Genome {record.number} verified on {active_path()}: {record.result_digest}")


def _outlook(search: Search, workers: int) -> str:
    """The first network, and what the time is enough for or else how long the search will take."""
    data, budget = search.data, search.progress().budget
    first = search.first_genome
    layers = sum(node.norm == "batch" for node in first.live_hidden)
    start = f"Starting from {layers} layers and {first.cost.weights:,} weights"
    if frozen := first.cost.weights - first.trained_weights:
        start += f", of which {frozen:,} stay frozen"
    if budget.minutes:
        one_pass = job_operations(first, Plan(), data.training_images, data.validation_images)
        seconds = one_pass / search.operations_per_second
        if seconds <= 60 * budget.minutes:
            return f"{start}."
        return (
            f"{start}.\nWarning: one pass over the images takes about {_duration(seconds)}, which "
            "is more than the budget; give more --minutes or a smaller --size."
        )
    assert budget.genomes
    job = job_operations(first, search.plan, data.training_images, data.validation_images)
    seconds = math.ceil(budget.genomes / workers) * job / search.operations_per_second
    return (
        f"{start}. {counted(budget.genomes, 'genome')} will take about {_duration(seconds)}, or "
        "longer as the network grows; --minutes sets a time."
    )


def _describe(search: Search, plan: Plan, seconds: float) -> str:
    progress, training = search.progress(), search.settings.training
    budget = progress.budget
    limits = [
        *([_duration(60 * budget.minutes)] if budget.minutes else []),
        *([counted(budget.genomes, "genome")] if budget.genomes else []),
    ]
    at_once = f", at most {most:,} at a time" if (most := most_in_flight(search)) else ""
    if progress.follows_hosts:
        at_once = f", or {search.settings.genomes_per_worker} for each host if that is more"
    longer = training.last_share and training.last_factor > 1
    last = f" The last jobs are up to {training.last_factor} times as long." if longer else ""
    return (
        f"Submitted {search.name}, with a budget of {' or '.join(limits)}{at_once}.\n"
        f"A job trains for {counted(plan.epochs, 'epoch')} of "
        f"{plan.epoch_images(search.data.training_images):,} images.\n"
        f"On a core that does {HOST_OPERATIONS_PER_SECOND / 1e9:.0f} GFLOPS it takes about "
        f"{_duration(seconds)} at first.{last}"
    )


def _warn(search: Search, seconds: float) -> None:
    if seconds < _ROUND_TRIP_SECONDS and (search.settings.layers.enabled or not search.job_length):
        click.echo(
            "Warning: jobs this short spend longer on their way than in training; "
            "exact run may finish sooner.",
            err=True,
        )
    if silent := search.store.read(silent_daemons):
        click.echo(
            f"Warning: no {' or '.join(silent)} is at work on the store {search.store.name}, so "
            "the search waits. Is that the project's store (--db or $EXACT_DB), and is the "
            "project started?",
            err=True,
        )


def _duration(seconds: float) -> str:
    for unit, size in ("day", 86_400), ("hour", 3600), ("minute", 60):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(max(round(seconds), 1), "second")
