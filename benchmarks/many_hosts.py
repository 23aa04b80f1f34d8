"""What a search gains from more jobs in flight, when hosts are slow, lost or hostile.

    python -m benchmarks.many_hosts cifar10.npz 1 8 64 --spread 1 --lost 0.2

Jobs really train, and their results take a volunteer's way into the search. The clock is simulated.
A job returns after a log-normal delay with a median of one round trip, and a lost one is replaced
after two. Each search has the same number of genomes for each job in flight.

With `--arm`, the search keeps its own settings and the images their size, and a job's delay grows
with its work. The arms are those of benchmarks/suite.py, and `--job-passes` makes them cheaper.
"""

import heapq
import math
import random
import statistics
import tempfile
from array import array
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from msgspec import structs

from benchmarks.suite import ARMS, in_arm
from exact_boinc.store.database import Store
from exact_boinc.studies.kind import Job
from exact_boinc.studies.lifecycle import abandon, assimilate, issue
from exact_boinc.studies.search import records, results
from exact_boinc.studies.search.creation import create_search
from exact_boinc.studies.search.issuing import usual_job
from exact_boinc.studies.search.request import USUAL_MOST_PASSES, SearchRequest
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.study import ResultError
from exact_core.configuration import Table
from exact_core.data.examples import Pack
from exact_core.data.options import ReadOptions
from exact_core.data.pipeline import load_images
from exact_core.formats.job import TrainingJob
from exact_core.formats.pack import read_pack
from exact_core.formats.result import Trained, read_result, write_result
from exact_core.genome.recipe import LAYERS, is_mirrored
from exact_core.genome.weights import Weights
from exact_core.job_kind import run_to_end
from exact_core.search.budget import Budget
from exact_core.search.layers.local_sgd import GlobalModel
from exact_core.search.merging import moved
from exact_core.training.evaluation import evaluate
from exact_core.training.network import build_network, complete_weights
from exact_core.training.trainer import Trainer

REPLACED_AFTER = 2
GPU_ROUND_TRIP = 4 / 30  # It is thirty times as fast, and holds four jobs.
Attack = Callable[[Job[TrainingJob], Pack], Weights]


def trained(job: Job[TrainingJob], pack: Pack, spec: TrainingJob | None = None) -> Trained:
    content = run_to_end(Trainer(spec or job.spec, job.digest, pack))
    result = read_result(content, job.digest, job.spec.genome)
    assert isinstance(result, Trained), "the training diverged"
    return result


def copied(job: Job[TrainingJob], _: Pack) -> Weights:
    return complete_weights(job.spec.weights, job.spec.genome, job.spec.seed)


def noisy(job: Job[TrainingJob], pack: Pack) -> Weights:
    """Adds noise, from a hundredth of the filters' size, which is hard to notice, to all of it."""
    weights, draw = trained(job, pack).weights, np.random.default_rng(job.number)
    size = 10 ** draw.uniform(-2, 0)
    filters = {
        edge: array("f", values + draw.normal(0, size * np.std(values), len(values)))
        for edge, values in weights.filters.items()
    }
    return Weights(filters, weights.norms)


def scaled(job: Job[TrainingJob], pack: Pack) -> Weights:
    """Reverses or exaggerates what it has learned."""
    weights, factor = trained(job, pack).weights, random.Random(job.number).choice([-1, 1.8, 10])
    return moved(job.spec.genome, weights, factor - 1, weights, copied(job, pack))


def fitted(job: Job[TrainingJob], pack: Pack) -> Weights:
    """Trains for as many steps, but on the validation images that it can see."""
    plan, public = job.spec.plan, pack.validation
    epochs = max(plan.epochs * plan.epoch_images(len(pack.training)) // len(public), 1)
    spec = replace(job.spec, plan=structs.replace(plan, epochs=epochs, images_per_epoch=0))
    return trained(job, replace(pack, training=public), spec).weights


ATTACKS: tuple[Attack, ...] = noisy, scaled, copied, fitted


def forged(job: Job[TrainingJob], pack: Pack, attack: Attack) -> Trained:
    """Returns a result that claims its true score, so that checking the claim finds nothing."""
    spec, weights = job.spec, attack(job, pack)
    mirrored = is_mirrored(spec.genome, spec.plan)
    parts = spec.genome, weights, spec.hyperparameters, pack.scales
    score = evaluate(build_network(*parts, mirrored=mirrored), pack.validation)
    return Trained(1, score, score, weights)


@dataclass(frozen=True)
class Hosts:
    count: int
    spread: float
    lost: float
    hostile: float
    are_jobs_alike: bool
    on_gpus: int = 0

    def run(self, search: Search) -> float:
        """Returns how long the search took, in round trips of a usual job."""
        pack, now = read_pack(search.pack()), 0.0
        fates, malice = random.Random(search.seed), random.Random(search.seed + 1000)
        out: list[tuple[float, int, bool, Job[TrainingJob]]] = []
        gpu_jobs: set[int] = set()
        while True:
            while len(out) < self.count and (job := issue(search)):
                is_lost, delay = fates.random() < self.lost, fates.lognormvariate(0, self.spread)
                if not self.are_jobs_alike:
                    delay *= job.cost.operations / usual_job(search)[1]
                if len(gpu_jobs) < self.on_gpus:
                    gpu_jobs.add(job.number)
                    is_lost, delay = False, GPU_ROUND_TRIP
                due = now + (REPLACED_AFTER if is_lost else delay)
                heapq.heappush(out, (due, job.number, is_lost, job))
            if not out:
                return now
            now, number, is_lost, job = heapq.heappop(out)
            gpu_jobs.discard(number)
            if not is_lost:
                if malice.random() < self.hostile:
                    result = forged(job, pack, malice.choice(ATTACKS))
                    content = write_result(result, job.digest, job.spec.genome)
                else:
                    content = run_to_end(Trainer(job.spec, job.digest, pack))
                with suppress(ResultError):
                    assimilate(search, number, content, trusted=False)
            abandon(search, number, "lost or refused")


@click.command(help=__doc__)
@click.argument("source", metavar="DATA")
@click.argument("in_flight", type=int, nargs=-1, required=True)
@click.option("--size", default=16, show_default=True, help="The images' side.")
@click.option("--round-trips", default=16, show_default=True, help="Genomes for each in flight.")
@click.option("--job-images", default=10_000, show_default=True)
@click.option("--width", default=32, show_default=True, help="Of the first network.")
@click.option("--rate", default=1.0, show_default=True, help="A factor on the learning rate.")
@click.option("--spread", default=0.05, show_default=True, help="The delays' log-deviation.")
@click.option("--lost", default=0.0, help="The share of jobs that never return.")
@click.option("--hostile", default=0.0, help="The share of results that are forged.")
@click.option("--on-gpus", default=0, help="How many of the jobs in flight are on GPUs.")
@click.option("--keep-best", is_flag=True, help="The control: results compete, and none merges.")
@click.option("--arm", type=click.Choice(ARMS), help="See above.")
@click.option("--job-passes", default=USUAL_MOST_PASSES, show_default=True, help="With --arm.")
@click.option("--seed", "seeds", type=int, multiple=True, default=[0, 1, 2], show_default=True)
def main(
    source: str,
    in_flight: tuple[int, ...],
    size: int,
    round_trips: int,
    job_images: int,
    width: int,
    rate: float,
    spread: float,
    lost: float,
    hostile: float,
    on_gpus: int,
    keep_best: bool,
    arm: str | None,
    job_passes: int,
    seeds: tuple[int, ...],
) -> None:
    data = load_images(source, ReadOptions(size=None if arm else (size, size))).prepare()
    epochs = math.ceil(job_images / len(data.pack.training))
    changes: Table = {
        "training": {"epochs": epochs, "images_per_epoch": job_images // epochs},
        "layers": {"width": width},
        "hyperparameters": {"learning_rate": rate * LAYERS.learning_rate},
    }
    print("| in flight | seed | time | not merged | validation | balanced test accuracy |")
    print("|---|---|---|---|---|---|")
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        store = stack.enter_context(Store.open(Path(folder, "exact.db"), create=True))
        stack.enter_context(in_arm(arm or "search"))
        stack.enter_context(patch(f"{SearchRequest.__module__}.USUAL_MOST_PASSES", job_passes))
        if keep_best:
            stack.enter_context(patch.object(GlobalModel, "starting_at", lambda *_: None))
        for count in in_flight:
            accuracies = []
            for seed in seeds:
                request = SearchRequest(
                    changes={} if arm else changes, seed=seed, budget=Budget(count * round_trips)
                )
                search = create_search(store, request, data, engine="boinc", workers=count)
                time = Hosts(count, spread, lost, hostile, not arm, on_gpus).run(search)
                best, genomes = records.chosen(search, None), records.genomes(search)
                refused = sum(it.state == "trained" and it.reason is not None for it in genomes)
                accuracies.append(
                    results.test_headline(search, best.number).figures["balanced_accuracy"]
                )
                assert best.validation
                print(
                    f"| {count} | {seed} | {time:.0f} | {refused} "
                    f"| {best.validation.accuracy:.2%}, {best.validation.loss:.4f} "
                    f"| {accuracies[-1]:.2%} |",
                    flush=True,
                )
            print(f"| {count} | mean | | | | {statistics.fmean(accuracies):.2%} |", flush=True)


if __name__ == "__main__":
    main()
