"""What workunits declare, against what the frozen app uses. Run `make app` first.

python -m benchmarks.app_resources mnist
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import click

from exact_cli.topologies import load_network
from exact_core.data.sources import load_images
from exact_core.formats.job import Job, write_job
from exact_core.formats.pack import data_digest, write_pack
from exact_core.metaopt.federation import first_optimizer
from exact_core.metaopt.settings import FederationSettings
from exact_core.metaopt.silos import make_federation_data
from exact_core.training.recipe import Hyperparameters, Plan
from tests.support.silos import first_job
from tests.support.slot import Slot, resources_of

CHECKPOINT_SECONDS = 3
app_option = click.option("--app", "bundle", type=Path, default="dist/app", show_default=True)


def tasks(source: str) -> Iterator[tuple[str, bytes, bytes]]:
    """Names, jobs and data files. On MNIST, each job is long enough for two checkpoints."""
    settings = FederationSettings()
    data = write_pack(load_images(source).prepare().pack)
    for topology, epochs in ("small", 10), ("medium", 2), ("paper", 1), ("layered", 1):
        job = Job(
            data_digest=data_digest(data),
            seed=0,
            plan=Plan(epochs=epochs),
            hyperparameters=Hyperparameters(batch_size=50),
            genome=load_network(topology)[0],
        )
        yield topology, write_job(job), data
        if topology == "paper":
            learned = replace(job, optimizer=first_optimizer(settings))
            yield "paper, learned optimizer", write_job(learned), data
    silo = make_federation_data([source], settings).silos[0]
    assert silo is not None
    yield "round, 784-20-10", first_job(settings, silo), silo


def measure(bundle: Path, job: bytes, data: bytes) -> str:
    bounds = resources_of(job, data)
    with tempfile.TemporaryDirectory() as folder:
        slot = Slot(Path(folder), bundle, job, data, checkpoint_seconds=CHECKPOINT_SECONDS)
        slot.start()
        # BOINC's library lingers for two seconds after this line.
        slot.wait_until(lambda: "called boinc_finish(0)" in slot.stderr, "its result", 3600)
        use = slot.use()
        slot.kill()
    if use.memory > bounds.memory_bound or use.disk > bounds.disk_bound:
        raise click.ClickException(f"{use} is past {bounds}")
    speed = bounds.fpops_est / use.cpu_seconds
    return (
        f"{use.cpu_seconds:5.1f} CPU s, {speed / 1e9:3.0f} GFLOPS by the estimate;"
        f" memory {use.memory / 1e6:.0f} of {bounds.memory_bound / 1e6:.0f} MB,"
        f" disk {use.disk / 1e6:.0f} of {bounds.disk_bound / 1e6:.0f} MB"
    )


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
@app_option
def main(source: str, bundle: Path) -> None:
    for name, job, data in tasks(source):
        click.echo(f"{name:25} {measure(bundle, job, data)}")


if __name__ == "__main__":
    main()
