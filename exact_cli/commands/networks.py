"""The commands for a single network: `train` and `benchmark`."""

import json
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import click

from exact_boinc.local.training import (
    Training,
    can_resume,
    check_outputs,
    has_checkpoint,
    limited,
    train_model,
)
from exact_boinc.local.workers import usable_cores
from exact_boinc.reports.scores import caution, describe_changes
from exact_boinc.reports.terminal import progress_bar
from exact_cli.data_options import data_options, show_notes, show_remarks
from exact_cli.options import (
    device_option,
    json_option,
    metric_option,
    note,
    optimizer_option,
    output_option,
    seed_option,
    threads_option,
)
from exact_core import limits
from exact_core.data.dataset import ImageSet
from exact_core.data.options import ReadOptions
from exact_core.files import read_file
from exact_core.formats.model import Model
from exact_core.formats.optimizer import read_optimizer
from exact_core.formats.topology import CONVNET, fitted_convnet, load_network
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import LAYERS, Plan, recipe_for
from exact_core.tasks import TASKS, plain_score, task_of
from exact_core.training.devices import DeviceChoice, find_accelerator
from exact_core.training.speed import measure_speed
from exact_core.transfer.start import is_pretrained, load_for, open_start
from exact_core.transfer.update import (
    changes,
    check_nothing_is_forgotten,
    earlier_updates,
    load_update,
    prepare_update,
)

_batch_size_option = click.option(
    "--batch-size",
    type=click.IntRange(1, limits.MAX_BATCH_SIZE),
    help=f"[default: {LAYERS.batch_size} for layers, 50 for single maps]",
)


@click.command()
@click.argument("topology")
@click.argument("source", metavar="DATA")
@output_option
@click.option(
    "--epochs",
    type=click.IntRange(1, limits.MAX_EPOCHS),
    help="[default: 5, or more for trained layers and few images]",
)
@_batch_size_option
@click.option(
    "--limit", type=click.IntRange(1), metavar="IMAGES", help="Train on this many images only."
)
@click.option(
    "--shift",
    type=click.IntRange(0, limits.MAX_SIDE),
    metavar="PIXELS",
    help="Move training images at random by up to this much.  "
    "[default: 0, or a twelfth of the side for trained layers]",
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
    "--mix", metavar="DATA", help="Train a model on its old data too, so that it does not forget."
)
@click.option(
    "--forget", is_flag=True, help="Train a model on, though the data lacks some of its classes."
)
@metric_option
@threads_option
@device_option
@seed_option
@optimizer_option
@data_options
def train(
    topology: str,
    source: str,
    output: Path,
    limit: int | None,
    flip: bool,
    turns: bool,
    brightness: float,
    erase: int,
    mix: str | None,
    forget: bool,
    threads: int | None,
    device: DeviceChoice,
    optimizer: Path | None,
    read_options: ReadOptions,
    **passed_on: Any,
) -> None:
    """Train one network, and write it as a .model or .onnx file.

    TOPOLOGY is convnet (layers that fit any images), small, medium, paper, layered (single maps
    for MNIST), a JSON topology, a pretrained network, or a model to train further. If the command
    is interrupted, the same command takes up from its checkpoint.
    """
    check_outputs(output, [Path(path) for path in (topology, source, mix, optimizer) if path])
    if math.isnan(brightness):
        raise click.BadParameter("it is not a number", param_hint="--brightness")
    augmentations = Plan(flip=flip, turns=turns, brightness=brightness, erase=erase)
    learned = read_file(optimizer, read_optimizer) if optimizer else None
    threads = threads or usable_cores()
    network, earlier, new, old = _read(topology, source, mix, read_options)
    asked = Training(augmentations=augmentations, **passed_on)
    begun = (
        update
        for update in (earlier_updates(new, old) if has_checkpoint(output) else ())
        if can_resume(network, limited(update.data, limit), asked, output, learned)
    )
    if not (update := next(begun, None)):
        if earlier and not forget:
            check_nothing_is_forgotten(earlier, new, old)
        update = prepare_update(new, old)
    data, tests = update
    del new, old
    show_remarks(data.notes, ())
    with progress_bar("training") as show:
        model, epoch, validation = train_model(
            network,
            limited(data, limit),
            asked,
            output,
            threads=threads,
            device=device,
            optimizer=learned,
            note=partial(click.echo, err=True),
            show=show,
        )
    if earlier and tests:
        click.echo(describe_changes(changes(earlier, model, tests)))
    scores = ""
    if test := tests.get("new"):
        if not earlier and (few := caution(len(test), len(set(test.groups)))):
            note(f"{few}, which exact evaluate --part test gives")
        task, parts = task_of(model), {"validation": validation, "test": plain_score(model, test)}
        merits = (f"{part} {task.merit_name} {task.merit(it):.2%}" for part, it in parts.items())
        scores = f": {', '.join(merits)}"
    click.echo(f"Wrote {output} from epoch {epoch}{scores}")


def _read(
    topology: str, source: str, mix: str | None, options: ReadOptions
) -> tuple[Genome | Model, Model | None, ImageSet, ImageSet | None]:
    """Returns the network, the model if it is one of ours, the data, and any old data."""
    start = open_start(topology) if is_pretrained(topology) else None
    network, earlier = (start.model, None) if start else load_network(topology)
    if mix and not earlier:
        raise click.UsageError("--mix is for training a .model file further")
    if start:
        click.echo(f"Starting from {start.description}", err=True)
    if earlier:
        new, old = load_update(earlier, source, mix, options)
    else:
        new, old = load_for(start, source, options), None
    show_notes(new)
    if old:
        show_remarks(old.notes, old.warnings)
    if topology == CONVNET:
        network = fitted_convnet(new.shape, len(new.labels), TASKS[new.task].usual_head)
    return earlier or network, earlier, new, old


@click.command()
@click.argument("topology", default="paper")
@_batch_size_option
@device_option
@json_option
def benchmark(topology: str, batch_size: int | None, device: DeviceChoice, as_json: bool) -> None:
    """Measure how fast one core, or a GPU, trains a network.

    TOPOLOGY is small, medium, paper (the default), layered, convnet, a JSON topology or a model.
    """
    genome, _ = load_network(topology)
    if device == "opencl" and not genome.has_layers:
        raise click.UsageError("OpenCL trains only networks of layers, such as convnet")
    accelerator = find_accelerator(device if genome.has_layers else "cpu", note)
    speed = measure_speed(genome, recipe_for(genome, batch_size), accelerator=accelerator)
    if as_json:
        click.echo(json.dumps(asdict(speed)))
    elif speed.device != "cpu":
        click.echo(f"{speed.device}: {speed.images_per_second:,.0f} images a second")
    else:
        click.echo(
            f"{speed.simd}: {speed.images_per_second:,.0f} images a second, "
            f"{speed.share_of_peak:.0%} of the core's "
            f"{speed.peak_macs_per_second / 1e9:.1f} G multiply-adds a second"
        )
