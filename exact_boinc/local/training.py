"""Training one network outside any study, with a checkpoint beside its model."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from exact_core import jobs
from exact_core.assessment.metrics import Metric, check_metric, imbalance_note, metric_for
from exact_core.assessment.scores import FEW_EXAMPLES
from exact_core.data.examples import PreparedData
from exact_core.errors import ExactError, FormatError
from exact_core.files import check_output, remove, write_atomically
from exact_core.formats.document import digest_of
from exact_core.formats.job import TrainingJob, training_job, write_job
from exact_core.formats.model import Model
from exact_core.formats.model_files import check_model_output, save_model
from exact_core.formats.pack import data_digest, write_pack
from exact_core.formats.result import Diverged, Score, read_result
from exact_core.genome.graph import Genome
from exact_core.genome.recipe import Plan, Seed, is_mirrored, recipe_for
from exact_core.genome.weights import Weights
from exact_core.job_kind import Run, run_to_end
from exact_core.limits import MAX_EPOCHS
from exact_core.optimizer import Optimizer
from exact_core.tasks import with_calibration
from exact_core.training.devices import DeviceChoice, find_accelerator
from exact_core.transfer.start import Beginning, begin
from exact_core.transfer.update import further_plan

_CHECKPOINT_SECONDS = 10
# A checkpoint names its job by digest alone, and those of file format 2 were made with this.
_FORMAT_2_SCHEDULE = {
    "momentum_delta": 0.95,
    "learning_rate_delta": 0.95,
    "weight_decay_delta": 0.95,
}
_USUAL_EPOCHS = 5


class Training(msgspec.Struct, frozen=True, kw_only=True):
    """What the user asks for. Whatever is None is chosen to suit the network and the data."""

    epochs: Annotated[int, msgspec.Meta(ge=1, le=MAX_EPOCHS)] | None = None
    shift: int | None = None
    augmentations: Plan = Plan()
    metric: Metric | None = None
    batch_size: int | None = None
    seed: Seed = 0


class Outcome(NamedTuple):
    """The epoch that was kept, and how it does."""

    model: Model
    epoch: int
    validation: Score


def limited(data: PreparedData, limit: int | None) -> PreparedData:
    """Returns the data with at most `limit` training images."""
    training = data.pack.training
    if not limit or limit >= len(training):
        return data
    return replace(data, pack=replace(data.pack, training=training.picked(range(limit))))


def check_outputs(output: Path, inputs: list[Path]) -> None:
    """Refuses a model or a checkpoint that could not be written, before the work begins."""
    check_model_output(output, inputs)
    check_output(_checkpoint_of(output), inputs)


def _checkpoint_of(output: Path) -> Path:
    return output.with_name(f"{output.name}.checkpoint")


def train_model(
    network: Genome | Model,
    data: PreparedData,
    asked: Training,
    output: Path | None = None,
    *,
    threads: int,
    device: DeviceChoice = "auto",
    optimizer: Optimizer | None = None,
    note: Callable[[str], None] = lambda _: None,
    show: Callable[[float], None] = lambda _: None,
) -> Outcome:
    """Trains a network. With an `output` it writes the model, and resumes from its checkpoint."""
    data, candidates, pack = _jobs(network, data, asked, optimizer, note)
    genome, checkpoint = candidates[0].genome, output and _checkpoint_of(output)
    accelerator = find_accelerator(device, lambda text: note(f"note: {text}"))
    start = partial(jobs.start, threads=threads, accelerator=accelerator)
    job, run = _start(candidates, pack, checkpoint, start, note)
    result = read_result(_finish(run, checkpoint, show), digest_of(write_job(job)), genome)
    if isinstance(result, Diverged):
        if checkpoint:
            remove(checkpoint)
        raise ExactError(f"training diverged at step {result.step}, so no model was written")
    model = Model(
        genome=genome.with_frozen(),
        labels=data.labels,
        preprocessing=data.preprocessing,
        scales=data.pack.scales,
        hyperparameters=job.hyperparameters,
        weights=result.weights.with_filters(data.pack.frozen),
        mirrored=is_mirrored(genome, job.plan),
        memory=data.memory,
        objective=data.pack.objective,
        looks=data.looks,
    )
    evened = data.pack.training.labels if job.plan.balanced else ()
    model = with_calibration(model, data.pack.validation, evened)
    if output:
        save_model(model, output)
        remove(_checkpoint_of(output))
    return Outcome(model, result.epoch, result.validation)


def can_resume(
    network: Genome | Model,
    data: PreparedData,
    asked: Training,
    output: Path,
    optimizer: Optimizer | None,
) -> bool:
    """Tells whether the checkpoint beside `output` belongs to this training."""
    _, candidates, _ = _jobs(network, data, asked, optimizer, lambda _: None)
    saved = _checkpoint_of(output).read_bytes()
    return any(digest_of(write_job(job)).encode() in saved for job in candidates)


def has_checkpoint(output: Path) -> bool:
    return _checkpoint_of(output).exists()


def _jobs(
    network: Genome | Model,
    data: PreparedData,
    asked: Training,
    optimizer: Optimizer | None,
    note: Callable[[str], None],
) -> tuple[PreparedData, list[TrainingJob], bytes]:
    """Returns the data as it is trained on, the job now and as it once was, and their pack."""
    earlier = network if isinstance(network, Model) else None
    data, genome, weights = (
        begin(network, data) if isinstance(network, Model) else Beginning(data, network, Weights())
    )
    plan = msgspec.structs.replace(
        asked.augmentations,
        epochs=asked.epochs or _USUAL_EPOCHS,
        shift=asked.shift or 0,
        anneal=True,
    )
    if earlier:
        plan = further_plan(plan, earlier, data, asked.epochs, asked.shift)
    pack = write_pack(data.pack)
    job = training_job(
        genome,
        _aimed(plan, genome, data, asked.metric, note),
        recipe_for(genome, asked.batch_size, is_trained=earlier is not None),
        weights=weights,
        seed=asked.seed,
        data_digest=data_digest(pack),
        optimizer=optimizer,
    )
    recipe = msgspec.structs.replace(job.hyperparameters, **_FORMAT_2_SCHEDULE)
    # Releases that saw no groups in the data judged the validation part by its images.
    other_keep = msgspec.structs.replace(job.plan, keep=plan.keep)
    earlier_jobs = replace(job, plan=plan, hyperparameters=recipe), replace(job, plan=other_keep)
    return data, [job, *earlier_jobs], pack


def _aimed(
    plan: Plan,
    genome: Genome,
    data: PreparedData,
    metric: Metric | None,
    note: Callable[[str], None],
) -> Plan:
    """Aims a plan at the metric, and keeps the last epoch where validation would choose badly."""
    check_metric(metric, data.pack.objective)
    labels = data.pack.training.labels
    if metric is None and (metric := metric_for(labels)) != "accuracy":
        note(f"note: {imbalance_note(labels)}")
    if metric != "accuracy":
        return msgspec.structs.replace(plan, balanced=True, keep="last")
    is_noisy = genome.has_layers and data.pack.validation.independent < FEW_EXAMPLES
    return msgspec.structs.replace(plan, keep="last") if is_noisy else plan


def _start(
    candidates: list[TrainingJob],
    pack: bytes,
    checkpoint: Path | None,
    start: Callable[..., Run],
    note: Callable[[str], None],
) -> tuple[TrainingJob, Run]:
    """Resumes the job that the checkpoint belongs to, or else starts the first."""
    if checkpoint and checkpoint.exists():
        saved = checkpoint.read_bytes()
        for begun in candidates:
            try:
                run = start(write_job(begun), pack, saved)
            except FormatError as error:
                problem = str(error)
            else:
                note(f"Taking up from {checkpoint} at {run.progress:.0%}")
                return begun, run
        note(f"note: starting afresh, and replacing {checkpoint} ({problem})")
    return candidates[0], start(write_job(candidates[0]), pack)


def _finish(run: Run, checkpoint: Path | None, show: Callable[[float], None]) -> bytes:
    saved_at = time.monotonic()

    def watch(run: Run) -> None:
        nonlocal saved_at
        show(run.progress)
        if checkpoint and time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
            write_atomically(checkpoint, run.checkpoint())
            saved_at = time.monotonic()

    return run_to_end(run, watch)
