"""A control for the search: random architectures share its budget, and get its recipe.

Each is the search's first network after some random mutations, and trains from scratch. The best
on the validation images is scored on the test images.
"""

import math
import time

import click
from msgspec.structs import replace

from exact_boinc.local.workers import usable_cores
from exact_core import jobs
from exact_core.data.pipeline import load_images
from exact_core.evolution.mutation import mutate_layers
from exact_core.evolution.operators.layers import ChainDraft
from exact_core.evolution.presets import load_settings
from exact_core.evolution.sizing import DataSize, first_genome, first_plan
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.model import Model
from exact_core.formats.pack import data_digest, write_pack
from exact_core.formats.result import Trained, read_result
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan
from exact_core.kernel.rng import Stream
from exact_core.training.evaluation import evaluate, network_of

SETTINGS = load_settings()
MUTATIONS = 4
TIMED_SHARE = 0.02


def mutated(genome: Genome, seed: int) -> Genome:
    draft, stream = ChainDraft(genome, max(genome.node) + 1), Stream(seed, "breeding")
    for _ in range(MUTATIONS):
        mutate_layers(draft, stream, SETTINGS)
    return draft.genome()


def job_of(genome: Genome, plan: Plan, data: bytes, seed: int) -> bytes:
    recipe = SETTINGS.hyperparameters
    digest = data_digest(data)
    return write_job(
        TrainingJob(data_digest=digest, seed=seed, plan=plan, hyperparameters=recipe, genome=genome)
    )


def passes_in(seconds: float, one_pass: bytes, data: bytes) -> float:
    """By the speed of a job's beginning. That time is not charged to the control."""
    run, began = jobs.start(one_pass, data, threads=usable_cores()), time.monotonic()
    while not run.done and time.monotonic() - began < TIMED_SHARE * seconds:
        run.advance()
    return run.progress * seconds / (time.monotonic() - began)


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
@click.option("--minutes", default=10.0, show_default=True, help="For all networks together.")
@click.option("--networks", default=4, show_default=True)
@click.option("--flip", is_flag=True, help="Give it if the search finds that flips suit the data.")
@click.option("--seed", default=0)
def main(source: str, minutes: float, networks: int, flip: bool, seed: int) -> None:
    prepared = load_images(source).prepare()
    pack, data = prepared.pack, write_pack(prepared.pack)
    one_pass = replace(first_plan(SETTINGS, DataSize.of(pack)), epochs=1, flip=flip)
    first, trained = first_genome(SETTINGS, DataSize.of(pack)), []
    for number in range(networks):
        genome = mutated(first, seed * networks + number)
        passes = passes_in(60 * minutes / networks, job_of(genome, one_pass, data, seed), data)
        epochs = math.ceil(passes)
        images = math.ceil(len(pack.training) * passes / epochs)
        job = job_of(genome, replace(one_pass, epochs=epochs, images_per_epoch=images), data, seed)
        began = time.monotonic()
        content = jobs.run_job(job, data, threads=usable_cores())
        if isinstance(result := read_result(content, digest_of(job), genome), Trained):
            trained.append((result, genome))
            click.echo(
                f"{genome.cost.weights:,} weights, {passes:.1f} passes in "
                f"{time.monotonic() - began:.0f} s: validation {result.validation.accuracy:.2%}"
            )
    best, genome = min(trained, key=lambda pair: pair[0].validation.loss)
    model = Model(
        genome=genome,
        labels=prepared.labels,
        preprocessing=prepared.preprocessing,
        scales=pack.scales,
        hyperparameters=SETTINGS.hyperparameters,
        weights=best.weights,
        mirrored=flip,
    )
    test = evaluate(network_of(model, usable_cores()), prepared.test)
    click.echo(f"best: validation {best.validation.accuracy:.2%}, test {test.accuracy:.2%}")


if __name__ == "__main__":
    main()
