"""The commands for a single network: `train` and `benchmark`."""

import json
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click

from exact_boinc.local.training import adapted, check_outputs, recipe_for, train_model
from exact_boinc.local.workers import usable_cores
from exact_boinc.reports.terminal import progress_bar
from exact_cli.data_options import data_options, show_notes
from exact_cli.options import json_option, optimizer_option, output_option, seed_option
from exact_core import limits
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import prepare_images
from exact_core.files import read_file
from exact_core.formats.optimizer import read_optimizer
from exact_core.formats.topology import CONVNET, fitted_convnet, load_network
from exact_core.genome.recipe import LAYER_HYPERPARAMETERS, Plan
from exact_core.genome.weights import Weights
from exact_core.training.speed import measure_speed

_batch_size_option = click.option(
    "--batch-size",
    type=click.IntRange(1, limits.MAX_BATCH_SIZE),
    help=f"[default: {LAYER_HYPERPARAMETERS.batch_size} for layers, 50 for single maps]",
)


@click.command()
@click.argument("topology")
@click.argument("source", metavar="DATA")
@output_option
@click.option("--epochs", type=click.IntRange(1, limits.MAX_EPOCHS), default=5, show_default=True)
@_batch_size_option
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
@click.option("--turns", is_flag=True, help="Turn training images by quarters (layers only).")
@click.option(
    "--brightness",
    type=click.FloatRange(0, 1),
    default=0.0,
    metavar="SHARE",
    help="Brighten or darken them by up to this much (layers only).",
)
@click.option(
    "--erase",
    type=click.IntRange(0, limits.MAX_SIDE),
    default=0,
    metavar="PIXELS",
    help="Blank out a square of this side in each (layers only).",
)
@click.option(
    "--threads",
    type=click.IntRange(1, limits.MAX_THREADS),
    metavar="T",
    help="Threads for a network of layers; any number gives the same model.  [default: all cores]",
)
@seed_option
@optimizer_option
@data_options
def train(
    topology: str,
    source: str,
    output: Path,
    epochs: int,
    batch_size: int | None,
    limit: int | None,
    shift: int,
    flip: bool,
    turns: bool,
    brightness: float,
    erase: int,
    threads: int | None,
    seed: int,
    optimizer: Path | None,
    read_options: ReadOptions,
) -> None:
    """Train one network, and write it as a .model or .onnx file.

    TOPOLOGY is convnet (layers that fit any images), small, medium, paper, layered (single maps
    for MNIST), a JSON topology, or a model to train further. If the command is interrupted, the
    same command takes up from its checkpoint.
    """
    check_outputs(output, [Path(path) for path in (topology, source, optimizer) if path])
    genome, earlier = load_network(topology)
    if earlier:
        read_options = read_options.as_for(genome.input_shape, earlier.preprocessing)
    learned = read_file(optimizer, read_optimizer) if optimizer else None
    # The split ignores --seed, so that further training never meets earlier held-out images.
    data = adapted(prepare_images(source, read_options, report=show_notes), earlier, limit)
    if topology == CONVNET:
        genome = fitted_convnet(data.pack.shape, data.pack.classes)
    if math.isnan(brightness):
        raise click.BadParameter("it is not a number", param_hint="--brightness")
    plan = Plan(
        epochs=epochs,
        anneal=True,
        shift=shift,
        flip=flip,
        turns=turns,
        brightness=brightness,
        erase=erase,
    )
    with progress_bar("training") as show:
        epoch, validation, test = train_model(
            output,
            genome,
            data,
            plan,
            batch_size=batch_size,
            threads=threads or usable_cores(),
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
@_batch_size_option
@json_option
def benchmark(topology: str, batch_size: int | None, as_json: bool) -> None:
    """Measure how fast one core trains a network.

    TOPOLOGY is small, medium, paper (the default), layered, convnet, a JSON topology or a model.
    """
    genome, _ = load_network(topology)
    speed = measure_speed(genome, recipe_for(genome, batch_size))
    if as_json:
        click.echo(json.dumps(asdict(speed)))
    else:
        click.echo(
            f"{speed.simd}: {speed.images_per_second:,.0f} images a second, "
            f"{speed.share_of_peak:.0%} of the core's "
            f"{speed.peak_macs_per_second / 1e9:.1f} G multiply-adds a second"
        )
