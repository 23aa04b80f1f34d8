"""`exact benchmark`"""

import json
from dataclasses import asdict

import click

from exact_cli.options import json_option
from exact_cli.topologies import load_network
from exact_core.genome.recipe import Hyperparameters
from exact_core.limits import MAX_BATCH_SIZE
from exact_core.training.speed import measure_speed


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
