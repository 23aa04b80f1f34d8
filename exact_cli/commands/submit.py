"""`exact submit`"""

import dataclasses

import click
from msgspec.structs import replace

from daemons.master.control import progress
from daemons.master.dispatches import most_in_flight
from daemons.master.heartbeats import silent_daemons
from daemons.master.search import Search
from daemons.store.database import Store
from exact_cli.job_length import GENERATIONS, HOST_OPERATIONS_PER_SECOND, JobLengths
from exact_cli.search_options import SearchRequest, search_options
from exact_core.data.notes import counted
from exact_core.evolution.presets import overridden
from exact_core.limits import MAX_EPOCHS

_USUAL_JOB_MINUTES = 20
_ROUND_TRIP_SECONDS = 60


@click.command()
@search_options
@click.option(
    "--epochs", type=click.IntRange(1, MAX_EPOCHS), metavar="E", help="Train each genome this long."
)
@click.option(
    "--job-minutes",
    type=click.IntRange(1, 100_000),
    metavar="M",
    help="Pick the epochs so that a grown genome's job takes about this long.  "
    f"[default: {_USUAL_JOB_MINUTES}, unless the preset or --config fixes the epochs]",
)
def submit(request: SearchRequest, epochs: int | None, job_minutes: int | None) -> None:
    """Queue a search for the volunteers of a BOINC project.

    DATA is mnist-sample, mnist, fashion-mnist or a path; its training and validation images become
    public. The store must be the project's: ask its operator for the URL.
    """
    if epochs and job_minutes:
        raise click.UsageError("give either --epochs or --job-minutes, not both")
    data = request.prepare()
    settings = request.settings
    lengths = JobLengths(settings, data.pack, request.optimizer)
    if epochs:
        settings = overridden(settings, {"training": {"epochs": epochs}})
    elif job_minutes or settings.training.epochs == "auto":
        epochs = lengths.epochs_for(60 * (job_minutes or _USUAL_JOB_MINUTES))
        settings = replace(settings, training=replace(settings.training, epochs=epochs))
    with Store.open(request.db, create=True) as store:
        search = dataclasses.replace(request, settings=settings).create(store, data, "boinc")
        click.echo(_describe(search, lengths))
        _warn(search, lengths)


def _describe(search: Search, lengths: JobLengths) -> str:
    budget, plan = progress(search).budget, search.plan
    limits = [
        *([_duration(60 * budget.minutes)] if budget.minutes else []),
        *([counted(budget.genomes, "genome")] if budget.genomes else []),
    ]
    images = plan.epoch_images(search.data.training_images)
    first, grown = (lengths.seconds(each, plan.epochs) for each in (lengths.first, lengths.grown))
    at_once = f", at most {most:,} at a time" if (most := most_in_flight(search)) else ""
    training = search.settings.training
    longer = training.last_share and training.last_factor > 1
    last = f" The last jobs are up to {training.last_factor} times as long." if longer else ""
    return (
        f"Submitted {search.name}, with a budget of {' or '.join(limits)}{at_once}.\n"
        f"A job trains for {counted(plan.epochs, 'epoch')} of {images:,} images.\n"
        f"On a core that does {HOST_OPERATIONS_PER_SECOND / 1e9:.0f} GFLOPS it takes about "
        f"{_duration(first)} at first, and {_duration(grown)} after {GENERATIONS} generations."
        + last
    )


def _warn(search: Search, lengths: JobLengths) -> None:
    if lengths.seconds(lengths.grown, search.plan.epochs) < _ROUND_TRIP_SECONDS:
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
