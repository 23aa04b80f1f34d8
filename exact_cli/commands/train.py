"""`exact train`"""

import math
import time
from dataclasses import replace
from pathlib import Path

import click

from exact_cli.data_options import data_options, show_notes
from exact_cli.options import optimizer_option, output_option, seed_option
from exact_cli.progress import progress_bar
from exact_cli.topologies import load_network
from exact_core import jobs, limits
from exact_core.data.examples import Examples, PreparedData
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import prepare_images
from exact_core.errors import DataError, ExactError, FormatError
from exact_core.files import read_file, write_atomically
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.model import Model, write_model
from exact_core.formats.optimizer import read_optimizer
from exact_core.formats.pack import data_digest, write_pack
from exact_core.formats.result import Diverged, read_result
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.training.evaluation import evaluate

_CHECKPOINT_SECONDS = 10


@click.command()
@click.argument("topology")
@click.argument("source", metavar="DATA")
@output_option
@click.option("--epochs", type=click.IntRange(1, limits.MAX_EPOCHS), default=5, show_default=True)
@click.option(
    "--batch-size", type=click.IntRange(1, limits.MAX_BATCH_SIZE), default=50, show_default=True
)
@click.option(
    "--limit", type=click.IntRange(1), metavar="IMAGES", help="Train on this many images only."
)
@click.option(
    "--shift",
    type=click.IntRange(0, limits.MAX_SIDE),
    default=0,
    metavar="PIXELS",
    help="Move training images at random by up to this much.",
)
@click.option("--flip", is_flag=True, help="Mirror half of the training images left to right.")
@seed_option
@optimizer_option
@data_options
def train(
    topology: str,
    source: str,
    output: Path,
    epochs: int,
    batch_size: int,
    limit: int | None,
    shift: int,
    flip: bool,
    seed: int,
    optimizer: Path | None,
    read_options: ReadOptions,
) -> None:
    """Train one network on one thread, and write it as a model.

    TOPOLOGY is small, medium, paper, layered, a JSON topology, or a model to train further.
    If the command is interrupted, the same command takes up from its checkpoint.
    """
    genome, earlier = load_network(topology)
    learned = read_file(optimizer, read_optimizer) if optimizer else None
    data = _prepare(source, read_options, earlier, limit)
    pack = write_pack(data.pack)
    job = TrainingJob(
        data_digest=data_digest(pack),
        seed=seed,
        plan=Plan(epochs=epochs, anneal=True, shift=shift, flip=flip),
        hyperparameters=Hyperparameters(
            batch_size=batch_size,
            learning_rate=0.02,
            momentum=0.9,
            weight_decay=0.00002,
            velocity_reset=0,
        ),
        genome=genome,
        weights=earlier.weights if earlier else Weights(),
        optimizer=learned,
    )
    content = write_job(job)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    result = read_result(_run(content, pack, checkpoint), digest_of(content), genome)
    if isinstance(result, Diverged):
        checkpoint.unlink(missing_ok=True)
        raise ExactError(f"training diverged at step {result.step}, so no model was written")
    model = Model(
        genome=genome,
        labels=data.labels,
        preprocessing=data.preprocessing,
        scales=data.pack.scales,
        hyperparameters=job.hyperparameters,
        weights=result.weights,
    )
    write_atomically(output, write_model(model))
    checkpoint.unlink(missing_ok=True)
    test = evaluate(genome, model.weights, model.hyperparameters, model.scales, data.test)
    click.echo(
        f"Wrote {output} from epoch {result.epoch}: "
        f"validation accuracy {result.validation.accuracy:.2%}"
        + (f", test accuracy {test.accuracy:.2%}" if test.examples else "")
    )


def _prepare(
    source: str, options: ReadOptions, earlier: Model | None, limit: int | None
) -> PreparedData:
    """The split ignores --seed, so that further training never meets earlier held-out images."""
    data = prepare_images(source, options, report=show_notes)
    pack = data.pack
    if earlier:
        if earlier.labels != data.labels:
            raise DataError("the data's classes are not the model's; export its topology instead")
        if len(earlier.scales) == len(pack.scales):
            pack = replace(pack, scales=earlier.scales)
    if limit:
        pixels = pack.training.pixels[: limit * math.prod(pack.shape)]
        pack = replace(pack, training=Examples(pixels, pack.training.labels[:limit]))
    return replace(data, pack=pack)


def _run(job: bytes, pack: bytes, checkpoint: Path) -> bytes:
    try:
        run = jobs.start(job, pack, checkpoint.read_bytes() if checkpoint.exists() else None)
    except FormatError as error:
        click.echo(f"note: starting afresh, and replacing {checkpoint} ({error})", err=True)
        run = jobs.start(job, pack)
    if run.progress:
        click.echo(f"Taking up from {checkpoint} at {run.progress:.0%}", err=True)
    saved_at = time.monotonic()
    with progress_bar("training") as show:
        while not run.done:
            run.advance()
            show(run.progress)
            if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                write_atomically(checkpoint, run.checkpoint())
                saved_at = time.monotonic()
    return run.result()
