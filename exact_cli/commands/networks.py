"""The commands for a single network: `train` and `benchmark`."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from exact_boinc.local.training import adapted, train_model
from exact_boinc.reports.terminal import progress_bar
from exact_cli.data_options import data_options, show_notes
from exact_cli.options import json_option, optimizer_option, output_option, seed_option
from exact_core import limits
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import prepare_images
from exact_core.files import read_file
from exact_core.formats.optimizer import read_optimizer
from exact_core.formats.topology import load_network
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.genome.weights import Weights
from exact_core.limits import MAX_BATCH_SIZE
from exact_core.training.speed import measure_speed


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
    # The split ignores --seed, so that further training never meets earlier held-out images.
    data = adapted(prepare_images(source, read_options, report=show_notes), earlier, limit)
    with progress_bar("training") as show:
        epoch, validation, test = train_model(
            output,
            genome,
            data,
            Plan(epochs=epochs, anneal=True, shift=shift, flip=flip),
            batch_size=batch_size,
            seed=seed,
            weights=earlier.weights if earlier else Weights(),
            optimizer=learned,
            note=partial(click.echo, err=True),
            show=show,
        )
    click.echo(
        f"Wrote {output} from epoch {epoch}: validation accuracy {validation.accuracy:.2%}"
        + (f", test accuracy {test.accuracy:.2%}" if test.examples else "")
    )


@click.command()
@click.argument("topology", default="paper")
@click.option("--batch-size", type=click.IntRange(1, MAX_BATCH_SIZE), default=50, show_default=True)
@json_option
def benchmark(topology: str, batch_size: int, as_json: bool) -> None:
    """Measure how fast one core trains a network.

    TOPOLOGY is small, medium, paper (the default), layered, a JSON topology or a model.
    """
    genome, _ = load_network(topology)
    speed = measure_speed(genome, Hyperparameters(batch_size=batch_size))
    if as_json:
        click.echo(json.dumps(asdict(speed)))
    else:
        click.echo(
            f"{speed.simd}: {speed.images_per_second:,.0f} images a second, "
            f"{speed.share_of_peak:.0%} of the core's "
            f"{speed.peak_macs_per_second / 1e9:.1f} G multiply-adds a second"
        )
