"""Compares multiples of the paper's fixed learning rate, by validation score on MNIST.

python benchmarks/learning_rate.py [DATA]
"""

import sys

from exact_core.data.pipeline import load_images
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.pack import data_digest, write_pack
from exact_core.formats.result import Diverged, read_result
from exact_core.formats.topology import load_network
from exact_core.genome.recipe import Hyperparameters, Plan
from exact_core.jobs import run_job

PAPERS_RATE = 0.0025
MULTIPLES = 1, 5, 25, 50
TOPOLOGIES = "small", "medium"


def main(source: str = "mnist") -> None:
    pack = write_pack(load_images(source).prepare().pack)
    for topology in TOPOLOGIES:
        genome, _ = load_network(topology)
        for multiple in MULTIPLES:
            job = write_job(
                TrainingJob(
                    data_digest=data_digest(pack),
                    seed=0,
                    plan=Plan(epochs=1),
                    hyperparameters=Hyperparameters(learning_rate=multiple * PAPERS_RATE),
                    genome=genome,
                )
            )
            result = read_result(run_job(job, pack), digest_of(job), genome)
            if isinstance(result, Diverged):
                outcome = "diverged"
            else:
                outcome = f"loss {result.validation.loss:.3f}, {result.validation.accuracy:.1%}"
            print(f"{topology}, {multiple} times the paper's rate: {outcome}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
