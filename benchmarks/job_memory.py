"""The peak memory of a worker process that runs one job of the paper's size, at batch 50.

.venv/bin/python benchmarks/job_memory.py mnist
"""

import re
from pathlib import Path

import click
import psutil

from exact_boinc.local.workers import ProcessWorkers
from exact_core.data.pipeline import load_images
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.pack import data_digest, write_pack
from exact_core.formats.topology import load_network
from exact_core.genome.recipe import Hyperparameters, Plan


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
def main(source: str) -> None:
    pack = load_images(source).prepare("test-half").pack
    data = write_pack(pack)
    job = TrainingJob(
        data_digest=data_digest(data),
        seed=0,
        plan=Plan(epochs=1),
        hyperparameters=Hyperparameters(batch_size=50),
        genome=load_network("paper")[0],
    )
    with ProcessWorkers(1) as workers:
        workers.submit(write_job(job), data).result()
        [worker] = psutil.Process().children()
        [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())
    print(f"{len(pack.training):,} training images: {int(kibibytes) * 1024 / 1e6:.0f} MB at most")


if __name__ == "__main__":
    main()
