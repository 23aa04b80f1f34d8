"""What one mutation does to a trained network, beside training it again unchanged.

python benchmarks/operator_gain.py fashion-mnist
"""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import click

from exact_boinc.local.workers import ProcessWorkers
from exact_core.configuration import with_file
from exact_core.data.pipeline import load_images
from exact_core.evolution.breeding import Child, breed
from exact_core.evolution.draft import minimal_genome
from exact_core.evolution.inheritance import Donor, inherit
from exact_core.evolution.mutation import MUTATIONS
from exact_core.evolution.population import Member, Population
from exact_core.evolution.presets import load_settings, overridden
from exact_core.evolution.settings import Settings
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.pack import data_digest, write_pack
from exact_core.formats.result import Trained, read_result
from exact_core.genome.graph import Genome
from exact_core.genome.weights import Weights
from exact_core.kernel.rng import Stream


@dataclass(frozen=True)
class Parent:
    donor: Donor
    settings: Settings

    def topology(self, number: int) -> Genome:
        return self.donor.genome

    def weights(self, number: int) -> Weights:
        return self.donor.weights

    def child(self, operator: str, seed: int) -> Child:
        weights = dict.fromkeys(MUTATIONS, 0) | {operator: 1}
        settings = overridden(self.settings, {"mutation": {"count": 1, "weights": weights}})
        population = Population([Member(0.0, 1, "", settings.hyperparameters)], 2)
        next_node = max(self.donor.genome.node) + 1
        return breed(population, self, next_node, Stream(seed, "breeding"), settings)


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
@click.option("--children", default=4, show_default=True, help="For each operator.")
@click.option("--config", type=Path, help="Settings on top of the `fast` preset.")
def main(source: str, children: int, config: Path | None) -> None:
    single_maps = overridden(load_settings("fast"), {"layers": {"enabled": False}})
    settings = with_file(single_maps, config, overridden)
    pack = load_images(source).prepare().pack
    data, plan = write_pack(pack), settings.training.plan(pack.shape, len(pack.training))

    def train(parent: Parent, bred: list[Child], first_seed: int) -> list[Trained]:
        files = [
            write_job(
                TrainingJob(
                    data_digest=data_digest(data),
                    seed=seed,
                    plan=plan,
                    hyperparameters=settings.hyperparameters,
                    genome=child.genome,
                    weights=inherit(child.genome, [parent.donor], child.zeroed, learned_norms=True),
                )
            )
            for seed, child in enumerate(bred, first_seed)
        ]
        futures = [workers.submit(file, data) for file in files]
        results = [
            read_result(future.result(), digest_of(file), child.genome)
            for future, file, child in zip(futures, files, bred, strict=True)
        ]
        return [result for result in results if isinstance(result, Trained)]

    with ProcessWorkers() as workers:
        parent = Parent(Donor(minimal_genome(pack.shape, pack.classes), Weights()), settings)
        stack = parent.child("add_layers", 0)
        for generation in range(4):
            [trained] = train(parent, [stack], generation)
            parent = Parent(Donor(stack.genome, trained.weights), settings)
        print(f"The parent's validation loss is {trained.validation.loss:.4f}.\n")
        print("| operator | validation loss | lowest | highest |\n|---|---|---|---|")
        # The parent has a stack already, so `add_layers` gives its copy.
        for operator in sorted(MUTATIONS, key=lambda name: name != "add_layers"):
            bred = [parent.child(operator, seed) for seed in range(children)]
            if bred[0].operators or operator == "add_layers":
                losses = [result.validation.loss for result in train(parent, bred, 100)]
                name = f"`{operator}`" if bred[0].operators else "none"
                print(f"| {name} | {fmean(losses):.4f} | {min(losses):.4f} | {max(losses):.4f} |")


if __name__ == "__main__":
    main()
