"""Training one network outside any study, with a checkpoint beside its model."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from exact_core import jobs
from exact_core.data.examples import Examples, PreparedData
from exact_core.errors import DataError, ExactError, FormatError
from exact_core.files import check_output, remove, write_atomically
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob, write_job
from exact_core.formats.model import Model
from exact_core.formats.model_files import check_model_output, save_model
from exact_core.formats.pack import data_digest, write_pack
from exact_core.formats.result import Diverged, Score, read_result
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import (
    LAYER_HYPERPARAMETERS,
    LAYER_WARM_UP,
    Hyperparameters,
    Plan,
    is_mirrored,
)
from exact_core.genome.weights import Weights
from exact_core.job_kind import Run, run_to_end
from exact_core.optimizer import Optimizer
from exact_core.training.evaluation import evaluate, network_of

_CHECKPOINT_SECONDS = 10
_STEADY = {"momentum_delta": 1.0, "learning_rate_delta": 1.0, "weight_decay_delta": 1.0}
# Earlier releases left the paper's decay for each epoch in, on top of the annealing.
_FORMER_RECIPE = Hyperparameters(
    learning_rate=0.02, momentum=0.9, weight_decay=0.00002, velocity_reset=0
)
_SINGLE_MAP_RECIPE = msgspec.structs.replace(_FORMER_RECIPE, **_STEADY)


class TrainingScores(NamedTuple):
    """The epoch that was kept, and how it does."""

    epoch: int
    validation: Score
    test: Score


def adapted(data: PreparedData, earlier: Model | None, limit: int | None) -> PreparedData:
    """For training an `earlier` model further, and on at most `limit` images."""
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


def recipe_for(genome: Genome, batch_size: int | None) -> Hyperparameters:
    recipe = LAYER_HYPERPARAMETERS if genome.has_layers else _SINGLE_MAP_RECIPE
    return msgspec.structs.replace(recipe, batch_size=batch_size or recipe.batch_size)


def check_outputs(output: Path, inputs: list[Path]) -> None:
    """Better known before the work than after it."""
    check_model_output(output, inputs)
    check_output(_checkpoint_of(output), inputs)


def _checkpoint_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint")


def train_model(
    output: Path,
    genome: Genome,
    data: PreparedData,
    plan: Plan,
    *,
    batch_size: int | None,
    threads: int,
    seed: int,
    weights: Weights,
    optimizer: Optimizer | None,
    note: Callable[[str], None],
    show: Callable[[float], None],
) -> TrainingScores:
    """Writes the model. After an interruption, the same call takes up from its checkpoint."""
    pack = write_pack(data.pack)
    job = TrainingJob(
        data_digest=data_digest(pack),
        seed=seed,
        plan=msgspec.structs.replace(plan, warm_up=LAYER_WARM_UP if genome.has_layers else 0.0),
        hyperparameters=recipe_for(genome, batch_size),
        genome=genome,
        weights=weights,
        optimizer=optimizer,
    )
    checkpoint = _checkpoint_of(output)
    job, run = _start(job, pack, checkpoint, threads, note)
    result = read_result(_finish(run, checkpoint, show), digest_of(write_job(job)), genome)
    if isinstance(result, Diverged):
        remove(checkpoint)
        raise ExactError(f"training diverged at step {result.step}, so no model was written")
    model = Model(
        genome=genome,
        labels=data.labels,
        preprocessing=data.preprocessing,
        scales=data.pack.scales,
        hyperparameters=job.hyperparameters,
        weights=result.weights,
        mirrored=is_mirrored(genome, plan),
    )
    save_model(model, output)
    remove(checkpoint)
    test = evaluate(network_of(model, threads), data.test)
    return TrainingScores(result.epoch, result.validation, test)


def _start(
    job: TrainingJob, pack: bytes, checkpoint: Path, threads: int, note: Callable[[str], None]
) -> tuple[TrainingJob, Run]:
    """A training that an earlier release began goes on as the job that it was."""
    if checkpoint.exists():
        saved, batch_size = checkpoint.read_bytes(), job.hyperparameters.batch_size
        former = msgspec.structs.replace(_FORMER_RECIPE, batch_size=batch_size)
        for begun in job, replace(job, hyperparameters=former):
            try:
                run = jobs.start(write_job(begun), pack, saved, threads=threads)
            except FormatError as error:
                problem = str(error)
            else:
                note(f"Taking up from {checkpoint} at {run.progress:.0%}")
                return begun, run
        note(f"note: starting afresh, and replacing {checkpoint} ({problem})")
    return job, jobs.start(write_job(job), pack, threads=threads)


def _finish(run: Run, checkpoint: Path, show: Callable[[float], None]) -> bytes:
    saved_at = time.monotonic()

    def watch(run: Run) -> None:
        nonlocal saved_at
        show(run.progress)
        if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            write_atomically(checkpoint, run.checkpoint())
            saved_at = time.monotonic()

    return run_to_end(run, watch)
